import json
import subprocess
from pathlib import Path

from linked import HOUR_MS, LinkedSite
from motekin.linker import link

FIRMWARE = Path(__file__).parents[2] / "firmware"


def test_a_full_cell_and_ten_thousand_samples_fit_96k_without_growth(program, micropython, tmp_path):
    # The node under test is replayed what its twin heard in a simulated site, where it was one of the labelled ones.
    site = LinkedSite(range(63), labelled=range(0, 63, 4))
    twin, heard = site.nodes[8], []
    board = tmp_path / "board"
    board.mkdir()
    for name, data in (twin.files.contents | {"config.json": json.dumps(twin.config).encode()}).items():
        (board / name).write_bytes(data)
    receive = twin.device.receive
    twin.device.receive = lambda data, now_ms: heard.append(f"{now_ms} {data.hex()}\n") or receive(data, now_ms)
    site.run(2 * HOUR_MS)
    (tmp_path / "heard").write_text("".join(heard))
    (board / "rows.json").write_text(
        "".join(f"{json.dumps(values)}\n" for node, _, values in site.sampled if node == 8)
    )
    package = tmp_path / "lib/motekin_node"
    package.mkdir(parents=True)
    sources = {f"motekin_node.{path.stem}": path.read_text() for path in (FIRMWARE / "motekin_node").glob("*.py")}
    for name, source in link(sources).items():
        compiled = package / f"{name.split('.')[1]}.mpy"
        subprocess.run([program("mpy-cross"), "-O3", "-o", compiled, "-"], input=source.encode(), check=True)
    script = Path(__file__).parent / "scripts/long_life.py"
    start = f"import sys; sys.path[:] = [{str(package.parent)!r}]; sys.argv[:] = ['', {str(board)!r}, '../heard']"
    printed = micropython("-X", "heapsize=96K", "-c", f"{start}; execfile({str(script)!r})")
    lines = [line.split() for line in printed.splitlines()]
    used = [int(line[1]) for line in lines if line[0] == "heap"]
    assert len(used) == 10
    assert max(used[5:]) <= max(used[:5]) + 256
    assert int(lines[-2][1]) >= 252
    assert lines[-1] == ["names", "temperature", "humidity", "light", "co2"]
