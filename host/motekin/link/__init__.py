"""The gateway's end of the radio link, without I/O."""

from motekin.link.events import Described, Event, Health, Labelled, Readings
from motekin.link.hub import Hub

__all__ = ["Described", "Event", "Health", "Hub", "Labelled", "Readings"]
