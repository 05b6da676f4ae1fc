import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from imitated import STAND_IN, bench  # noqa: F401


@pytest.fixture
def driver_index(tmp_path):
    """A local imitation of mip's package index, which serves the stand-in driver at the declared versions."""
    folder, hashes = tmp_path / "index", []
    for path in (STAND_IN / "lora").glob("*.py"):
        short = hashlib.sha256(path.read_bytes()).hexdigest()[:8]
        (folder / "file" / short[:2]).mkdir(parents=True, exist_ok=True)
        (folder / "file" / short[:2] / short).write_bytes(path.read_bytes())
        hashes.append([f"lora/{path.name}", short])
    for kind in ("py", "6"):
        for name, version in (("lora-sync", "0.1.1"), ("lora-sx126x", "0.1.6"), ("lora-sx127x", "0.1.2")):
            (folder / "package" / kind / name).mkdir(parents=True)
            (folder / "package" / kind / name / f"{version}.json").write_text(json.dumps({"hashes": hashes}))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
