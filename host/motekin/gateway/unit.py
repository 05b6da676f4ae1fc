"""The systemd unit, fitted to one installation."""

from collections.abc import Sequence
from pathlib import Path


def systemd_unit(command: Sequence[str], user: str, data: Path) -> str:
    """The shipped unit, with this command line, user and data folder."""
    # systemd expands $ in a command line, and nowhere else.
    values = {"ExecStart": " ".join(map(_quoted, command)).replace("$", "$$"), "User": user}
    values["ReadWritePaths"] = _quoted(str(data))
    lines = []
    for line in Path(__file__).with_name("motekin-gateway.service").read_text(encoding="utf-8").splitlines():
        key = line.partition("=")[0]
        lines.append(f"{key}={values[key]}" if key in values else line)
    return "\n".join(lines)


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"' if escaped != word or set(word) & set(" \t';") else word
