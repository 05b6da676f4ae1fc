"""File names and XML identifiers for names that may hold anything."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from motekin.descriptions._model import Channel, Device

_DIGEST_CHARS = 12
# Windows' device names, and names that could pass for another's name with its digest.
_RESERVED = re.compile(rf"con|prn|aux|nul|(com|lpt)\d|.*_[0-9a-f]{{{_DIGEST_CHARS}}}|", re.IGNORECASE)


def file_stems(devices: Sequence[Device]) -> list[str]:
    return _distinct([device.name for device in devices], unsafe=r"[^A-Za-z0-9_-]+|^-", max_chars=80)


def identifiers(device: Device) -> list[tuple[str, Channel]]:
    """Each channel with a word to follow a prefix in an XML name. UPnP wants the whole under 32 characters."""
    words = _distinct([channel.name for channel in device.channels], unsafe=r"[^A-Za-z0-9_]+", max_chars=25)
    return list(zip(words, device.channels, strict=True))


def _distinct(names: Sequence[str], unsafe: str, max_chars: int) -> list[str]:
    """Keeps a harmless name. Any other gets a digest, so that the results differ even where case is ignored."""
    uses = Counter(name.lower() for name in names)
    words = []
    for name in names:
        word = re.sub(unsafe, "_", name)
        if word != name or len(word) > max_chars or uses[name.lower()] > 1 or _RESERVED.fullmatch(word):
            digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_CHARS]
            word = f"{word.strip('_')[: max_chars - _DIGEST_CHARS - 1]}_{digest}"
        words.append(word)
    return words
