import json

import pytest

from motekin.descriptions import Channel, Device, write_descriptions
from motekin.discovery import Index, Service, _catalog, read_catalog, read_queries
from motekin.errors import InputError

RECORDS = [{"id": "a", "name": "Aero", "description": "Rain gauge"}, {"id": "7", "name": "Été", "description": "Fan"}]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n \r\n",
        "\n".join([*LINES, LINES[0]]),
        "\n".join(LINES).replace("Rain gauge", "Rain\xa0 gauge"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(LINES).replace('"id"', '"ID"').replace('"name"', '"Name "').replace('"7"', "7"),
    ],
)
def test_a_catalogue_as_people_save_it(tmp_path, text):
    (tmp_path / "c.jsonl").write_bytes(text.encode())
    assert read_catalog(tmp_path / "c.jsonl") == [Service("a", "Aero", "Rain gauge"), Service("7", "Été", "Fan")]


@pytest.mark.parametrize(
    ("second_line", "message"),
    [
        ('{"id": "b", "name": ', "line 2: not valid JSON"),
        ('{"name": "b"}', "line 2: the id is missing"),
        ('{"id": "b", "text": "Fan"}', "line 2: no name or description"),
        ('{"id": "b", "name": ["x"]}', "line 2: name must be text"),
        ('"b"', "line 2: expected an object"),
        ('{"id": "a", "name": "Other"}', r"line 2: the id 'a' is taken by another device \(.*line 1\)"),
        ("[" * 100_000, "line 2: not JSON within the limits"),
        (json.dumps({"id": "b", "name": "x" * 100_001}), "line 2: 'b' has more text than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_its_line(tmp_path, second_line, message):
    (tmp_path / "c.jsonl").write_text(f"{LINES[0]}\n{second_line}\n")
    with pytest.raises(InputError, match=rf"c\.jsonl, {message}"):
        read_catalog(tmp_path / "c.jsonl")


@pytest.mark.parametrize(("data", "message"), [(b"\n", "no devices"), (b"\xff\xfe{", "UTF-8"), (b" " * 101, "limit")])
def test_a_file_that_is_no_catalogue(tmp_path, monkeypatch, data, message):
    monkeypatch.setattr(_catalog, "MAX_BYTES", 100)
    (tmp_path / "c.jsonl").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_catalog(tmp_path / "c.jsonl")


def test_other_fields_of_a_line_are_not_indexed(tmp_path):
    (tmp_path / "c.jsonl").write_text(json.dumps({**RECORDS[0], "tags": ["smoke"], "place": "roof"}))
    assert read_catalog(tmp_path / "c.jsonl") == [Service("a", "Aero", "Rain gauge", place="roof")]


def test_motekins_own_descriptions_count_labels_and_never_channel_names(tmp_path):
    channels = [Channel("adc0", "CO2", "ppm", "inferred", 0.9), Channel("temperature", None, None, "unknown", 0)]
    write_descriptions([Device("n1", channels)], tmp_path / "site", "td")
    (tmp_path / "._n1.json").write_bytes(b"\0\xff")
    (service,) = read_catalog(tmp_path)
    assert (service.name, service.function, service.quantities) == ("n1", "CO2", ("CO2",))
    assert service.interface == "adc0 ppm temperature"
    assert Index([service]).search("", quantity="temperature") == []


def test_the_order_of_a_nodes_probes_makes_no_difference():
    def node(*labels):
        channels = {f"a{at}": {"motekin:status": "given", "motekin:quantity": each} for at, each in enumerate(labels)}
        return Service.from_thing({"title": "node", "properties": channels, "motekin:gateway": "orchard"})

    assert node("light", "CO2").function == node("CO2", "light").function == "CO2, light"
    assert node().environment == "orchard"


def test_anyone_elses_thing_description():
    thing = {
        "@context": "https://www.w3.org/2022/wot/td/v1.1",
        "@type": ["Thing", "saref:SmokeSensor"],
        "title": "Hall unit",
        "schema:location": {"name": "Hall"},
        "properties": {"t": {"title": "Air temperature", "unit": "°C", "forms": [{"href": "coap://unit/t"}]}},
        "actions": {"hush": {"description": "Silences it"}},
    }
    service = Service.from_thing(thing, state="online")
    assert (service.id, service.place, service.quantities) == ("Hall unit", "Hall", ("Air temperature",))
    for query in ("fire", "cold", "coap", "silence", "hall", "online"):
        assert len(Index([service]).search(query)) == 1, query
    with pytest.raises(InputError, match="properties must map"):
        Service.from_thing({**thing, "properties": ["t"]})


def test_queries_are_lines(tmp_path):
    (tmp_path / "q.txt").write_bytes("\ufeffrain \r\n\r\nwind\r\n".encode())
    assert read_queries(tmp_path / "q.txt") == ["rain", "wind"]
