"""Parts die under load, and every confirmed reading is there once."""

import subprocess
import sys
import threading
import time

import servers
from motekin import mqtt
from motekin.mqtt import Reading, Readings
from servers import wait_until
from sites import T0, Gateway, Site

mosquitto = servers.mosquitto
postgres = servers.postgres


class Load:
    """Keeps a few packs unconfirmed, as an outbox would. It never repeats one that has been confirmed."""

    def __init__(self, gateway):
        self.gateway, self.packs, self._ending = gateway, {}, False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        sent_s = {}
        while (waiting := self.packs.keys() - self.gateway.stored.copy()) or not self._ending:
            if len(waiting) < 10 and not self._ending:
                first = 20 * len(self.packs)
                readings = [Reading("d", "a", T0 + at, float(at)) for at in range(first, first + 20)]
                self.packs[mqtt.new_id()] = Readings(readings)
            for id in waiting:
                if time.monotonic() > sent_s.get(id, 0) + 0.5:
                    sent_s[self.gateway.post(self.packs[id], id)] = time.monotonic()
            time.sleep(0.004)

    def wait_for_more(self):
        goal = len(self.gateway.stored) + 25
        wait_until(lambda: len(self.gateway.stored) >= goal, 60)

    def check(self, site, others=0):
        self._ending = True
        self._thread.join(60)
        stream = f"api/streams/{site.streams(self.gateway)['d', 'a']['id']}"
        total = 20 * len(self.packs)
        stored = site.all(f"{stream}/readings?limit=10000")
        assert [each["value"] for each in stored] == list(range(total))
        assert [each["time"] for each in stored] == [
            time.strftime("%FT%TZ", time.gmtime(T0 + at)) for at in range(total)
        ]
        assert sum(bucket["count"] for bucket in site.all(f"{stream}/aggregates")) == total
        assert site.metric("readings_total") == total + others


def test_the_cloud_is_killed(tmp_path):
    mqtt_port = servers.free_port()
    with Site(tmp_path, mqtt_port=mqtt_port) as first, first.gateway() as gateway:
        load = Load(gateway)
        gateway.describe("d", outputs=["fan"])
        first.request("POST", "api/devices/1/switch", {"output": "fan", "on": True})
        load.wait_for_more()
        first.cloud.process.kill()
        first.cloud.process.wait()
        with Site(tmp_path, token=first.token, mqtt_port=mqtt_port) as second:
            load.wait_for_more()
            load.check(second)
            gateway.say_online()
            assert gateway.next_command()[1].output == "fan"


def test_a_worker_the_broker_and_the_database_are_killed(tmp_path, mosquitto, postgres):
    options = ["--broker", mosquitto.url, "--database", postgres.new_database()]
    with Site(tmp_path, options) as site, Gateway(mosquitto.url) as gateway:
        gateway.describe("d")
        line = [sys.executable, "-m", "motekin", "cloud", "worker", "--data", tmp_path]
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as worker:
            assert "share" in worker.stderr.readline()
            wait_until(lambda: gateway.hellos)
            for at in range(10):
                gateway.send(Readings([Reading("other", "a", T0 + at, 0.0)]))
            assert site.metric("duplicate_readings_total") == 0  # each went to one worker, not to both
            load = Load(gateway)
            load.wait_for_more()
            worker.kill()
        load.wait_for_more()

        mosquitto.kill()
        wait_until(lambda: site.request("GET", "health").status == 503)
        site.request("POST", f"api/gateways/{gateway.name}/rounds")
        mosquitto.start()
        load.wait_for_more()
        gateway.say_online()
        assert isinstance(gateway.next_command()[1], mqtt.StartRound)  # field failure 12

        postgres.kill()
        assert site.request("GET", "health").json == {"status": "failing", "database": False, "broker": True}
        postgres.start()
        load.wait_for_more()
        load.check(site, others=10)
        assert site.get("health")["status"] == "ok"
