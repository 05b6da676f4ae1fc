"""`motekin classify`, on a simulated day."""

import json
from functools import partial

import numpy as np
import polars as pl
import pytest

from motekin.classify import Model
from motekin.classify.table import predict_table, train_table
from motekin.errors import InputError


def day(seed=0):
    """Twelve recordings of 15 rows; light tells the state, and the battery tells nothing."""
    rng, recording = np.random.default_rng(seed), np.arange(180) // 15
    return pl.DataFrame(
        {
            "take": recording,
            "light": rng.normal(100.0 * (recording % 3), 12).round(1),
            "battery": rng.normal(3, 0.1, 180).round(2),
            "state": np.array(["night", "dusk", "day"])[recording % 3],
        }
    )


@pytest.fixture
def save(tmp_path):
    def write(frame, name="table.csv", **options):
        frame.write_csv(tmp_path / name, **options)
        return tmp_path / name

    return write


@pytest.fixture
def motekin(command_line):
    return partial(command_line, "classify")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "day.csv"
    day().write_csv(path)
    return Model.from_bytes(train_table(path, "state", group="take", window=4).model.to_bytes())


def test_train_then_predict(motekin, save, tmp_path):
    table = save(day().with_columns(pl.col("state").replace("dusk", "</script>dusk")))
    options = ["--label", "State", "--model", tmp_path / "model", "--group", "take"]
    code, out, _ = motekin("train", table, *options, "--report", tmp_path / "r.html", "--json")
    result = json.loads(out)
    figures = result["cross_validation"]
    assert code == 0 and figures["held_out"] == "recording"
    assert figures["confusion"] == (60 * np.eye(3)).tolist()
    assert figures["accuracy"] == 1 and figures["auc_macro"] == pytest.approx(1)
    assert sum(kernel["weight"] for kernel in result["kernels"]) == pytest.approx(1)
    assert result["kernels"][0]["sensor"] == "light"
    page = (tmp_path / "r.html").read_text()
    assert all(title in page for title in ("Confusion matrix", "ROC curves", "The weight of each sensor", "Macro AUC"))
    assert "</script>dusk" not in page

    assert "Accuracy 100.0%" in motekin("train", table, *options)[1]
    fresh = save(pl.DataFrame({"Battery": [3.0, 3.1, None], "note": list("abc"), "LIGHT": [205, 3, None]}))
    code, out, err = motekin("predict", fresh, "--model", tmp_path / "model", "--json")
    assert json.loads(out)["predictions"] == ["day", "night", None]
    assert "the first is line 4" in err
    assert motekin("predict", fresh, "--model", tmp_path / "model")[1].splitlines()[2].split()[:2] == ["2", "day"]


def test_the_model_cannot_overwrite_the_table(motekin, save):
    table = save(day())
    code, _, err = motekin("train", table, "--label", "state", "--model", table)
    assert code == 2 and "different files" in err and pl.read_csv(table).equals(day())
    assert motekin("predict", table, "--model", table)[::2] == (2, f"motekin: {table}: not a Motekin model\n")


def test_a_spreadsheets_file_gives_the_same_model(model, save):
    path = save(day(), separator=";", decimal_comma=True)
    path.write_text("Greenhouse 4\n\n" + path.read_text().replace("\n", "\r\n") + ";;;\r\n", encoding="utf-8-sig")
    assert train_table(path, "state", group="take", window=4).model.to_bytes() == model.to_bytes()


def test_windows_follow_recordings_and_time_not_the_files_order(model, save):
    frame = day(1).with_columns(time=np.arange(180) % 15)
    expected = predict_table(save(frame), model)
    assert expected.labels == frame["state"].to_list()
    for order in (np.arange(180)[::-1], np.random.default_rng(0).permutation(180)):
        assert predict_table(save(frame[order]), model).confidences == [expected.confidences[i] for i in order]
    after_silences = frame.with_columns(time=pl.col("time") + 1000 * pl.col("take")).drop("take")
    assert predict_table(save(after_silences), model).confidences == expected.confidences
    with pytest.raises(InputError, match=r"line 17: '0' in column 'time' comes again.*--group"):
        predict_table(save(frame.drop("take")), model)


@pytest.mark.parametrize(("options", "held_out"), [({"group": "take"}, "recording"), ({"window": 3}, "stretch")])
def test_a_sensor_that_only_tells_recordings_apart_is_not_flattered(save, options, held_out):
    take = np.arange(300) // 10
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"take": take, "drift": take + rng.normal(0, 0.01, 300), "state": take % 2})
    trained = train_table(save(frame), "state", ignore=["take"] * ("group" not in options), **options)
    assert trained.held_out == held_out and trained.figures.accuracy < 0.65


def test_untidy_columns_get_a_result_and_messages(save):
    row = pl.int_range(180)
    frame = day().select(
        n=row,
        recording="take",
        light=pl.when(row == 5).then(pl.lit("ERR")).when(row != 9).then(pl.col("light").cast(str)),
        door=pl.when(row % 2 == 0).then(pl.lit("Open")).otherwise(pl.lit("closed")),
        note=pl.lit("fine"),
        fixed=1,
        state=pl.when(row == 0).then(pl.lit("NIGHT")).when(row == 1).then(pl.lit("dsuk")).when(row > 2).then("state"),
    )
    trained = train_table(save(frame), "state")
    assert trained.model.sensors == ("light", "door")
    assert trained.model.classes == ("day", "dsuk", "dusk", "night")
    assert trained.figures.accuracy > 0.96
    for part in (
        "'recording' is taken as --group",
        "'n' is left out",
        "'note' is left out: it holds text",
        "'fixed' is left out: it never changes",
        "line 7: 'ERR' in column 'light' is not a number; 2 of",
        "'NIGHT' is read as 'night'",
        "1 of the rows have no label",
        "'dsuk' is rare",
    ):
        assert part in " ".join(trained.messages)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (day().filter(state="day"), {}, "only one class, 'day'"),
        (day().drop("state"), {}, "no column 'state'"),
        (day().head(0), {}, "no rows"),
        (day().with_columns(state=None), {}, "'state' is empty"),
        (day().with_columns(state="light"), {}, "past the limit of 32"),
        (day().gather_every(15).head(3), {}, "only one row"),
        (day().select("state", note=pl.lit("x")), {}, "no column holds readings"),
        (day().select("state", channel=pl.lit("x"), value="light"), {}, "a column for each sensor"),
        (day(), {"group": "state"}, "not the label"),
        (day(), {"window": 10**30}, "window must be 1 to 2,000"),
        (day(), {"method": "forest"}, "unknown method"),
    ],
)
def test_what_cannot_be_learned_names_its_cause(save, frame, options, message):
    with pytest.raises(InputError, match=message):
        train_table(save(frame), "state", **options)


def test_other_columns_at_prediction(model, save):
    with pytest.raises(InputError, match="no column 'light'; the model needs 'light', 'battery'"):
        predict_table(save(day().drop("light")), model)
    with pytest.raises(InputError, match="line 2: 'night' in column 'light' is not a number"):
        predict_table(save(day().with_columns(light="state")), model)
    messages = predict_table(save(day().drop("take").with_columns(pl.col("battery") * 1000)), model).messages
    assert "100% of column 'battery' lies outside" in messages[0] and "no column 'take'" in messages[1]
