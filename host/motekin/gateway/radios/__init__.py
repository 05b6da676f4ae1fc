"""What the gateway needs of a radio. `udp`, `modem` and `simulated` are the three that it has."""

import time
from collections import Counter
from typing import NamedTuple, Protocol


class Heard(NamedTuple):
    data: bytes
    end_ms: int  # when its reception ended, on the radio's `now_ms`
    rssi_dbm: float | None = None
    snr_db: float | None = None


class Core(Protocol):
    """What a radio serves."""

    def hear(self, heard: Heard) -> int | None: ...
    def deadline_ms(self) -> int: ...
    def poll(self, at_ms: int) -> bytes | None: ...
    def save(self) -> bool: ...


class Transceiver:
    """A radio, with the clocks that go with it. This one is deaf, for a gateway that has only third-party sensors."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def __str__(self) -> str:
        return "none"

    def now_ms(self) -> int:
        """The steady clock."""
        return time.monotonic_ns() // 1_000_000

    def system_offset_ms(self) -> int:
        """Unix time by the system, less the steady clock."""
        # A pause between two looks can only make this smaller, and the gateway's clock ignores a brief step back.
        return time.time_ns() // 1_000_000 - self.now_ms()

    def serve(self, core: Core, seconds: float) -> None:
        """For about this much real time, gives the core what is heard and sends what it returns at its deadlines."""
        core.poll(self.now_ms())
        time.sleep(seconds)

    def problems(self) -> list[str]:
        """What a person should put right."""
        return []

    def close(self) -> None:
        pass
