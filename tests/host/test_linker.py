from pathlib import Path

import pytest

from motekin.linker import link

PACKAGE = Path(__file__).parents[2] / "firmware/motekin_node"
SOURCES = {f"motekin_node.{path.stem}": path.read_text() for path in PACKAGE.glob("*.py") if path.stem != "__init__"}


def test_the_core_becomes_three_modules():
    linked = link(SOURCES)
    homes = {"class Radio": "device", "class Backlog": "device", "class Margins": "kin", "def infer": "verdict"}
    for text, home in homes.items():
        assert [name for name, source in linked.items() if text in source] == [f"motekin_node.{home}"]


def test_other_modules_reach_the_core_where_it_now_lives():
    user = "from motekin_node import frame\nfrom motekin_node.region import Radio, PREAMBLE_SYMBOLS\n"
    user += "x = frame.peek(Radio, PREAMBLE_SYMBOLS + frame.OVERHEAD_BYTES)"
    assert link(SOURCES | {"main": user})["main"].splitlines() == [
        "from motekin_node.device import peek",
        "from motekin_node.device import Radio",
        "x = peek(Radio, 8 + 12)",
    ]


def test_a_name_defined_twice_is_refused():
    with pytest.raises(ValueError, match="both define peek"):
        link(SOURCES | {"motekin_node.region": SOURCES["motekin_node.region"] + "\ndef peek(): pass"})
