import io
import json

import pytest
from typer.testing import CliRunner

from motekin.allocate import Options, allocate, allocate_upload
from motekin.cli import app
from motekin.errors import InputError


def ranges(**zones):
    return "user,zone\n" + "".join(f"{user},{zone}\n" for user, each in zones.items() for zone in each)


def timed(*visits):
    return "user,time,zone\n" + "".join(
        f"{user},2024-05-0{day}T{time}:00Z,{zone}\n" for user, day, time, zone in map(str.split, visits)
    )


def run(text, fixed=None, **options):
    fixed = fixed and ("nodes.csv", io.BytesIO(fixed.encode()))
    return allocate_upload(("ranges.csv", io.BytesIO(text.encode())), Options(**options), fixed)


def heads(result):
    return {each.user: each.head for each in result.participants}


STAR = ranges(hub="ab", east="acde", west="bfgh", loner="uvwxyz")
FIRST_DAY = ["hub 1 08:00 a", "hub 1 09:00 b", "east 1 12:00 a", "east 1 13:00 c", "west 1 12:00 b", "west 1 13:00 d"]


def test_the_command_prints_the_contracts_json(tmp_path):
    (tmp_path / "r.csv").write_text(STAR)
    arguments = ["allocate", str(tmp_path / "r.csv"), "--budget", "3", "--direct", "1"]
    found = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert {each["user"]: each["head"] for each in found["participants"]} == {"hub": None, "east": "hub", "west": "hub"}
    assert (found["covered"], found["upper_bound"], found["coverable"]) == (8, 8, 14)
    assert found["participants"][1] == {
        "user": "east",
        "head": "hub",
        "zones": list("acde"),
        "sole_zones": 3,
        "meets_in": ["a"],
    }
    assert "8 of 14 visited. No plan within the limits covers more." in CliRunner().invoke(app, arguments).stdout


def test_a_budget_larger_than_the_crowd():
    result = run(STAR, budget="99", direct="")
    assert heads(result) == {"east": None, "west": None, "loner": None}
    assert "more than the crowd of 4 users" in result.messages[0] and "more would add nothing" in result.messages[1]


def test_fixed_zones_count_for_nothing_but_users_still_meet_in_them():
    result = run(STAR, "zone\nA\nb\nu\nq\n", budget=3, direct=1)
    assert heads(result) == {"hub": None, "east": "hub", "west": "hub"}
    assert (result.covered, result.to_json()["fixed"]) == (6, 3)
    assert result.messages == ["nodes.csv: no user visits 1 zone, such as 'q'."]


@pytest.mark.parametrize("method", ["best", "greedy", "central", "paper", "epidemic"])
def test_nothing_left_to_cover(method):
    result = run(ranges(a="x", b="x", c="x"), "zone\nx\n", budget=2, direct=1, method=method)
    assert (result.covered, result.upper_bound) == (0, 0)
    assert "already cover every zone" in result.sections()[0].blocks[0].items[0]


def test_spare_direct_places_go_to_members_with_most_at_stake():
    assert heads(run(ranges(a="abcdef", b="aghi", c="bj"), budget=3, direct=2)) == {"a": None, "b": None, "c": "a"}


def test_a_member_gets_the_head_whom_it_has_really_met():
    visits = [f"{user} 1 08:00 {zone}" for user, zones in (("p", "abcde"), ("q", "fghij")) for zone in zones]
    result = run(timed(*visits, "m 1 20:00 a", "m 1 21:00 b", "m 1 08:05 f", "m 1 22:00 z"), budget=3, direct=2)
    assert heads(result)["m"] == "q"


def test_replay_counts_a_members_zones_only_after_its_meeting():
    second_day = [
        "hub 2 09:55 a",
        *("east 2 09:00 before", "east 2 10:05 a", "east 2 11:00 after"),
        *("west 2 10:11 a", "west 2 11:00 missed"),  # a minute too late
        "new 2 11:00 other",
    ]
    trial = run(timed(*FIRST_DAY, *second_day), budget=3, direct=1).replay
    assert (trial.start, trial.planned) == ("2024-05-02T00:00:00Z", 4)
    assert (trial.reached, trial.if_all_met, trial.visited) == (2, 4, 5)
    assert (trial.meetings_held, trial.meetings_planned, trial.days) == (1, 2, [("2024-05-02", 2, 4)])
    since = {each["user"]: each["since"] for each in trial.participants}
    assert since == {"hub": trial.start, "east": "2024-05-02T10:05:00Z", "west": None}


def test_replay_when_no_participant_turns_up():
    assert run(timed(*FIRST_DAY, "new 2 11:00 z"), budget=3, direct=1).replay.reached == 0


def test_users_who_left_are_pointed_out_and_since_forgets_them():
    text = timed(*FIRST_DAY, "new 2 00:00 z")
    assert "2 participants not seen since before 2024-05-02" in run(text, budget=2).messages[0]
    assert heads(run(text, budget=2, since="2024-05-02")) == {"new": None}
    with pytest.raises(InputError, match="--since 2024-05-03: nothing in"):
        run(text, budget=2, since="2024-05-03")


def test_must_meet_pairs_only_users_seen_together():
    result = run(timed(*FIRST_DAY, "west 1 09:05 b"), budget=3, direct=1, must_meet=True)
    assert set(heads(result)) == {"hub", "west"} and result.upper_bound == 3
    assert result.replay is None and "span one day" in result.messages[0]
    assert run(timed(*FIRST_DAY), budget=3, direct=1, must_meet=True).covered == 2
    with pytest.raises(InputError, match="--must-meet needs times"):
        run(STAR, budget=1, must_meet=True)


def test_an_uploads_name_is_only_a_name():
    with pytest.raises(InputError, match=r"^empty\.csv is empty$"):
        allocate_upload(("../../empty.csv", io.BytesIO()), Options(budget=1))


def test_the_curve_runs_from_nothing_to_twice_the_budget():
    curve = run(STAR, budget=2, direct=1).curve
    assert curve.budgets == [0, 1, 2, 3, 4]
    assert curve.covered["best"] == curve.upper_bounds == [0, 6, 6, 8, 8]
    assert curve.covered["greedy"] == [0, 6, 6, 6, 6]


def test_the_report_maps_zones_and_names_no_position(tmp_path):
    rows = [
        ("<b>al</b>", 1, 48.012345, 11.054321),
        ("<b>al</b>", 2, 48.022345, 11.054321),
        ("bo", 2, 48.022345, 11.074321),
    ]
    (tmp_path / "r.csv").write_text(
        "user,date,lat,lon\n" + "".join("{},2024-05-0{},{},{}\n".format(*row) for row in rows)
    )
    result = allocate(tmp_path / "r.csv", budget=1, zones=4)
    sections = {section.title: section.blocks for section in result.sections()}
    assert sections["Coverage map"][0].figure["data"][0]["z"] == [[0, None], [0, 3]]
    assert "it reached 1 of the 2 that anyone visited" in sections["Replay on later days"][0]
    result.write_report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;al" in page and "<b>al<" not in page
    assert not any(digits in page + json.dumps(result.to_json()) for digits in ("48.0123", "48.0223", "11.0543"))
