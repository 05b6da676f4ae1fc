"""A stand-in for micropython-lib's `lora`, with the calls that the adapter makes. It drives `chips.Plain`."""

from .modem import Modem

SX1262 = SX1276 = SX1278 = Modem
