"""Images are checked before they are written. Real esptool writes to an imitation ROM loader."""

import hashlib
import io
import os
import select
import struct
import threading
import tty
import zlib
from pathlib import Path

import pytest
from esptool.bin_image import ELFSection, ESP32FirmwareImage, ESP32S3FirmwareImage
from intelhex import IntelHex

from imitated import modbus_sensors
from motekin.errors import InputError
from motekin.flash.boards import load_board
from motekin.flash.image import check_image, write_image


def board(name):
    return load_board(name, Path("no-such-site"))


def esp32_image(kind, offset):
    """A bootloader, a partition table at 0x8000 and an application at 0x10000, as in MicroPython's downloads."""
    image = kind()
    image.chip_id = image.ROM_LOADER.IMAGE_CHIP_ID
    image.segments = [ELFSection(b".text", 0x3FFB0000, bytes(range(256)) * 8, 0)]
    program = image.save(None)
    table = b"\xaa\x50\x01\x02" + bytes(28) + b"\xaa\x50\x00\x00" + struct.pack("<II", 0x10000, 0x1000) + bytes(20)
    return (program.ljust(0x8000 - offset, b"\xff") + table).ljust(0x10000 - offset, b"\xff") + program


def dfu_image(banner, address=0x08000000):
    element = struct.pack("<II", address, len(banner)) + banner
    target = struct.pack("<6sBI255sII", b"Target", 0, 1, b"ST...", len(element), 1) + element
    data = struct.pack("<5sBIB", b"DfuSe", 1, 11 + len(target), 1) + target
    data += struct.pack("<4H3sB", 0, 0xDF11, 0x0483, 0x011A, b"UFD", 16)
    return data + struct.pack("<I", ~zlib.crc32(data) & 0xFFFFFFFF)


def hex_image(banner):
    image, text = IntelHex(), io.StringIO()
    image.puts(0x08000000, bytes(7) + banner)
    image.write_hex_file(text)
    return text.getvalue().encode()


S3, CLASSIC = esp32_image(ESP32S3FirmwareImage, 0), esp32_image(ESP32FirmwareImage, 0x1000)
F411, F405 = b"MicroPython; NUCLEO-F411RE with STM32F411xE\0", b"MicroPython; PYBv1.1 with STM32F405RG\0"


