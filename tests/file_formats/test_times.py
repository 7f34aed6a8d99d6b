"""A time column reorders a log only where the order is unambiguous."""

import datetime

import pandas as pd
import polars as pl
import pytest

from glie import GlieError, fit
from glie.api.logs import read_log


def build_frame(header, times, **columns):
    """Return one episode whose rewards are the row indices."""
    return pl.DataFrame(
        {"episode": 1, header: times, "s": "A", "a": "go", "r": range(len(times)), **columns}
    )


def read_order(frame, **options):
    return read_log(frame, **options).reward.tolist()


def test_day_and_month_are_not_sorted_as_decimals(write_file):
    text = "episode;date;s;a;r\n1;30.01;new;call;0\n1;31.01;warm;offer;0\n1;01.02;hot;close;100"
    values = fit(write_file(text), gamma=0.9).to_dict()["values"]
    assert values == pytest.approx({"new": 81, "warm": 90, "hot": 100})


COMPLETE_DATES = [
    ["12302024", "12312024", "01012025"],
    [12302024, 12312024, 1012025],
    ["30122024", "31122024", "01012025"],
    [20241230, 20241231, 20250101],
    ["30.12.2024", "31.12.2024", "1.1.2025"],
    ["12/31/24 12:30 AM", "12/31/24 11:00 AM", "12/31/24 1:00 PM"],
    ["30 Dec 2024", "31 December 2024", "1 Jan 2025"],
    ["2024-12-31", "2024-12-31 09:00", "2025-01-01"],
    ["12/30/99", "12/31/99", "01/01/00"],
    [45656, 45657, 45658],
    [datetime.date(2024, 1, day) for day in (1, 2, 3)],
]


@pytest.mark.parametrize("times", COMPLETE_DATES)
@pytest.mark.parametrize("permutation", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_complete_dates_sort_by_calendar(times, permutation):
    assert read_order(build_frame("date", times)[list(permutation)]) == [0, 1, 2]


@pytest.mark.parametrize(
    "times",
    [["2024.9", "2024.10", "2024.11"], [30.01, 31.01, 1.02], ["12.2024", "1.2025", "2.2025"]],
)
def test_partial_dates_keep_file_order_but_never_sort(times):
    frame = build_frame("date", times)
    assert read_order(frame) == [0, 1, 2]
    with pytest.raises(GlieError, match=r'column "date".*ambiguous'):
        read_log(frame.reverse())


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("time", [5.25, 1.5, 30.75]),
        ("time", [30, 12, 5]),
        ("time", ["23:50", "23:55", "00:05"]),
        ("time", [datetime.timedelta(seconds=count) for count in (5, 1, 3)]),
        ("time", ["30.01", "31.01", "01.02"]),
        ("date", ["30.12", "31.12", "01.01"]),
        ("date", [2024.8, 2024.9, 2024.10]),
        ("date", ["05/01/2024", "03/02/2024", "01/03/2024"]),
    ],
)
def test_ambiguous_times_are_refused_unless_next_states_decide(header, times):
    frame = build_frame(header, times)
    with pytest.raises(GlieError, match=f'column "{header}".*ambiguous'):
        read_log(frame)
    assert read_order(frame, columns="time=") == [0, 1, 2]
    assert read_order(build_frame(header, times, s=list("ABC"), sp=list("BCD"))) == [0, 1, 2]


def test_numbers_sort_when_they_are_known_to_be_timestamps():
    assert read_order(build_frame("time", [5, 1, 3]), columns="time=time") == [1, 2, 0]
    assert read_order(build_frame("timestamp", [5, 1, 3])) == [1, 2, 0]
    assert read_order(build_frame("time", [1_700_000_000 + t for t in (5, 1, 3)])) == [1, 2, 0]
    assert read_order(build_frame("time", [5, 1, 3], s=list("CAB"), sp=list("DBC"))) == [1, 2, 0]


def test_ascending_decimals_are_not_dates():
    assert read_order(build_frame("time", [1.5, 2.3, 10.1])) == [0, 1, 2]


def test_tied_rows_of_a_newest_first_log_are_reversed():
    dates = ["2024-01-02", "2024-01-01", "2024-01-01"]
    assert read_order(build_frame("date", dates)) == [2, 1, 0]
    assert read_order(pd.DataFrame(build_frame("date", dates).to_dict(as_series=False))) == [
        2,
        1,
        0,
    ]
    frame = build_frame("date", [*dates, *dates[1:]], episode=[1, 1, 1, 2, 2])
    assert read_order(frame) == [2, 1, 0, 4, 3]


def test_next_states_identify_a_stable_descending_sort():
    dates = ["2024-01-02", "2024-01-01", "2024-01-01"]
    assert read_order(build_frame("date", dates, s=list("CAB"), sp=list("DBC"))) == [1, 2, 0]


@pytest.mark.parametrize(
    ("days", "episodes"), [((2, 1, 3, 1), [1, 1, 1, 1]), ((2, 2, 1, 1), [2, 2, 1, 1])]
)
def test_ties_with_no_known_direction_are_refused(days, episodes):
    frame = build_frame("date", [datetime.date(2024, 1, day) for day in days], episode=episodes)
    with pytest.raises(GlieError, match="same time"):
        read_log(frame)


def test_descending_steps_are_not_one_step_episodes():
    with pytest.raises(GlieError, match="Add an episode column"):
        read_log(build_frame("step", [3, 2, 1, 0]).drop("episode"))
