"""The gateway under load: `motekin gateway` as a process, frames through its UDP socket, readings out to Mosquitto.

    .venv/bin/python tools/bench/gateway.py [--rate 2000] [--seconds 10]

The frames are simulated, from 256 nodes of four channels, and are sent at a steady rate whether or not the gateway
keeps up. A stand-in for the cloud confirms each message unread. Linux only, for /proc.
"""

import argparse
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

import servers  # noqa: E402
from gateways import Forwarder, readings_frame  # noqa: E402
from motekin import mqtt  # noqa: E402
from motekin.gateway.store import read_status  # noqa: E402
from motekin.site import Site, create_site  # noqa: E402

NODES = [cell << 8 | slot for cell in range(4) for slot in range(64)]


def datagrams(site: Site, forwarder: Forwarder, count: int, rows: int) -> list[bytes]:
    rng, start_s, made = random.Random(0), int(time.time()) - 10**6, []
    for number in range(count):
        turn, at = divmod(number, len(NODES))
        values = [[level + rng.randrange(40) for level in (2100, 600, 30000, 700)] for _ in range(rows)]
        data = readings_frame(site, NODES[at], turn + 1, start_s + 60 * rows * turn, values)
        made.append(b"\x02\0\0\0" + forwarder.eui + json.dumps({"rxpk": [forwarder.rxpk(data)]}).encode())
    return made


def usage(pid: int) -> tuple[float, float]:
    """Processor seconds, and the most memory so far in MB."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak_kb = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak_kb) * 1024 / 1e6


def is_saved(data: Path, count: int) -> bool:
    """Whether the last frame is on disk."""
    turn, at = divmod(count - 1, len(NODES))
    with closing(sqlite3.connect(data / "gateway.sqlite3")) as db:
        query = "SELECT value FROM records WHERE scope = 'hub' AND name = ?"
        return json.loads(db.execute(query, (f"node {NODES[at]}",)).fetchone()[0])["counter"] == turn + 1


def measure(folder: Path, broker: str, rate: int, seconds: float, rows: int) -> dict[str, float]:
    channels = [{"name": f"a{at}", "label": "temperature", "unit": "°C"} for at in range(4)]
    nodes = [{"id": node, "name": f"bench-{node}", "generation": 1, "channels": channels} for node in NODES]
    site = create_site(folder / "site.toml", {"name": "bench", "radio": {"region": "EU868"}, "nodes": nodes})
    command = [sys.executable, "-m", "motekin", "gateway", "--radio=udp:0", f"--broker={broker}"]
    data, count = folder / "gateway-data", int(rate * seconds)
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(process.stderr.readline().partition("127.0.0.1:")[2].partition(",")[0])
            with Forwarder(port) as forwarder:
                load = datagrams(site, forwarder, count, rows)
                forwarder.pull()
                before_s, started_s = usage(process.pid)[0], time.monotonic()
                for number, datagram in enumerate(load):
                    time.sleep(max(0, started_s + number / rate - time.monotonic()))
                    forwarder.up.send(datagram)
                sent_s = time.monotonic()
                servers.wait_until(lambda: is_saved(data, count), 120)
                saved_s = time.monotonic()
            servers.wait_until(lambda: read_status(data)["messages"] == 0, 120)
            after_s, peak_mb = usage(process.pid)
            time.sleep(6)  # for the next status
            readings = read_status(data)["counters"]["readings"]
        finally:
            process.terminate()
    return {
        "readings_a_frame": 4 * rows,
        "frames": count,
        "lost": count - readings // (4 * rows),
        "frames_a_second": round(count / (saved_s - started_s)),
        "last_saved_after_s": round(saved_s - sent_s, 2),
        "frames_a_cpu_second": round(count / (after_s - before_s)),
        "peak_mb": round(peak_mb),
    }


def confirming(url: str) -> mqtt.Connection:
    def confirm(message: Any) -> None:
        topic = mqtt.parse_topic(message.topic)
        if topic.id:
            link.publish(*mqtt.encode(topic.gateway, mqtt.Confirm(stored=[topic.id])))

    link = mqtt.Connection(mqtt.Broker.from_url(url), "cloud", [mqtt.up_filter()], confirm)
    return link


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rate", type=int, default=2000, help="frames a second")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    path = f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        broker = servers.Mosquitto(lambda name: shutil.which(name, path=path), folder).start()
        try:
            with confirming(broker.url):
                # One sample a frame, and the fifteen that a node gathers at the default settings.
                for rows in (1, 15):
                    figures = measure(Path(folder, str(rows)), broker.url, args.rate, args.seconds, rows)
                    print(json.dumps(figures), flush=True)
        finally:
            broker.kill()


if __name__ == "__main__":
    main()
