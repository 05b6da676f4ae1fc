"""The `motekin` command. Each module here imports its heavy parts only when it runs, so that --help is quick."""

import sys

import typer

from motekin.cli import describe
from motekin.errors import InputError

app = typer.Typer(
    help="LoRa sensors that work out what they measure from their kin.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(describe.describe)
app.command()(describe.simulate)


def main() -> None:
    try:
        app()
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        if error.filename is None:
            raise
        _fail(f"{error.filename}: {error.strerror}")


def _fail(message: str) -> None:
    from motekin.cli.terminal import say

    say(f"motekin: {message}")
    sys.exit(2)
