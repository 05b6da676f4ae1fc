"""W3C Thing Description 1.1."""

from collections.abc import Callable, Mapping
from typing import Any

from motekin.descriptions._model import NAMESPACE, Channel, Device, as_folder, device_uuid, explain, facts, reading_href


def thing_description(
    device: Device,
    base_url: str | None = None,
    *,
    id: str | None = None,
    security: Mapping[str, Any] | None = None,
    href: Callable[[Channel], str] | None = None,
) -> dict[str, Any]:
    """A server passes its own `id`, its `security` scheme, such as {"scheme": "bearer"}, and each channel's `href`."""
    scheme = dict(security or {"scheme": "nosec"})
    scheme_name = f"{scheme['scheme']}_sc"
    return {
        "@context": [
            "https://www.w3.org/2022/wot/td/v1.1",
            {
                "motekin": NAMESPACE,
                "sosa": "http://www.w3.org/ns/sosa/",
                "qudt": "http://qudt.org/schema/qudt/",
            },
        ],
        "@type": "sosa:Platform",
        "id": id or device_uuid(device).urn,
        "title": device.name,
        **({"base": as_folder(base_url)} if base_url else {}),
        "securityDefinitions": {scheme_name: scheme},
        "security": [scheme_name],
        "properties": {
            channel.name: _property(channel, href(channel) if href else reading_href(device, channel))
            for channel in device.channels
        },
    }


def _property(channel: Channel, href: str) -> dict[str, Any]:
    known = facts(channel)
    standard: dict[str, Any] = {}
    if "unit" in known:
        standard["unit"] = known.pop("unit")
    if "quantityKind" in known:
        standard["qudt:hasQuantityKind"] = {"@id": known.pop("quantityKind")}
    return {
        "title": channel.name,
        "description": explain(channel),
        "type": "number",
        "readOnly": True,
        **standard,
        **{f"motekin:{name}": value for name, value in known.items()},
        "forms": [{"href": href, "op": ["readproperty"], "contentType": "application/json"}],
    }
