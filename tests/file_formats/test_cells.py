"""A cell is parsed identically by every code path of the table reader."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from glie import GlieError
from glie.api.logs import read_log
from glie.io.tables import delimited


@pytest.mark.parametrize("line_separator", ["\n", "\n\n"], ids=["polars", "json module"])
@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        (([0, 1], [0, 2]), ([0, 2], "over"), ["0,1", "0,2", "over"]),
        (({"x": 0, "y": 1}, {"y": 2, "x": 0}), ({"x": 0, "y": 2}, {"y": 1, "x": 0}),
         ["x=0,y=1", "x=0,y=2"]),
        (([[0], [1, 2]], [[0, 1], [2]]), ([[0, 1], [2]], [[0], [1, 2]]),
         ["(0),(1,2)", "(0,1),(2)"]),
    ],
)  # fmt: skip
def test_list_or_record_has_one_label_in_both_columns(
    write_file, line_separator, first, second, labels
):
    rows = [json.dumps({"s": s, "a": 0, "r": 1, "sp": sp}) for s, sp in (first, second)]
    log = read_log(write_file(line_separator.join(rows), "log.jsonl"))
    assert log.state_labels == labels
    assert log.next_state[0] == log.state[1]


def test_integral_float_list_matches_integer_list():
    frame = pl.DataFrame({"s": [[10, 2]], "a": 0, "r": 1, "sp": [[10.0, 2.0]]})
    assert read_log(frame).state_labels == ["10,2"]


def test_deeply_nested_state_is_refused(write_file):
    line = '{"a": 0, "r": 0, "sp": 0, "s": ' + "[" * 600 + "]" * 600 + "}"
    with pytest.raises(GlieError, match="nested too deeply"):
        read_log(write_file(line, "log.jsonl"))


@pytest.mark.parametrize("prefix", ["170000000000000000", "2024-01-31 14:05:0", "0.5"])
def test_times_are_sorted_at_full_precision(write_file, prefix):
    log = read_log(write_file(f"episode,timestamp,s,a,r\n1,{prefix}2,B,go,2\n1,{prefix}1,A,go,1\n"))
    assert log.reward.tolist() == [1, 2]


@pytest.mark.parametrize(
    "last_row",
    ["1,1,50%,1,false", '1,1,"0,5",1,false', "1,1,0.5,1,yes", "1,1,0.5,,true", "1,1,0.5,1,false,"],
)
def test_large_file_path_matches_small_file_path(write_file, monkeypatch, last_row):
    path = write_file("s,a,r,sp,done\n" + "7,1,0.25,7,false\n" * 100 + last_row)
    small = read_log(path)
    monkeypatch.setattr(delimited, "LARGE_FILE_BYTES", 1000)
    large = read_log(path)
    assert large.reward.tolist() == small.reward.tolist() == [0.25] * 100 + [0.5]
    assert large.state_labels == small.state_labels == ["1", "7"]
    assert large.terminated.tolist() == small.terminated.tolist()


def write_rewards(write_file, rewards, separator):
    rows = [["s", "a", "r", "done"], *(["A", "go", reward, "1"] for reward in rewards)]
    return write_file("\n".join(separator.join(row) for row in rows))


@pytest.mark.parametrize("separator", [",", "\t", ";", "|"])
@pytest.mark.parametrize(
    "rewards", [("1.250", "980"), ("1.250 €", "980 €"), ("1.299", "49"), ("-2.000", "0")]
)
def test_possible_thousands_separator_is_refused(write_file, separator, rewards):
    with pytest.raises(GlieError, match=r"row 2.*could group thousands"):
        read_log(write_rewards(write_file, rewards, separator))


@pytest.mark.parametrize(
    ("separator", "rewards"),
    [
        ("\t", ("0.125", "980")),
        ("\t", ("1.250", "980", "0.5")),
        ("\t", ("1.125", "2.375")),
        (",", ("1.125", "2")),
        (",", ("1.250", "980.000")),
        (",", ("1.250", "1234.567", "980")),
    ],
)
def test_decimal_points_are_read(write_file, separator, rewards):
    log = read_log(write_rewards(write_file, rewards, separator))
    assert log.reward.tolist() == list(map(float, rewards))


@pytest.mark.parametrize(("probability", "expected"), [("1.000", 1.25), ("1,000", 1250)])
def test_probability_of_one_identifies_the_decimal_separator(write_file, probability, expected):
    log = read_log(write_file(f"s;a;r;done;p\nA;go;1.250;1;{probability}\nA;go;980;1;1"))
    assert (log.reward.tolist(), log.chance.tolist()) == ([expected, 980], [1, 1])


def test_point_in_a_json_number_is_decimal(write_file):
    path = write_file('[{"s": 0, "a": 0, "r": 1.250, "done": true}]', "log.json")
    assert read_log(path).reward.tolist() == [1.25]


def test_late_thousands_separator_in_large_file_is_refused(write_file, monkeypatch):
    monkeypatch.setattr(delimited, "LARGE_FILE_BYTES", 1000)
    with pytest.raises(GlieError, match=r"row 202.*could group thousands"):
        read_log(write_rewards(write_file, ["980"] * 200 + ["1.250"], ","))


@pytest.mark.parametrize(
    "state", [(np.int64(1), np.int32(1)), (np.float32(1), 1.0), [1, np.uint8(1)], np.ones(2)]
)
def test_equal_sequences_in_a_data_frame_are_one_state(state):
    frame = pd.DataFrame({"s": [(1, 1), state], "a": 0, "r": 0, "sp": [state, None], "done": True})
    assert read_log(frame).state_labels == ["(1, 1)"]


def test_numpy_scalars_in_polars_objects_and_csv_are_one_state(write_file):
    states = [(1, 0.5, "x", True), (np.int64(1), np.float64(0.5), np.str_("x"), np.True_)]
    columns = {"a": 0, "r": 0, "done": True}
    for source in (
        pl.DataFrame({"s": pl.Series(states, dtype=pl.Object), **columns}),
        write_file(pd.DataFrame({"s": states, **columns}).to_csv()),
    ):
        assert read_log(source).state_labels == ["(1, 0.5, 'x', True)"]


def test_long_arrays_are_not_abbreviated():
    states = [np.arange(2000) == index for index in (1000, 1001)]
    assert read_log(pd.DataFrame({"s": states, "a": 0, "r": 0, "done": True})).n_states == 2


@pytest.mark.parametrize("base", [2**53, 2**63, 2**64, 10**40])
@pytest.mark.parametrize(
    "template", ["[%d, 0.5]", "[[%d, 0.5]]", '{"x": [%d, 0.5]}', '[%d, "x"]', "[%d, 1]", "%d"]
)
def test_large_integers_in_json_lines_stay_distinct(write_file, base, template):
    states = [template % base, template % (base + 1), *['"other"'] * (template == "%d")]
    text = "".join(f'{{"s": {state}, "a": 0, "r": 0, "done": true}}\n' for state in states)
    labels = read_log(write_file(text, "log.jsonl")).state_labels
    assert str(base) in labels[0]
    assert str(base + 1) in labels[1]


def test_list_has_the_documented_label_in_every_typed_source(tmp_path):
    frame = pl.DataFrame({"s": [[0, 1]], "a": 0, "r": 0, "done": True})
    frame.write_parquet(tmp_path / "log.parquet")
    frame.write_ndjson(tmp_path / "log.jsonl")
    frame.write_json(tmp_path / "log.json")
    frames = [
        frame.with_columns(pl.Series("s", [[0, 1]], dtype))
        for dtype in (pl.List(pl.Int64), pl.Array(pl.Int8, 2), pl.Object)
    ]
    for source in [*tmp_path.iterdir(), *frames]:
        assert read_log(source).state_labels == ["0,1"]
