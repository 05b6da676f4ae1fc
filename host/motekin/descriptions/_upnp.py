"""UPnP Device Architecture 1.0: a device description, and the service description that it links to."""

from xml.etree.ElementTree import Element

from motekin.descriptions._model import NAMESPACE, Device, as_folder, device_uuid
from motekin.descriptions._names import identifiers
from motekin.descriptions._xml import channel_element, document, element


def service_path(stem: str) -> str:
    return f"services/{stem}.xml"


def upnp_device(device: Device, base_url: str | None, stem: str) -> str:
    service = element(
        "service",
        element("serviceType", "urn:motekin:service:Readings:1"),
        element("serviceId", "urn:motekin:serviceId:Readings"),
        element("SCPDURL", service_path(stem)),
        element("controlURL", f"control/{stem}"),
        element("eventSubURL"),  # empty, as for any service without evented variables
    )
    return document(
        element(
            "root",
            _version(),
            *([element("URLBase", as_folder(base_url))] if base_url else []),
            element(
                "device",
                element("deviceType", "urn:motekin:device:Sensor:1"),
                element("friendlyName", device.name),
                element("manufacturer", "Motekin"),
                element("modelName", "Motekin node"),
                element("UDN", f"uuid:{device_uuid(device)}"),
                element("serviceList", service),
                *(channel_element(channel, variable=f"Value_{word}") for word, channel in identifiers(device)),
            ),
            xmlns="urn:schemas-upnp-org:device-1-0",
            xmlns__motekin=NAMESPACE,
        )
    )


def upnp_service(device: Device) -> str:
    """The service description: an action and a state variable a channel."""
    channels = identifiers(device)
    variables = [
        element(
            "stateVariable",
            element("name", f"Value_{word}"),
            element("dataType", "r8"),
            channel_element(channel),
            sendEvents="no",
        )
        for word, channel in channels
    ]
    return document(
        element(
            "scpd",
            _version(),
            element("actionList", *(_action(word) for word, _ in channels)),
            element("serviceStateTable", *variables),
            xmlns="urn:schemas-upnp-org:service-1-0",
            xmlns__motekin=NAMESPACE,
        )
    )


def _version() -> Element:
    return element("specVersion", element("major", "1"), element("minor", "0"))


def _action(word: str) -> Element:
    argument = element(
        "argument",
        element("name", "Value"),
        element("direction", "out"),
        element("retval"),
        element("relatedStateVariable", f"Value_{word}"),
    )
    return element("action", element("name", f"Get_{word}"), element("argumentList", argument))
