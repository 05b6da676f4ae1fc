"""OGC SensorML 2.0: a physical system with an output a channel."""

from urllib.parse import quote
from xml.etree.ElementTree import Element

from motekin.descriptions._model import NAMESPACE, Channel, Device, as_folder, device_uuid, explain, facts, reading_href
from motekin.descriptions._names import identifiers
from motekin.descriptions._xml import channel_element, document, element

_UNKNOWN = "http://www.opengis.net/def/nil/OGC/0/unknown"


def sensorml(device: Device, base_url: str | None) -> str:
    outputs = [
        element("sml:output", _quantity(device, channel, base_url), name=f"channel_{word}")
        for word, channel in identifiers(device)
    ]
    identity = device_uuid(device)
    return document(
        element(
            "sml:PhysicalSystem",
            element("gml:identifier", identity.urn, codeSpace="uniqueID"),
            element("gml:name", device.name),
            *([element("sml:outputs", element("sml:OutputList", *outputs))] if outputs else []),
            xmlns__sml="http://www.opengis.net/sensorml/2.0",
            xmlns__swe="http://www.opengis.net/swe/2.0",
            xmlns__gml="http://www.opengis.net/gml/3.2",
            xmlns__xlink="http://www.w3.org/1999/xlink",
            xmlns__motekin=NAMESPACE,
            gml__id=f"device_{identity.hex}",
        )
    )


def _quantity(device: Device, channel: Channel, base_url: str | None) -> Element:
    known = facts(channel)
    link = {"href": as_folder(base_url) + reading_href(device, channel)} if base_url else {}
    if "ucum" in known:
        unit = element("swe:uom", code=str(known["ucum"]))
    else:  # the element is required, and its code must be UCUM
        unit = element("swe:uom", xlink__href=_UNKNOWN, xlink__title=channel.unit or "unknown")
    definition = _UNKNOWN
    if channel.quantity:
        word = quote(str(known.get("term", channel.quantity)), safe="", errors="backslashreplace")
        definition = str(known.get("quantityKind", f"urn:motekin:quantity:{word}"))
    return element(
        "swe:Quantity",
        element("swe:extension", channel_element(channel, **link)),
        element("swe:label", channel.name),
        element("swe:description", explain(channel)),
        unit,
        definition=definition,
    )
