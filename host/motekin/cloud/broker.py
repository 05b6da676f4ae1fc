"""The embedded broker: amqtt behind a gate of our own.

On its own amqtt lets a client take over another's id before checking its password, applies no access rule to a last
will, sets no limit on a packet's size, never drops a silent client, and sends a new client the retained messages of
everybody's subscriptions. The gate and `_Broker` see to these.
"""

import asyncio
import io
import logging
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from amqtt.adapters import BufferReader, ReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.errors import AMQTTError, MQTTError, NoDataError
from amqtt.mqtt.connack import NOT_AUTHORIZED, SERVER_UNAVAILABLE, UNACCEPTABLE_PROTOCOL_VERSION, ConnackPacket
from amqtt.mqtt.connect import ConnectPacket

from motekin import mqtt
from motekin.cloud.access import CLOUD_BROKER_USER

log = logging.getLogger(__name__)

_MQTT_3_1_1 = 4
_CONNECT_TIMEOUT_S = 10
_MAX_CONNECT_BYTES = 8192
_MAX_PACKET_BYTES = mqtt.MAX_MODEL_BYTES + 65536
_RECHECK_S = 5  # how soon a revoked gateway is dropped


def may_use(user: str | None, topic: str) -> bool:
    return user == CLOUD_BROKER_USER or topic.startswith(f"motekin/{user}/")


class _Broker(Broker):
    async def _authenticate(self, *_: Any) -> bool:
        return True  # nobody comes but through the gate

    async def _topic_filtering(self, session: Any, topic: str, action: Any) -> bool:
        return may_use(session.username, topic)

    async def _publish_retained_messages_for_subscription(self, subscription: tuple[str, int], session: Any) -> None:
        if any(subscriber is session for subscriber, _ in self.subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)

    async def retain_message(self, source_session: Any, topic_name: Any, data: Any, qos: int | None = None) -> None:
        """Only statuses, so that a gateway cannot fill the memory."""
        if topic_name == str(mqtt.Topic(source_session.username, "up", "status")):
            await super().retain_message(source_session, topic_name, data, qos)


class _Packets(ReaderAdapter):
    """Reads a whole packet at a time, within limits of size and silence. Past either, the stream has ended."""

    def __init__(self, stream: asyncio.StreamReader) -> None:
        self._stream = stream
        self.packet = io.BytesIO()
        self.limit_bytes = _MAX_CONNECT_BYTES
        self.timeout_s: float | None = _CONNECT_TIMEOUT_S

    async def read(self, n: int = -1) -> bytes:
        data = self.packet.read(n)
        if n and not data:
            self.packet = io.BytesIO(await self.next_packet())
            data = self.packet.read(n)
        return data

    def feed_eof(self) -> None:
        self._stream.feed_eof()

    async def next_packet(self) -> bytes:
        packet = bytearray(await self._some(1) + await self._some(1))
        while packet[-1] & 0x80 and len(packet) < 5:
            packet += await self._some(1)
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(packet[1:]))
        if length > self.limit_bytes:
            raise ConnectionAbortedError(f"a packet of {length} bytes")
        end = len(packet) + length
        while len(packet) < end:
            packet += await self._some(end - len(packet))
        return bytes(packet)

    async def _some(self, most: int) -> bytes:
        try:
            async with asyncio.timeout(self.timeout_s):
                data = await self._stream.read(most)
        except TimeoutError:
            data = b""
        if not data:
            raise ConnectionAbortedError("the client has gone")
        return data


class EmbeddedBroker:
    def __init__(
        self, listeners: Sequence[tuple[socket.socket, ssl.SSLContext | None]], admits: Callable[[str, str], bool]
    ) -> None:
        """`admits` takes a user name and a password. It may block, and raises if it cannot tell."""
        self._listeners, self._admits = listeners, admits
        self._checker = ThreadPoolExecutor(1, "broker-access")
        self._clients: dict[tuple[str, str], asyncio.StreamWriter] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="broker", daemon=True)

    def __enter__(self) -> "EmbeddedBroker":
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_: object) -> None:
        """It holds nothing worth saving, so it just stops."""
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(2)
        self._checker.shutdown(cancel_futures=True)

    async def _start(self) -> None:
        self._broker = _Broker({"listeners": {"default": {"type": "external"}}, "plugins": {}})
        await self._broker.start()
        self._servers = [await asyncio.start_server(self._serve, sock=sock, ssl=tls) for sock, tls in self._listeners]

    async def _serve(self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        packets = _Packets(stream)
        try:
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connect = await ConnectPacket.from_stream(BufferReader(await packets.next_packet()))
            if refusal := await self._refusal(connect):
                log.warning("The broker refused %a from %s", connect.username, writer.get_extra_info("peername")[0])
                writer.write(ConnackPacket.build(0, refusal).to_bytes())
            else:
                await self._relay(connect, packets, writer)
        except (OSError, AMQTTError, MQTTError, NoDataError, ValueError, IndexError) as error:
            log.debug("Dropped a client of the broker: %r", error)
        finally:
            writer.close()

    async def _refusal(self, connect: ConnectPacket) -> int | None:
        if connect.proto_level != _MQTT_3_1_1:
            return UNACCEPTABLE_PROTOCOL_VERSION
        user, password = connect.username, connect.password
        if (
            not user
            or not password
            or "\0" in user
            or (connect.will_flag and not may_use(user, connect.will_topic or ""))
        ):
            return NOT_AUTHORIZED
        try:
            return (
                None
                if await self._loop.run_in_executor(self._checker, self._admits, user, password)
                else NOT_AUTHORIZED
            )
        except Exception as error:
            log.warning("The broker cannot check passwords: %s", error)
            return SERVER_UNAVAILABLE

    async def _relay(self, connect: ConnectPacket, packets: _Packets, writer: asyncio.StreamWriter) -> None:
        client = (connect.username or "", connect.client_id or "")
        if earlier := self._clients.get(client):
            earlier.transport.abort()
        self._clients[client] = writer
        packets.timeout_s, packets.limit_bytes = 1.5 * connect.keep_alive or None, _MAX_PACKET_BYTES
        # With a keep-alive of its own, amqtt would cancel a slow read in the middle of a packet.
        connect.client_id, connect.clean_session_flag, connect.keep_alive = mqtt.new_id(), True, 0
        packets.packet = io.BytesIO(connect.to_bytes())
        watcher = asyncio.create_task(self._drop_when_revoked(connect, writer))
        try:
            await self._broker.external_connected(packets, StreamWriterAdapter(writer), "default")
        finally:
            watcher.cancel()
            if self._clients.get(client) is writer:
                del self._clients[client]

    async def _drop_when_revoked(self, connect: ConnectPacket, writer: asyncio.StreamWriter) -> None:
        refusal = None
        while refusal != NOT_AUTHORIZED:
            await asyncio.sleep(_RECHECK_S)
            refusal = await self._refusal(connect)
        writer.transport.abort()
