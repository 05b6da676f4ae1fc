"""An imitation of `machine`. It refuses what the real port would: an STM32 takes no pins for its SPI or UART."""

import struct
import time

import utime
import world

levels = {}
handlers = {}


def _stm32():
    return "STM32" in world.settings["machine"]


class _Cpu:
    def __getattr__(self, name):
        return ("P" + name,)


class Pin:
    IN, OUT, IRQ_RISING = 0, 1, 1
    cpu = _Cpu()

    def __init__(self, name, mode=None, value=None):
        if isinstance(name, tuple) != _stm32() or isinstance(name, str):
            raise ValueError("invalid pin")
        self.name = name[0] if _stm32() else name
        self.init(mode, value=value)

    def init(self, mode=None, value=None, hold=None):
        if value is not None:
            self(value)

    def irq(self, handler, trigger):
        handlers[self.name] = handler

    def __call__(self, value=None):
        wired = world.settings["wired"]
        if value is None:
            return world.chip.irq() if self.name == wired["irq"] else 0
        if self.name == wired["cs"]:
            world.chip.select(not value)
        elif self.name == wired["reset"]:
            if not value:
                world.chip.reset()
        elif levels.get(self.name) != value:
            world.note("pin", self.name, int(value))
        levels[self.name] = value


class SPI:
    def __init__(self, number, baudrate, polarity, phase, **pins):
        if pins and _stm32():
            raise ValueError("explicit choice of sck/mosi/miso is not implemented")
        self.connected = _stm32() or all(
            world.settings["wired"][name] == pins.get(name) for name in ("sck", "mosi", "miso")
        )

    def write_readinto(self, out, into):
        for at, byte in enumerate(bytes(out)):
            into[at] = world.chip.transfer(byte) if self.connected and world.chip.selected else 0

    def write(self, out):
        self.write_readinto(out, bytearray(len(out)))

    def readinto(self, into, byte=0):
        self.write_readinto(bytes([byte]) * len(into), into)


def _crc(data):
    """By the table of the Modbus specification's polynomial, which is not how the firmware does it."""
    crc = 0xFFFF
    for byte in data:
        low = (crc ^ byte) & 0xFF
        crc = crc >> 8 ^ low << 6 ^ low << 7 ^ (0xC001 if bin(low).count("1") % 2 else 0)
    return struct.pack("<H", crc)


def _probe_reply(request):
    """`probes` has, for each address, rows of registers: one for each minute."""
    address, function, first, count = struct.unpack(">BBHH", request[:6])
    rows = world.settings.get("probes", {}).get(str(address))
    if rows is None or _crc(request[:6]) != request[6:]:
        return b""
    registers = rows[int(world.now_ms / 60000 + 0.5) % len(rows)][first : first + count]
    body = bytes([function, 2 * count]) + b"".join(struct.pack(">H", each & 0xFFFF) for each in registers)
    reply = bytes([address]) + (body if len(registers) == count else bytes([function | 0x80, 2]))
    return reply + _crc(reply)


class UART:
    """`answer` turns a request into (milliseconds later, bytes) pieces."""

    answer = staticmethod(lambda request: [(12, _probe_reply(request))])

    def __init__(self, number, baudrate, bits, parity, stop, **pins):
        if pins and _stm32():
            raise TypeError("extra keyword arguments given")
        self._baudrate = baudrate
        self._sending = b""
        self._pieces = []

    def write(self, data):
        self._sending = data

    def flush(self):
        time.sleep_ms(len(self._sending) * 10000 / self._baudrate)
        if levels.get(world.settings["wired"]["direction"]) and self._baudrate == world.settings.get("baud", 9600):
            self._pieces += [(world.now_ms + ms, data) for ms, data in UART.answer(self._sending)]

    def read(self, size):
        ready = b"".join(data for ms, data in self._pieces if ms <= world.now_ms)
        self._pieces = [(0, ready[size:])] + [piece for piece in self._pieces if piece[0] > world.now_ms]
        return None if levels.get(world.settings["wired"]["direction"]) else ready[:size] or None


class ADC:
    ATTN_11DB = 3

    def __init__(self, pin, **options):
        if options and _stm32():
            raise TypeError("function doesn't take keyword arguments")
        self._volts = world.settings["volts"][str(pin.name)]

    def read_u16(self):
        return round(self._volts / 3.3 * 65535)

    def read_uv(self):
        return round(self._volts * 1e6)


class SoftI2C:
    """`i2c` has, for each address, what is read after each write, both in hex."""

    def __init__(self, scl, sda, freq):
        self._written = ""

    def _device(self, address):
        if str(address) not in world.settings.get("i2c", {}):
            raise OSError(19)
        return world.settings["i2c"][str(address)]

    def writeto(self, address, data, stop=True):
        self._device(address)
        self._written = data.hex()
        world.note("i2c", self._written, stop)

    def readfrom(self, address, size):
        world.note("i2c", size)
        return bytes.fromhex(self._device(address)[self._written])[:size]


class WDT:
    fed_ms = None
    longest_ms = 0

    def __init__(self, timeout):
        if timeout > 32000:
            raise ValueError("WDT timeout too long")
        world.note("watchdog")
        self._timeout = timeout
        WDT.fed_ms = world.now_ms

    def feed(self):
        WDT.longest_ms = max(WDT.longest_ms, world.now_ms - WDT.fed_ms)
        if WDT.longest_ms > self._timeout and world.settings["time"] != "real":
            raise SystemExit("the watchdog would have fired")
        WDT.fed_ms = world.now_ms


def lightsleep(ms):
    true_ms = ms / (1 + world.settings.get("sleep_ppm", 0) / 1e6)
    world.ticks_error_ms += ms - true_ms
    time.sleep_ms(true_ms)


def idle():
    time.sleep_ms(1)


def unique_id():
    return bytes.fromhex(world.settings["chip_id"])


def reset():
    world.note("reset")
    if world.settings["time"] != "real":
        raise SystemExit("reset")
    print("\x00RESET")
    utime.sleep(60)
