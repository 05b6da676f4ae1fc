from collections import namedtuple

import world
from uos import *  # noqa: F403


def uname():
    return namedtuple("Uname", "machine")(world.settings["machine"])
