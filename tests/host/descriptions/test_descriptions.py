import json
import re
import runpy
from urllib.parse import parse_qs, urljoin, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from motekin.descriptions import FORMATS, Channel, Device, render, thing_description, upnp_service, write_descriptions
from motekin.errors import InputError

BENCH = Device(
    "Bench-1",
    [
        Channel("a", "Air Temp", "degF", "given", 1.0),
        Channel("b", "temperature", None, "inferred", 0.8754),
        Channel("c", "sap flow", "drops a minute", "inferred", 0.6),
        Channel("d", None, None, "unknown", 0.0),
    ],
)
NAMES = [
    *("../x", "..", "", " ", "CON", "nul.txt", "-rf", "a/b", "a\\b", "a_b", "Node", "node", "1", "温度"),
    *("x" * 300, "x" * 301, "<a>&\"']]>", "\x00\x1b\r\n\ufffe", "\udc80", "%zz#?[", "{{7*7}}"),
]
HOSTILE = [Device(name, [Channel(other, name, name, "given", 1.0) for other in NAMES]) for name in NAMES]
XML_FORMATS = ["sensorml", "wsdl", "upnp"]


def parse(text):
    return etree.fromstring(text.encode())


def channels_in(text):
    return [dict(node.attrib) for node in parse(text).iter("{urn:motekin:description:1:}channel")]


@pytest.mark.parametrize("base_url", [None, "https://example.org/api"])
@pytest.mark.parametrize("format", ["td", "sensorml", "wsdl"])
def test_the_official_schemas_accept_them(shared, tmp_path, format, base_url):
    errors = runpy.run_path(str(shared / "schemas/validate.py"))["errors"]
    awkward = Device("".join(NAMES), [Channel(name, name, name, "given", 1.0) for name in NAMES])
    for path in write_descriptions([BENCH, awkward, Device("bare", [])], tmp_path, format, base_url):
        assert errors(path) == []


def test_a_thing_description_says_what_is_known_and_no_more():
    a, b, c, d = json.loads(render(BENCH, "td"))["properties"].values()
    assert (a["motekin:quantity"], a["motekin:term"], a["motekin:status"]) == ("Air Temp", "temperature", "given")
    assert (a["unit"], a["motekin:ucum"]) == ("degF", "[degF]")
    assert a["qudt:hasQuantityKind"] == {"@id": "http://qudt.org/vocab/quantitykind/Temperature"}
    assert (b["motekin:status"], b["motekin:confidence"]) == ("inferred", 0.875)
    assert not {"unit", "motekin:ucum", "motekin:senml"} & b.keys()
    assert (c["motekin:quantity"], c["unit"], c.get("motekin:term")) == ("sap flow", "drops a minute", None)
    assert (d["motekin:status"], d.get("motekin:quantity")) == ("unknown", None)


def test_a_server_supplies_id_security_and_links():
    thing = thing_description(BENCH, id="urn:x:7", security={"scheme": "bearer"}, href=lambda c: f"/7/{c.name}")
    assert thing["id"] == "urn:x:7"
    assert [thing["securityDefinitions"][name] for name in thing["security"]] == [{"scheme": "bearer"}]
    assert thing["properties"]["c"]["forms"][0]["href"] == "/7/c"


def test_default_links_stay_under_the_base_url():
    thing = thing_description(Device("..", [Channel("a&b=#", None, None, "unknown", 0)]), "https://example.org/api")
    link = urlsplit(urljoin(thing["base"], thing["properties"]["a&b=#"]["forms"][0]["href"]))
    assert (link.path, parse_qs(link.query)) == ("/api/readings", {"device": [".."], "channel": ["a&b=#"]})


def test_identity_follows_the_name_alone():
    assert thing_description(BENCH)["id"] == thing_description(Device("Bench-1", []))["id"]
    assert len({thing_description(device)["id"] for device in HOSTILE}) == len(HOSTILE)


@pytest.mark.parametrize("format", XML_FORMATS)
def test_xml_formats_say_what_is_known_and_no_more(format):
    found = channels_in(render(BENCH, format))
    assert [[c.get(key) for key in ("name", "quantity", "term", "unit", "status")] for c in found] == [
        ["a", "Air Temp", "temperature", "degF", "given"],
        ["b", "temperature", "temperature", None, "inferred"],
        ["c", "sap flow", None, "drops a minute", "inferred"],
        ["d", None, None, None, "unknown"],
    ]


def test_sensorml_gives_a_unit_code_only_where_it_is_ucum():
    assert [unit.get("code") for unit in parse(render(BENCH, "sensorml")).iter("{*}uom")] == ["[degF]", *[None] * 3]


def test_upnp_links_to_a_service_whose_actions_read_its_variables(tmp_path):
    for device, path in zip(HOSTILE, write_descriptions(HOSTILE, tmp_path, "upnp"), strict=True):
        text = (tmp_path / etree.parse(path).findtext(".//{*}SCPDURL")).read_text(encoding="utf-8")
        assert text == upnp_service(device)
    variables = [node.text for node in parse(text).iterfind(".//{*}stateVariable/{*}name")]
    assert variables == [node.text for node in parse(text).iter("{*}relatedStateVariable")]
    assert len(set(variables)) == len(NAMES)
    assert all(re.fullmatch(r"[A-Za-z]\w{0,30}", name, re.ASCII) for name in variables)


@pytest.mark.parametrize("format", XML_FORMATS)
@given(name=st.text(st.characters(codec=None)))
def test_any_name_stays_text_in_xml(format, name):
    (found,) = channels_in(render(Device(name, [Channel(name, name, name, "given", 1)]), format))
    assert found["name"] == name or not name.isprintable()


def test_control_characters_are_spelt_out_in_xml():
    (found,) = channels_in(render(Device("d", [Channel("a\x00\n", None, None, "unknown", 0)]), "wsdl"))
    assert found["name"] == r"a\x00\n"


def test_files_are_safe_and_distinct_and_keep_the_names(tmp_path):
    paths = write_descriptions([BENCH, *HOSTILE], tmp_path / "out", "td")
    assert paths[0].name == "Bench-1.json"
    assert sorted(tmp_path.rglob("*.json")) == sorted(paths)
    assert len({path.name.lower() for path in paths}) == len(paths)
    for path in paths:
        assert path.parent == tmp_path / "out"
        assert re.fullmatch(r"\w[\w-]{0,79}\.json", path.name, re.ASCII)
        assert path.stem.upper() not in ("CON", "NUL")
    assert [json.loads(path.read_bytes())["title"] for path in paths[1:]] == NAMES


def test_a_name_cannot_take_the_file_of_another(tmp_path):
    (taken,) = write_descriptions([Device("a/b", [])], tmp_path, "td")
    assert len(set(write_descriptions([Device("a/b", []), Device(taken.stem, [])], tmp_path, "td"))) == 2


def test_mistakes_are_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot write .*file"):
        write_descriptions([BENCH], tmp_path / "file", "td")
    with pytest.raises(InputError, match="2 devices are named 'Bench-1'"):
        write_descriptions([BENCH, BENCH], tmp_path, "td")
    with pytest.raises(InputError, match=f"'yaml'; choose from {', '.join(FORMATS)}"):
        render(BENCH, "yaml")
