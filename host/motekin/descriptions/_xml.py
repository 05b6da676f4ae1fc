"""Building XML in which users' text stays text."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from motekin.descriptions._model import Channel, facts

# XML 1.0 cannot hold most of these even as references, and parsers rewrite the rest.
_UNWRITABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def element(tag: str, *children: Element | str, **attributes: str) -> Element:
    """An element that holds text or other elements. In a keyword, `__` stands for a prefix's colon."""
    node = Element(tag, {name.replace("__", ":"): _visible(value) for name, value in attributes.items()})
    for child in children:
        if isinstance(child, str):
            node.text = _visible(child)
        else:
            node.append(child)
    return node


def channel_element(channel: Channel, **attributes: str) -> Element:
    """A channel's facts, for the place that a format leaves for extensions."""
    known = {name: str(value) for name, value in facts(channel).items()}
    return element("motekin:channel", name=channel.name, **known, **attributes)


def document(root: Element) -> str:
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _visible(text: str) -> str:
    return _UNWRITABLE.sub(lambda match: ascii(match[0])[1:-1], text)
