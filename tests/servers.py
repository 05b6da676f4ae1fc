"""Real servers on loopback. A test module names the fixtures that it uses: `mosquitto = servers.mosquitto`."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_s=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def make_certificate(folder):
    """A self-signed certificate for 127.0.0.1, which is its own CA, and its key."""
    certificate, key = Path(folder) / "certificate.pem", Path(folder) / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    return certificate, key


class Mosquitto:
    """Keeps nothing over a restart, and keeps its port. Anonymous unless `start` is given users."""

    def __init__(self, find_program, folder):
        self._find, self._folder, self._process = find_program, Path(folder), None
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.ca_file = None
        self.configure()

    def configure(self, users=None, acl=None, tls=False, more=()):
        """Takes effect at the next start. `users` maps names to passwords; `acl` is the text of an ACL file."""
        lines = [f"listener {self.port} 127.0.0.1", f"allow_anonymous {str(not users).lower()}", "set_tcp_nodelay true"]
        lines += more
        if os.geteuid() == 0:
            lines.append("user root")  # or it would become "mosquitto", who cannot read the test's folder
        if users:
            passwords = self._folder / "passwords"
            passwords.write_text("".join(f"{name}:{password}\n" for name, password in users.items()))
            subprocess.run([self._find("mosquitto_passwd"), "-U", passwords], check=True, capture_output=True)
            lines.append(f"password_file {passwords}")
        if acl:
            (self._folder / "acl").write_text(acl)
            lines.append(f"acl_file {self._folder / 'acl'}")
        if tls:
            self.ca_file, key = make_certificate(self._folder)
            lines += [f"certfile {self.ca_file}", f"keyfile {key}"]
        self.url = f"{'mqtts' if tls else 'mqtt'}://127.0.0.1:{self.port}"
        (self._folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def start(self):
        with open(self._folder / "mosquitto.log", "ab") as log:
            command = [self._find("mosquitto"), "-c", self._folder / "mosquitto.conf"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: listens(self.port) or self._process.poll() is not None)
        assert self._process.poll() is None, (self._folder / "mosquitto.log").read_text()
        return self

    def kill(self):
        """With SIGKILL."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def restart(self, **configuration):
        self.kill()
        if configuration:
            self.configure(**configuration)
        self.start()


class Postgres:
    def __init__(self, find_program):
        self._programs = Path(find_program("initdb")).resolve().parent
        self.port = free_port()
        # PostgreSQL refuses to run as root, and nobody else may enter pytest's folders.
        self._folder = Path(tempfile.mkdtemp(prefix="motekin-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-D", "data", "-U", "motekin", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)
        return self

    def kill(self):
        """Without a checkpoint, as in a crash."""
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    @property
    def pid(self):
        return int((self._folder / "data/postmaster.pid").read_text().split()[0])

    def remove(self):
        self.kill()
        shutil.rmtree(self._folder)

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "motekin", name)
        return f"postgresql://motekin@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *args):
        command = [self._programs / program, *args]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def mosquitto(program, tmp_path_factory):
    server = Mosquitto(program, tmp_path_factory.mktemp("mosquitto")).start()
    yield server
    server.kill()


@pytest.fixture(scope="module")
def postgres(program):
    server = Postgres(program).start()
    yield server
    server.remove()


@pytest.fixture(scope="module")
def browser(program):
    """Chromium through playwright. No name resolves in it, so a page that needs the internet fails."""
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"), args=flags)
        yield chromium
        chromium.close()
