import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from glie import GlieError, grid
from glie.io.worlds.reader import read_world
from glie.io.worlds.world_file import format_world_toml
from glie.solvers.dispatch import solve

HEADER = "state,action,next_state,probability,reward\n"
TABLE = HEADER + "café,go,café,0.25,-1250.5\ncafé,go,007,0.75,2\n007,stay,007,1,3\n"
EXPECTED_OUTCOMES = [
    ("007", "stay", "007", 1.0, 3.0, False),
    ("café", "go", "007", 0.75, 2.0, False),
    ("café", "go", "café", 0.25, -1250.5, False),
]


def list_outcomes(world):
    pairs = np.repeat(np.arange(world.legal.size), np.diff(world.outcomes.offsets))
    states, actions = world.state_labels, world.action_labels
    return sorted(
        (states[pair // len(actions)], actions[pair % len(actions)], states[next_state], *rest)
        for pair, next_state, *rest in zip(pairs, *world.outcomes[1:], strict=True)
    )


@pytest.mark.parametrize("name", ["riverswim.csv", "riverswim-spreadsheet.csv"])
def test_riverswim_has_its_reference_value(samples, name):
    solution = solve(read_world(samples / name, start=0), gamma=0.95)
    assert solution.start_value == pytest.approx(6137.9315, abs=1e-4)


def test_maze_has_its_reference_value(samples):
    assert solve(read_world(samples / "maze.txt", gamma=0.9)).start_value == pytest.approx(0.9**7)


@pytest.mark.parametrize(
    ("name", "text", "modules"),
    [("w.txt", "SG", "polars pydantic"), ("w.toml", 'map = "SG"', "polars")],
)
def test_maps_do_not_import_unneeded_libraries(write_file, name, text, modules):
    code = (
        "import sys, glie.io.sweep_file; from glie.io.worlds.reader import read_world; "
        "read_world(sys.argv[1]); assert sys.modules.keys().isdisjoint(sys.argv[2:])"
    )
    subprocess.run(
        [sys.executable, "-c", code, write_file(text, name), *modules.split()], check=True
    )


TABLE_VARIANTS = {
    "plain": TABLE,
    "windows": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "classic mac": TABLE.replace("\n", "\r"),
    "utf-16 tabs": TABLE.replace(",", "\t").encode("utf-16"),
    "decimal commas": TABLE.replace(",", ";").replace("1250", "1'250").replace(".", ","),
    "title": "My model, by state\n\n" + TABLE,
    "empty rows": TABLE.replace("\n", "\n,,,,\n\n"),
    "spaces": TABLE.replace(",", " , "),
    "trailing separator": HEADER + TABLE.removeprefix(HEADER).replace("\n", ",\n"),
    "aliases": TABLE.replace(HEADER, "From,A,Next State,Prob,Reward (EUR)\n"),
    "craam": TABLE.replace(HEADER, "idstatefrom,idaction,idstateto,probability,reward\n"),
    "formatted numbers": TABLE.replace("0.25", "1/4")
    .replace("0.75", "75%")
    .replace("-1250.5", '"($1,250.5)"'),
    "full-width digits": TABLE.replace("0.25", "０．２５").replace("-1250.5", "1250.5-"),
    "decomposed accent": TABLE.replace("go,café", "go,cafe\u0301"),
    "cost": re.sub(r",(?=\d\n)", ",-", TABLE).replace("reward", "cost").replace("-1250", "1250"),
}


@pytest.mark.parametrize("name", ["table.CSV", "table.txt"])
@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_variants_give_the_same_outcomes(write_file, variant, name):
    assert list_outcomes(read_world(write_file(TABLE_VARIANTS[variant], name))) == EXPECTED_OUTCOMES


def test_other_formats_and_data_frames_give_the_same_outcomes(tmp_path):
    frame = pl.read_csv(TABLE.encode())
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_excel(tmp_path / "t.xlsx", position="B3")
    frame.write_ndjson(tmp_path / "t.jsonl")
    frame.write_json(tmp_path / "t.json")
    for source in [*tmp_path.iterdir(), frame, pd.DataFrame(frame.to_dict(as_series=False))]:
        assert list_outcomes(read_world(source)) == EXPECTED_OUTCOMES


def test_workbook_keeps_full_precision(tmp_path):
    frame = pl.DataFrame({"s": [0], "a": [0], "sp": [0], "r": [1.23456789012e-5]})
    frame.write_excel(tmp_path / "t.xlsx")
    assert list_outcomes(read_world(tmp_path / "t.xlsx")) == [
        ("0", "0", "0", 1, 1.23456789012e-5, 0)
    ]


@pytest.mark.parametrize("columns", ["state=Here, reward=Pay", {"state": "here", "r": "Pay"}])
def test_columns_assigns_unrecognised_headers(write_file, columns):
    path = write_file(TABLE.replace(HEADER, "Here,action,to,p,Pay\n"))
    assert list_outcomes(read_world(path, columns=columns)) == EXPECTED_OUTCOMES


def test_start_and_terminal_options(write_file):
    path = write_file("s,a,sp,r\nA,go,B,1\nB,go,end,2\n")
    world = read_world(path, start="A", terminal="end", gamma=0.5, max_steps=7)
    assert (solve(world).start_value, world.max_steps, world.origin) == (pytest.approx(2), 7, None)
    assert list(read_world(path, start={"A": 0.2, "B": 0.8}, terminal="end").start) == [0.2, 0.8, 0]
    assert list(read_world(path, start="A,B", terminal=["end"]).start) == [0.5, 0.5, 0]


def test_terminating_outcome_needs_no_next_state(write_file):
    world = read_world(write_file("s,a,sp,r,done\nA,go,B,1,\nB,go,,2,yes\n"), start="A")
    assert solve(world, gamma=1).start_value == pytest.approx(3)


def test_rounded_probabilities_are_rescaled(write_file):
    world = read_world(write_file(HEADER + "A,go,A,0.333,0\n" * 3))
    assert world.outcomes.probability.sum() == pytest.approx(1)
    assert any("rescaled" in note for note in world.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("0.75", "0.825"), r'"café", action "go".*1.075, not 1 \(rows 2 and 3\)'),
        (TABLE.replace("0.75", "NaN"), 'row 3, column "probability": "NaN" is not a finite'),
        (TABLE.replace("0.75", "1.2").replace("0.25", "-0.2"), "a probability is -0.2"),
        (TABLE.replace("007,stay,007", "7,stay,7"), 'row 3: the state "007" has no legal action'),
        (TABLE.replace("café,go,007", "CAFÉ,go,007"), "read as different labels"),
        (TABLE.replace("reward", "gain"), 'no reward column.*"gain"'),
        (TABLE.replace("probability", "weight"), "no probability column, but rows 2 and 3"),
        (TABLE.replace("probability", "s"), '"state" and "s" could both be the state'),
        (TABLE.replace("0.75", "0,75"), "row 3: there are 6 cells"),
        (TABLE.replace("007,stay", '"007,stay'), "row 4: a quoted cell does not end"),
        (TABLE + "Total,,,2,3\n", 'row 5, column "action": the action is missing'),
        ("s;a;sp;r\n0;0;0;1.250\n", "could be decimal or could group thousands"),
        (HEADER, "no rows of data"),
        ("", "is empty"),
    ],
)
def test_invalid_table_error_names_the_location(write_file, text, message):
    with pytest.raises(GlieError, match=message):
        read_world(write_file(text))


