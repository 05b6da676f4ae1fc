"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", dir_okay=False, help="Write a report with plots.")]