class RomLoader:
    """An ESP32's serial bootloader, and the stub that esptool uploads to it, as far as `write-flash` uses them."""

    def __init__(self, chip_id):
        self.chip_id, self.flash, self.stub = chip_id, {}, False
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port, self._open = os.ttyname(self._slave), True
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._open = False
        self._thread.join()
        os.close(self._master)
        os.close(self._slave)

    def _serve(self):
        pending = b""
        while self._open:
            if select.select([self._master], [], [], 0.05)[0]:
                *packets, pending = (pending + os.read(self._master, 65536)).split(b"\xc0")
                for packet in filter(None, packets):
                    self._obey(packet.replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb"))

    def _send(self, packet):
        os.write(self._master, b"\xc0" + packet.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + b"\xc0")

    def _obey(self, packet):
        opcode, body, value, data, status = packet[1], packet[8:], 0, b"", bytes(2 if self.stub else 4)
        if opcode == 0x08:
            value = 0x20120707
        elif opcode == 0x14 and self.chip_id:
            data = bytes(12) + struct.pack("<II", self.chip_id, 0)
        elif opcode == 0x14:
            status = b"\x01\x05\0\0"  # the first ESP32 does not know this command
        elif opcode == 0x0A:
            # The chip's magic number, the UART's divider at 40 MHz, and a flash chip of 8 MB.
            registers = {0x40001000: 0x00F01D83, 0x3FF40014: 347, 0x3FF42080: 0x1740EF, 0x60002058: 0x1740EF}
            value = registers.get(struct.unpack_from("<I", body)[0], 0)
        elif opcode == 0x10:
            self._offset, self._inflate = struct.unpack_from("<4I", body)[3], zlib.decompressobj()
            self.flash[self._offset] = b""
        elif opcode == 0x11:
            self.flash[self._offset] += self._inflate.decompress(body[16:])
        elif opcode == 0x13:
            offset, size = struct.unpack_from("<II", body)
            data = hashlib.md5(self.flash.get(offset, b"")[:size]).digest()
        for _ in range(8 if opcode == 0x08 else 1):
            self._send(struct.pack("<BBHI", 1, opcode, len(data + status), value) + data + status)
        if opcode == 0x06:
            self.stub = True
            self._send(b"OHAI")


@pytest.fixture(autouse=True)
def no_reset_lines(monkeypatch):
    """A pseudo-terminal has no DTR or RTS."""
    monkeypatch.setenv("ESPTOOL_BEFORE", "no-reset")
    monkeypatch.setenv("ESPTOOL_AFTER", "no-reset-stub")


@pytest.mark.parametrize(
    ("name", "chip_id", "image", "offset"),
    [("heltec-v3", 9, S3, 0), ("lilygo-t3", 0, CLASSIC, 0x1000)],
    ids=["s3", "classic"],
)
def test_esptool_writes_at_the_offset_that_the_chip_starts_from(tmp_path, name, chip_id, image, offset):
    (tmp_path / "firmware.bin").write_bytes(image)
    check_image(tmp_path / "firmware.bin", board(name))
    shown = []
    with RomLoader(chip_id) as loader:
        write_image(tmp_path / "firmware.bin", board(name), loader.port, lambda *step: shown.append(step[1]))
    assert loader.flash == {offset: image} and shown[-1] == 100


def test_another_chip_on_the_port_is_not_written_to(tmp_path):
    (tmp_path / "firmware.bin").write_bytes(CLASSIC)
    with RomLoader(9) as loader, pytest.raises(InputError, match=r"(?s)This chip is ESP32-S3.*check --board"):
        write_image(tmp_path / "firmware.bin", board("heltec-v2"), loader.port, lambda *_: None)
    assert loader.flash == {}


@pytest.mark.parametrize(
    ("name", "image", "message"),
    [
        ("heltec-v3", CLASSIC, "is for an esp32, but a Heltec WiFi LoRa 32 V3 has an esp32s3"),
        ("heltec-v2", S3, "is for an esp32s3"),
        ("heltec-v3", S3[0x10000:], "an application alone"),
        ("heltec-v3", S3[:-900], "cut short"),
        ("heltec-v3", S3[:0x9000], "cut short"),
        ("heltec-v3", b"<html>Not found</html>" * 9, "not an ESP32 image"),
        ("weact-f411", dfu_image(F405), "is for an STM32F405RG"),
        ("weact-f411", dfu_image(F411)[:-1], "cut short"),
        ("pybv11", dfu_image(F405, 0x08020000), "above a bootloader"),
        ("pybv11", S3, "not a DFU file; a Pyboard v1.1 with an Ra-02 takes the .dfu of PYBV11"),
        ("nucleo-f411re", hex_image(F405), "is for an STM32F405RG"),
        ("nucleo-f411re", hex_image(b"blinky"), "not MicroPython"),
        ("nucleo-f411re", hex_image(F411)[:-12], "cut short"),
        ("nucleo-f411re", dfu_image(F411), "not an Intel HEX file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_image_is_refused_before_the_port_is_opened(bench, name, image, message):
    (bench.folder / "image").write_bytes(image)
    with pytest.raises(InputError, match=message):
        bench.flash(bench.board(name), modbus_sensors("a"), image=bench.folder / "image")


def test_a_profile_with_the_wrong_offset_is_refused(tmp_path):
    (tmp_path / "firmware.bin").write_bytes(S3)
    mistaken = board("heltec-v3")
    mistaken.image.offset = 0x1000
    with pytest.raises(InputError, match="starts from 0x0, but the profile's offset is 0x1000"):
        check_image(tmp_path / "firmware.bin", mistaken)


@pytest.mark.parametrize(
    ("name", "image", "arguments"),
    [
        ("weact-f411", dfu_image(F411), "dfu-util --device 0483:df11 --alt 0 --download"),
        ("nucleo-f411re", hex_image(F411), "st-flash --reset --format ihex write"),
    ],
    ids=["dfu-util", "st-flash"],
)
def test_an_stm32_gets_its_image_and_then_the_firmware(bench, monkeypatch, name, image, arguments):
    """The tools are imitations that note how they were called."""
    (bench.folder / "image").write_bytes(image)
    tool, _, rest = arguments.partition(" ")
    target = bench.board(name).plug_in()
    monkeypatch.setenv("PATH", str(bench.folder))
    with pytest.raises(InputError, match=f"{tool} is not installed"):
        bench.flash(target, modbus_sensors("a"), image=bench.folder / "image")
    (bench.folder / tool).write_text(f'#!/bin/sh\necho "$@" > {bench.folder}/called\n')
    (bench.folder / tool).chmod(0o755)
    result = bench.flash(target, modbus_sensors("a"), image=bench.folder / "image")
    assert (bench.folder / "called").read_text() == f"{rest} {bench.folder / 'image'}\n"
    assert [finding.status for finding in result.findings] == ["ok", "ok"]
