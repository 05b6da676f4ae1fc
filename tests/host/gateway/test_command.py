"""`motekin gateway`, as a user runs it."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import servers
from gateways import make_site
from motekin import mqtt
from motekin.cli import app
from motekin.errors import InputError
from motekin.gateway.settings import load_settings
from servers import wait_until

mosquitto = servers.mosquitto


def gateway(*args):
    return CliRunner().invoke(app, ["gateway", *map(str, args)], catch_exceptions=False).stdout


def test_it_runs_from_a_settings_file_takes_a_label_and_stops_on_sigterm(tmp_path, mosquitto):
    mosquitto.restart(users={"north": "hunter2"})
    make_site(tmp_path)
    config = tmp_path / "gateway.toml"
    config.write_text(
        f'radio = "udp:0"\n[broker]\nurl = "{mosquitto.url}"\nusername = "north"\n[[sources]]\ntopics = ["home/#"]\n'
    )
    command = [sys.executable, "-X", "importtime", "-m", "motekin", "gateway", "--config", config]
    with open(tmp_path / "log", "w") as log:
        process = subprocess.Popen(command, stderr=log, env=os.environ | {"MOTEKIN_BROKER_PASSWORD": "hunter2"})

    def status():
        return json.loads(gateway("status", "--json", "--config", config))

    def attic():
        streams = json.loads(gateway("--config", config, "streams", "--json"))["streams"]
        return [(each["quantity"], each["unit"], each["status"]) for each in streams if each["device"] == "home/attic"]

    try:
        wait_until((tmp_path / "gateway-data/status.json").exists)
        with mqtt.Connection(mqtt.Broker.from_url(mosquitto.url, None, "north", "hunter2"), "sensor") as sensor:
            wait_until(lambda: sensor.publish("home/attic/t", b"21.5") and attic())
        gateway("label", "home/attic", "t", "temperature", "°C", "--config", config)
        wait_until(lambda: attic() == [("temperature", "°C", "given")])
        with pytest.raises(InputError, match="the closest is 'home/attic'"):
            gateway("label", "home/atic", "t", "temperature", "--config", config)
        with pytest.raises(InputError, match="stop the gateway first"):
            gateway("reset-clock", "--config", config)
        running = wait_until(lambda: status().get("connected") and status())
        assert (running["running"], running["name"]) == (True, "north") and running["backlog"] > 0
        assert "UDP 127.0.0.1" in gateway("status", "--config", config)
    finally:
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0
    assert status()["running"] is False and status()["backlog_age_s"] > 0
    said = (tmp_path / "log").read_text()
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "motekin.gateway.core" in imported and not imported & {"django", "scipy", "sklearn"}
    assert "hunter2" not in said + (tmp_path / "gateway-data/status.json").read_text()


@pytest.mark.parametrize(
    ("args", "reason"),
    [
        ([], "name a broker with --broker"),
        (["--broker", "{url}", "--site", "missing.toml"], "missing.toml: no such site file"),
        (["--broker", "http://127.0.0.1"], "must be mqtt://"),
        (["--broker", "{secret_url}"], "can see a password on a command line"),
        (["--broker", "{url}", "--radio", "wifi"], "choose from udp"),
        (["--broker", "{url}", "--radio", "sim:fast"], "whole number"),
        (["--broker", "{url}", "--name", "a/b"], "gateway name 'a/b'"),
        (["--broker", "{url}", "--subscribe", "a/#/b"], "--subscribe, topics 1: 'a/#/b' is not a topic filter"),
        (["status", "--data", "nowhere"], "nowhere: no gateway has run here"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, mosquitto, args, reason):
    monkeypatch.chdir(tmp_path)
    make_site(tmp_path)
    urls = {"url": mosquitto.url, "secret_url": mosquitto.url.replace("//", "//north:hunter2@")}
    with pytest.raises(InputError, match=reason):
        gateway(*(arg.format(**urls) for arg in args))


def test_a_settings_file_with_a_password_must_be_private_and_a_misspelt_key_is_named(tmp_path):
    path = tmp_path / "gateway.toml"
    path.write_text('[home_assistant.broker]\nurl = "mqtt://u:p@127.0.0.1"\nca_file = "ca.pem"\n')
    path.chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        load_settings(path)
    path.chmod(0o600)
    assert load_settings(path).home_assistant.broker.ca_file == tmp_path / "ca.pem"
    path.write_text("broker_onyl = true\n")
    with pytest.raises(InputError, match="broker_onyl: unknown setting"):
        load_settings(path)


def test_the_unit_runs_this_installation_and_holds_no_secret(tmp_path):
    path = tmp_path / "my 100% site" / "gateway.toml"
    path.parent.mkdir()
    path.write_text('[broker]\nurl = "mqtt://north:hunter2@127.0.0.1"\n')
    path.chmod(0o600)
    unit = gateway("unit", "--config", path, "--user", "pi")
    assert f'ExecStart={sys.executable} -m motekin gateway --config "{tmp_path}/my 100%% site/gateway.toml"\n' in unit
    assert f'ReadWritePaths="{tmp_path}/my 100%% site/gateway-data"\n' in unit
    assert "User=pi\n" in unit and "Restart=always\n" in unit and "hunter2" not in unit
    if analyze := shutil.which("systemd-analyze"):
        (tmp_path / "motekin-gateway.service").write_text(unit)
        subprocess.run([analyze, "verify", tmp_path / "motekin-gateway.service"], check=True)