def test_file_above_the_memory_limit_is_refused(write_file, monkeypatch):
    monkeypatch.setenv("GLIE_MEMORY_GB", "0.001")
    with pytest.raises(GlieError, match="GLIE_MEMORY_GB"):
        read_world(write_file(TABLE * 5000))


def test_missing_file_error_suggests_the_nearest_name(samples):
    with pytest.raises(GlieError, match=r"Did you mean .*maze\.txt"):
        read_world(samples / "mace.txt")


def test_world_file_round_trips(write_file):
    map_text = 'S.~"\n.\\.G'
    options = {
        "legend": {"~": -2, '"': "wall", "\\": {"restart": True, "reward": None}},
        "slip": np.float64(0.2),
        "wind": np.array([0, 1, 0, 0]),
        "teleports": [((1, 0), (0, 2), 3)],
        "bump_reward": None,
        "moves": "king",
        "gamma": 0.5,
        "max_steps": 9,
    }
    world = read_world(write_file(format_world_toml(map_text, **options), "w.toml"))
    assert list_outcomes(world) == list_outcomes(grid(map_text, **options))
    assert (world.gamma, world.max_steps, world.name) == (0.5, 9, "w.toml")


def test_options_override_a_world_file(write_file):
    path = write_file('map = "S~G"\ngamma = 0.9\n[legend]\n"~" = -1\nG = 4', "w.toml")
    assert solve(read_world(path, gamma=0.5, legend={"G": 10})).start_value == pytest.approx(4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('# note\nmap = """\nS.\n.?\n"""', 'line 4, column 2: unknown symbol "\\?"'),
        ('map = "SG"\nslipp = 0.1', r'w\.toml: unknown key "slipp"\. Did you mean "slip"'),
        ('mapp = "SG"', 'unknown key "mapp". Did you mean "map"'),
        ("map = 5", r'w\.toml: map cannot be "5"\. Write map = '),
        ('map = "SG"\nlegend = "G"', 'legend cannot be "G"'),
        ('[legend]\nmap = "SG"', r"map is under \[legend\]"),
        ('map = "SG"\ntime_limit = 5', "max_steps"),
        ('map = "SG"\nslip = 2', r"w\.toml: slip must be"),
        ('map = "SG"\nslip = 0,2', "not valid TOML.*line 2"),
        ('map = "SG"\n[legend]\nG = 2\nslip = 0.1', r"slip is under \[legend\]"),
        ("slip = 0.1", "has no map"),
        ('map = ".G"', "no start"),
        pytest.param("wind = " + "[" * 5000, "nested too deeply", id="deep list"),
        pytest.param("a." * 100_000 + "b = 1", "nested too deeply", id="deep key"),
    ],
)
def test_invalid_world_file_error_names_the_location(write_file, text, message):
    with pytest.raises(GlieError, match=message):
        read_world(write_file(text, "w.toml"))


def test_sheet_with_a_huge_used_range_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["s", "a", "sp", "r"])
        sheet.write("XFD1048576", "x")
    with pytest.raises(GlieError, match="extends to the cell XFD1048576"):
        read_world(tmp_path / "t.xlsx")
