"""Standard descriptions of a device: W3C Thing Description 1.1, SensorML 2.0, WSDL 1.1 and UPnP."""

from motekin.descriptions._files import FORMATS, render, write_descriptions
from motekin.descriptions._model import Channel, Device, Status
from motekin.descriptions._thing import thing_description
from motekin.descriptions._upnp import upnp_service

__all__ = [
    "FORMATS",
    "Channel",
    "Device",
    "Status",
    "render",
    "thing_description",
    "upnp_service",
    "write_descriptions",
]
