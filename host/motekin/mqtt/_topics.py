"""Topics, `motekin/<gateway>/v1/<up|down>/<kind>[/<id>]`, and the escape that keeps a user's name text."""

import re
import uuid
from typing import NamedTuple
from urllib.parse import unquote

from motekin.errors import InputError

MAX_NAME_CHARS = 200
ID_PATTERN = r"[A-Za-z0-9_-]{1,64}"

# A gateway's name is also its user name at the broker, and goes unescaped into the broker's access list.
_GATEWAY = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
_TOPIC = re.compile(rf"motekin/({_GATEWAY})/v1/(up|down)/([a-z]{{1,32}})(?:/({ID_PATTERN}))?")
_UNSAFE = re.compile(r"[^A-Za-z0-9._-]+")
_NAME = re.compile(rf"[^\x00\ud800-\udfff]{{1,{MAX_NAME_CHARS}}}")


class Malformed(ValueError):
    """A topic or payload that breaks the contract. Count it, set it aside and carry on."""


class Topic(NamedTuple):
    gateway: str
    direction: str
    kind: str
    id: str | None = None  # in the topic, so that even an unreadable payload can be answered

    def __str__(self) -> str:
        return f"motekin/{self.gateway}/v1/{self.direction}/{self.kind}" + (f"/{self.id}" if self.id else "")


def parse_topic(topic: str) -> Topic:
    match = _TOPIC.fullmatch(topic)
    if match is None:
        raise Malformed("not a topic of version 1")
    return Topic(*match.groups())


def up_filter(gateway: str = "+") -> str:
    return f"motekin/{gateway}/v1/up/#"


def down_filter(gateway: str) -> str:
    return f"motekin/{gateway}/v1/down/#"


def new_id() -> str:
    """Random, so that ids stay unique when a database is replaced or restored."""
    return uuid.uuid4().hex


def check_gateway_name(name: str) -> str:
    if not re.fullmatch(_GATEWAY, name):
        raise InputError(
            f"gateway name {name!r}: use up to 64 ASCII letters, digits, '-' and '_', starting with a letter or digit"
        )
    return name


def is_name(text: str) -> bool:
    """Whether a device or channel may be called so: any text of 1 to 200 characters that a database can hold."""
    return _NAME.fullmatch(text) is not None


def escape(name: str) -> str:
    """Fit for a topic level and a SenML name: percent-encoding, with the colon that SenML allows in place of "%"."""
    return _UNSAFE.sub(lambda run: "".join(f":{byte:02X}" for byte in run[0].encode()), name)


def unescape(text: str) -> str:
    """Accepts only what `escape` writes, so that a name has one spelling."""
    name = unquote(text.replace(":", "%"))
    if escape(name) != text:
        raise Malformed(f"{text[:80]!r} is not an escaped name")
    return name
