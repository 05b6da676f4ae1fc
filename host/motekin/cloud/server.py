"""Runs the parts together: web server, broker, ingest and background jobs."""

import gc
import ipaddress
import logging
import secrets
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import Timeout

from motekin import mqtt
from motekin.cloud import settings
from motekin.cloud.folder import EMBEDDED, SQLITE, Folder
from motekin.errors import InputError

log = logging.getLogger(__name__)

INGEST = "motekin.ingest"  # the key of this process's `Ingest` in a request's environment

_WEB_THREADS = 8
_ROLL_UP_S = 15
_PRUNE_S = 300


@dataclass(frozen=True)
class Listening:
    host: str = "127.0.0.1"
    port: int = 8000
    public_url: str | None = None
    mqtt_host: str = "127.0.0.1"
    mqtt_port: int = 1883
    mqtt_certificate: Path | None = None
    mqtt_key: Path | None = None


@contextmanager
def alone(folder: Folder) -> Iterator[None]:
    try:
        lock = folder.lock("serve").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder.path} is in use by a running `motekin cloud serve`") from None
    with lock:
        yield


@contextmanager
def serve(folder: Folder, listening: Listening, train_every_s: float = 86400) -> Iterator[None]:
    """Everything runs while the block does. The addresses are then in `folder.config`."""
    with alone(folder), ExitStack() as stack:
        public_url = _check_url(listening.public_url)
        web = stack.enter_context(_listen(listening.host, listening.port, "--port"))
        settings.configure(folder, public_url, any_host=web.getsockname()[0] not in ("127.0.0.1", "::1"))
        from motekin.cloud import commands, jobs, kinship, retention, series, training

        if not _is_loopback(web) and not (public_url or "").startswith("https"):
            log.warning("Pages and tokens cross the network unencrypted. Put an HTTPS proxy in front, and give --url.")
        if folder.config.broker == EMBEDDED:
            broker = stack.enter_context(_embedded_broker(folder, listening, public_url))
        else:
            broker = _outside_broker(folder)
            folder.config.gateway_url = str(broker)
        ingest = stack.enter_context(_ingest(folder, broker))
        stack.enter_context(jobs.repeating("commands", 0.25, lambda: commands.send_due(ingest.link.publish)))
        stack.enter_context(jobs.repeating("roll-ups", _ROLL_UP_S, series.roll_up))
        stack.enter_context(jobs.repeating("retention", _PRUNE_S, retention.prune))
        stack.enter_context(jobs.repeating("layouts", 1, kinship.draw_layouts))
        stack.enter_context(_web_server(web, ingest, public_url))
        folder.config.url = public_url or f"http://{_address(web)}/"
        folder.save()
        stack.enter_context(training.running(folder.path, train_every_s))  # a trainer reads the saved folder
        ingest.link.wait_connected(2)
        _spare_the_collector()
        yield


@contextmanager
def work(folder: Folder) -> Iterator[None]:
    """One more ingest worker."""
    if folder.config.broker == EMBEDDED or folder.config.database == SQLITE:
        raise InputError("more workers need an outside broker and PostgreSQL: give --broker and --database")
    settings.configure(folder)
    with _ingest(folder, _outside_broker(folder)) as ingest:
        ingest.link.wait_connected(2)
        _spare_the_collector()
        yield


def _ingest(folder: Folder, broker: mqtt.Broker) -> Any:
    from motekin.cloud.ingest import Ingest

    return Ingest(broker, shared=folder.config.broker != EMBEDDED and folder.config.database != SQLITE)


def _outside_broker(folder: Folder) -> mqtt.Broker:
    ca_file = folder.config.broker_ca
    return mqtt.Broker.from_url(folder.config.broker, Path(ca_file) if ca_file else None)


@contextmanager
def _embedded_broker(folder: Folder, listening: Listening, public_url: str | None) -> Iterator[mqtt.Broker]:
    """Ingest has a loopback port of its own, whatever address and certificate the gateways' port has."""
    from django.db import close_old_connections

    from motekin.cloud import access
    from motekin.cloud.broker import EmbeddedBroker

    own_password = access.new_secret()

    def admits(user: str, password: str) -> bool:
        if user == access.CLOUD_BROKER_USER:
            return secrets.compare_digest(access.digest(password), access.digest(own_password))
        close_old_connections()
        return access.is_gateway(user, password)

    tls = _broker_tls(listening)
    with (
        _listen(listening.mqtt_host, listening.mqtt_port, "--mqtt-port") as outer,
        _listen("127.0.0.1", 0, "the broker") as inner,
        EmbeddedBroker([(outer, tls), (inner, None)], admits),
    ):
        if not tls and not _is_loopback(outer):
            log.warning("Gateways' passwords cross the network unencrypted. Give --mqtt-certificate and --mqtt-key.")
        folder.config.gateway_url = f"{'mqtts' if tls else 'mqtt'}://{_address(outer, public_url)}"
        yield mqtt.Broker("127.0.0.1", inner.getsockname()[1], access.CLOUD_BROKER_USER, own_password)


def _broker_tls(listening: Listening) -> ssl.SSLContext | None:
    if not (listening.mqtt_certificate or listening.mqtt_key):
        return None
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        tls.load_cert_chain(listening.mqtt_certificate or "", listening.mqtt_key)
    except OSError as error:
        raise InputError(f"--mqtt-certificate and --mqtt-key must be a matching pair of PEM files: {error}") from error
    return tls


@contextmanager
def _web_server(listener: socket.socket, ingest: Any, public_url: str | None) -> Iterator[None]:
    from django.core.handlers.wsgi import WSGIHandler
    from django.urls import get_resolver
    from waitress import create_server

    django = WSGIHandler()
    get_resolver().check()  # imports every view now, and not during the first request
    server = create_server(
        lambda environ, respond: django(environ | {INGEST: ingest}, respond),
        sockets=[listener],
        threads=_WEB_THREADS,
        ident="motekin",
        url_scheme=urlsplit(public_url or "http:").scheme,
        max_request_body_size=mqtt.MAX_MODEL_BYTES + 1,
        asyncore_use_poll=True,
    )
    thread = threading.Thread(target=server.run, name="web", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown(timeout=2)  # first, since a finishing request needs what `close` closes
        server.trigger.pull_trigger(server.close)


def _listen(host: str, port: int, option: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(f"{option}: cannot listen on {host} port {port}: {reason}") from error


def _is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def _address(listener: socket.socket, public_url: str | None = None) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = urlsplit(public_url or "").hostname or socket.gethostname()
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _check_url(url: str | None) -> str | None:
    if url is None:
        return None
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.path.strip("/"):
            return f"{parts.scheme}://{parts.netloc}/"
    except ValueError:
        pass
    raise InputError("--url must be http://HOST[:PORT] or https://HOST[:PORT], with no path")


def _spare_the_collector() -> None:
    """Ingest makes tuples by the hundred thousand, none in a cycle, and each 700 would start a collection."""
    gc.freeze()
    gc.set_threshold(50_000, 3, 3)
