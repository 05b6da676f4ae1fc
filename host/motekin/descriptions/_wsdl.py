"""WSDL 1.1: an operation a channel, bound to HTTP GET."""

from xml.etree.ElementTree import Element

from motekin.descriptions._model import NAMESPACE, Channel, Device, as_folder, device_uuid, explain, reading_href
from motekin.descriptions._names import identifiers
from motekin.descriptions._xml import channel_element, document, element


def wsdl(device: Device, base_url: str | None) -> str:
    """Without a base URL there is no address to give, so the `service` element is left out."""
    channels = identifiers(device)
    namespace = device_uuid(device).urn
    return document(
        element(
            "definitions",
            element("documentation", device.name),
            element("message", name="Request"),
            element("message", element("part", name="value", type="xsd:double"), name="Reading"),
            element("portType", *(_operation(word, channel) for word, channel in channels), name="Sensor"),
            element(
                "binding",
                element("http:binding", verb="GET"),
                *(_bound_operation(word, reading_href(device, channel)) for word, channel in channels),
                name="SensorHttp",
                type="tns:Sensor",
            ),
            *([_service(base_url)] if base_url else []),
            xmlns="http://schemas.xmlsoap.org/wsdl/",
            xmlns__http="http://schemas.xmlsoap.org/wsdl/http/",
            xmlns__mime="http://schemas.xmlsoap.org/wsdl/mime/",
            xmlns__xsd="http://www.w3.org/2001/XMLSchema",
            xmlns__motekin=NAMESPACE,
            xmlns__tns=namespace,
            targetNamespace=namespace,
        )
    )


def _operation(word: str, channel: Channel) -> Element:
    return element(
        "operation",
        element("documentation", explain(channel), channel_element(channel)),
        element("input", message="tns:Request"),
        element("output", message="tns:Reading"),
        name=f"Get_{word}",
    )


def _bound_operation(word: str, href: str) -> Element:
    return element(
        "operation",
        element("http:operation", location=href),
        element("input", element("http:urlEncoded")),
        element("output", element("mime:content", part="value", type="application/json")),
        name=f"Get_{word}",
    )


def _service(base_url: str) -> Element:
    address = element("http:address", location=as_folder(base_url))
    return element("service", element("port", address, name="Http", binding="tns:SensorHttp"), name="Device")
