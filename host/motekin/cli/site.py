"""`motekin init`."""

from pathlib import Path
from typing import Annotated

import typer

from motekin.cli import terminal
from motekin.cli.options import Json
from motekin.errors import InputError

SitePath = Annotated[Path, typer.Option("--site", envvar="MOTEKIN_SITE", dir_okay=False, help="The site file.")]
DEFAULT_SITE = Path("site.toml")


def register(app: typer.Typer) -> None:
    app.command()(init)


def init(
    region: Annotated[str, typer.Option(help="EU868, EU433, US915, AS923 or CN470: the law where the site is.")],
    name: Annotated[str, typer.Option(help="The site's name.")] = "site",
    sf: Annotated[int, typer.Option(help="The LoRa spreading factor, 7 to 12.")] = 7,
    freq_khz: Annotated[int | None, typer.Option(help="The channel. [default: the region's]")] = None,
    power_dbm: Annotated[int | None, typer.Option(help="Transmit power. [default: the region's limit]")] = None,
    sync_word: Annotated[str, typer.Option(metavar="0x12|0x34", help="0x34 suits lorawan_public gateways.")] = "0x12",
    period_s: Annotated[int, typer.Option("--period", help="Seconds between samples.")] = 60,
    max_delay_s: Annotated[int, typer.Option("--max-delay", help="The most seconds a reading waits.")] = 900,
    path: SitePath = DEFAULT_SITE,
    as_json: Json = False,
) -> None:
    """Make a site: radio settings and fresh keys, for its nodes and its gateway."""
    from motekin.site import create_site, keys_path

    if sync_word.lower() not in ("0x12", "0x34"):
        raise InputError(f"--sync-word must be 0x12 or 0x34, not {sync_word}")
    radio = {"region": region, "sf": sf, "freq_khz": freq_khz or 0, "power_dbm": power_dbm}
    values = {"name": name, "period_s": period_s, "max_delay_s": max_delay_s}
    site = create_site(path, values | {"radio": radio | {"sync_word": int(sync_word, 16)}})
    if as_json:
        terminal.show_json({"site": str(path), "keys": str(keys_path(path)), **site.model_dump(by_alias=True)})
        return
    settings = site.settings
    terminal.show(
        f"Wrote {path}: {settings.region}, {settings.freq_khz / 1000:g} MHz, SF{settings.sf}, "
        f"{settings.power_dbm} dBm, sync word {settings.sync_word:#x}.\n"
        f"Wrote {keys_path(path)}: keep it secret, and back it up.\n"
        "Next: motekin boards, then motekin flash --board BOARD --sensors FILE"
    )
