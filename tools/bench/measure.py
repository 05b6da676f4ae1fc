"""What a command or a call costs. The benchmarks share it."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
MOTEKIN = (sys.executable, "-m", "motekin")
# A process inherits its parent's peak memory, so a small one stands between the benchmark and the command.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print("", status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, end="", file=sys.stderr)
"""


class Cost(NamedTuple):
    output: bytes
    wall_s: float
    cpu_s: float
    peak_mb: float

    @property
    def json(self) -> Any:
        return json.loads(self.output)

    def __str__(self) -> str:
        return f"{self.cpu_s:.1f} s, {self.peak_mb:.0f} MB"


def command(*arguments: object, program: Sequence[object] = MOTEKIN, **options: Any) -> Cost:
    words, start_s = [*map(str, (*program, *arguments))], time.perf_counter()
    done = subprocess.run([sys.executable, "-Sc", _LAUNCHER, *words], capture_output=True, check=True, **options)
    errors, status, cpu_s, peak_mb = done.stderr.decode().rsplit(" ", 3)
    if int(status):
        sys.exit(f"{' '.join(words)} failed: {errors}")
    return Cost(done.stdout, time.perf_counter() - start_s, float(cpu_s), float(peak_mb))


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """The result, and CPU seconds."""
    start_s = time.process_time()
    return work(*arguments, **options), time.process_time() - start_s


def find_program(name: str) -> str | None:
    return shutil.which(name, path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:,.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*cells: object) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
