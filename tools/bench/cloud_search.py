"""Times search through a running cloud, on made-up streams. docs/benchmarks.md has the figures.

tools/bench/run cloud_search [--streams 10000] [--channels 4] [--postgres]
"""

import argparse
import random
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import numpy as np
import psutil

from measure import find_program
from motekin import mqtt
from motekin.vocabulary import quantities
from servers import Postgres, wait_until
from sites import T0, Site

GATEWAYS = 4
QUERIES = ("is the greenhouse stuffy", "temperature", "humdity in bay 7", "node 212", "sensors", "unicorn", "too dark")


def description(rng, node, channels, time_s=T0):
    labels = rng.sample([each.term.replace("_", " ") for each in quantities()[:16]], channels)
    streams = [mqtt.ChannelDescription(name=f"a{at}", quantity=each, status="given") for at, each in enumerate(labels)]
    return mqtt.DeviceDescription(device=f"node-{node}", time_s=time_s, place=f"bay {node % 200}", channels=streams)


def measure(site, gateways, streams, channels):
    rng, nodes = random.Random(0), range(streams // GATEWAYS // channels)
    server = psutil.Process(site.cloud.process.pid)
    cookies = site.sign_in()

    def describe(gateway, nodes, time_s):
        gateway.say_online()
        for start in range(0, len(nodes), 1000):
            devices = [description(rng, node, channels, time_s) for node in nodes[start : start + 1000]]
            gateway.send(mqtt.Descriptions(devices=devices))

    def timed(name, path, times, before=lambda _: None):
        wall_ms, cpu_s = [], 0
        for at in range(times):
            before(at)
            cpu_s, started_s = cpu_s - sum(server.cpu_times()[:2]), time.perf_counter()
            assert site.request("GET", path.format(quote(QUERIES[at % len(QUERIES)])), headers=cookies).status == 200
            wall_ms.append(1000 * (time.perf_counter() - started_s))
            cpu_s += sum(server.cpu_times()[:2])
        median, high = np.percentile(wall_ms, (50, 95))
        print(f"{name:28} median {median:6.0f} ms   95th {high:6.0f} ms   server CPU {1000 * cpu_s / times:6.0f} ms")

    for gateway in gateways:
        describe(gateway, nodes, T0)
    timed("first search", "api/search?q={}", 1)
    wait_until(lambda: time.sleep(0.5) or site.get("api/search?q=x")["sentence_model"] != "loading", 300)
    print("sentence model:", site.get("api/search?q=x")["sentence_model"])
    timed("API", "api/search?q={}", 70)
    timed("page", "search?q={}", 70)
    timed("page of groups", "search", 20)
    timed("API after a relabelling", "api/search?q={}", 28, lambda at: describe(gateways[0], [at], T0 + 1))
    timed("API after 250 relabellings", "api/search?q={}", 7, lambda at: describe(gateways[1], nodes[:250], T0 + at))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--channels", type=int, default=4)
    parser.add_argument("--postgres", action="store_true")
    asked = parser.parse_args()
    with ExitStack() as stack:
        options = []
        if asked.postgres:
            database = Postgres(find_program).start()
            stack.callback(database.remove)
            options = ["--database", database.new_database()]
        site = stack.enter_context(Site(Path(stack.enter_context(tempfile.TemporaryDirectory())), options))
        gateways = [stack.enter_context(site.gateway(f"greenhouse-{number}")) for number in range(GATEWAYS)]
        measure(site, gateways, asked.streams, asked.channels)


if __name__ == "__main__":
    main()
