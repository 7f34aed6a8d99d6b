"""`glie.sweep`, sweep files and `glie sweep`, checked against separate runs."""

import json
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import glie
from glie.cli.main import main
from glie.experiments import plan
from glie.training.runners.compiled import build_training_loop

GRID = {"alpha": [0.1, 0.5, "1/n"], "epsilon": [0.1, 0.3]}
SMALL_BUDGET = {"episodes": 150, "seeds": 8}


def test_rows_equal_those_of_separate_runs(monkeypatch):
    monkeypatch.setattr(plan, "MAX_BLOCK_BYTES", 80_000)  # three seeds
    options = {"slip": [0, 0.1], "max_steps": 500}
    table = glie.sweep(
        "cliff", ["sarsa", "q-learning"], GRID, options=options, **SMALL_BUDGET
    ).table()
    assert table.height == (2 * 6 * 2 + 2) * 8
    for (rule, alpha, epsilon, slip), rows in table.group_by("rule", *GRID, "world.slip"):
        world = glie.make("cliff", slip=slip, max_steps=500)
        rule = f"{rule}:alpha={alpha},epsilon={epsilon}"
        run = glie.train(world, rule, episodes=150, seeds=rows["seed"].to_numpy())
        assert rows["steps"].to_list() == run.steps.tolist()
        assert rows["greedy_value"].to_list() == pytest.approx(run.grade().greedy_value)
    assert table["world.slip"].unique().sort().to_list() == [0, 0.1]


def test_results_do_not_depend_on_threads_and_settings_do_not_recompile():
    glie.train("cliff", "sarsa", steps=1)
    compiled_loop_count = build_training_loop.cache_info().currsize
    single_threaded, multithreaded = (
        glie.sweep("cliff", "sarsa", GRID, **SMALL_BUDGET, workers=n) for n in (1, 3)
    )
    assert single_threaded.table().equals(multithreaded.table())
    assert build_training_loop.cache_info().currsize == compiled_loop_count


def test_fresh_seeds_remove_selection_bias():
    # These settings hardly differ, so noise alone selects the winner.
    world = glie.make("FrozenLake-v1")
    grid = {"epsilon": np.linspace(0.5, 0.51, 20), "alpha": 0.5}
    winners = [
        glie.sweep(world, "q-learning", grid, steps=3000, seeds=3, seed=10 * i).best
        for i in range(25)
    ]
    reference = glie.train(world, "q-learning:alpha=0.5,epsilon=0.505", steps=3000, seeds=2000)
    values = reference.grade().greedy_value
    standard_error = values.std() / np.sqrt(3 * 25)
    assert (
        np.mean([best.selection_result.mean.value for best in winners])
        > values.mean() + 3 * standard_error
    )
    assert (
        abs(np.mean([best.fresh.mean.value for best in winners]) - values.mean())
        < 3 * standard_error
    )
    assert winners[1].fresh.seeds.tolist() == [13, 14, 15]


def test_ranking_penalizes_trapped_seeds_and_breaks_ties_by_online_return():
    grid = {"alpha": [0.05, 0.9], "epsilon": [0.3, 0.1]}
    result = glie.sweep("cliff", "q-learning", grid, episodes=300)
    assert result.best.values == {"alpha": 0.9, "epsilon": 0.1}
    assert result.is_lead_within_noise(result.best)
    summary = result.summary()
    assert summary["failed"].is_sorted()
    assert summary["failed"].max() > 0


def test_each_world_and_discount_has_its_own_winner():
    result = glie.sweep("cliff", "sarsa", {"world.slip": [0, 0.1]}, gamma=[0.9, 1], **SMALL_BUDGET)
    optimal_values = [
        glie.solve(glie.make("cliff", slip=slip), gamma=gamma).start_value
        for slip in (0, 0.1)
        for gamma in (0.9, 1)
    ]
    assert [winner.optimal_value for winner in result.winners] == pytest.approx(
        optimal_values, abs=1e-5
    )
    with pytest.raises(glie.GlieError, match="winner of its own"):
        _ = result.best
    undiscounted = glie.sweep(
        "cliff", "sarsa", gamma=[0.1, 1], metric="online_return", **SMALL_BUDGET
    )
    assert undiscounted.best.values == {"gamma": 1}


def test_each_rule_takes_the_axes_that_it_does_not_fix():
    rules = ["sarsa:alpha=0.3", "q-learning"]
    result = glie.sweep("cliff", rules, {"alpha": [0.1, 0.5, 0.5]}, **SMALL_BUDGET)
    assert [setting.rule.alpha for setting in result.results] == [0.3, 0.1, 0.5]
    assert result.axes == {"rule": ["sarsa", "q-learning"], "alpha": [0.1, 0.5]}
    result = glie.sweep(
        "cliff", ["sarsa:alpha=0.3", "sarsa"], {"alpha": [0.1, 0.5]}, **SMALL_BUDGET
    )
    assert result.axes["rule"] == ["sarsa:alpha=0.3", "sarsa"]


def test_memory_does_not_grow_with_the_setting_count():
    def measure_peak_memory(n):
        tracemalloc.start()
        glie.sweep(
            "cliff", "sarsa", {"alpha": np.linspace(0.1, 1, n)}, steps=9, seeds=200, workers=1
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(1)
    assert measure_peak_memory(40) < 1.5 * measure_peak_memory(4)


@pytest.mark.parametrize(
    ("rules", "grid", "arguments", "message"),
    [
        ("sarsa", {"alhpa": [0.1]}, {}, 'Did you mean "alpha"'),
        ("sarsa", {"slip": [0.1]}, {}, r"world\.slip"),
        ("sarsa", {"alpha": []}, {}, "no values"),
        ("sarsa", {"alpha": [0.1, 2]}, {}, "alpha"),
        ("sarsa:alpha=0.1", {"alpha": [0.2]}, {}, "leaves no alpha"),
        ("sarsa", {"alpha": "geomspace(0,1,3)"}, {}, "above 0"),
        ("sarsa", {"alpha": range(10**12)}, {}, "the limit is 100,000"),
        ("sarsa", dict.fromkeys(["alpha", "epsilon"], "linspace(0.1,1,999)"), {}, "the limit"),
        ("sarsa", {}, {"options": {"slip": [0, 7]}}, "slip"),
        ("sarsa", {"gamma": [1]}, {"gamma": 1}, "twice"),
        ("sarsa", {}, {"scheduler": 8786}, "must be an address"),
        ([], {}, {}, "no rule"),
    ],
)
def test_invalid_grids_are_rejected_before_training(rules, grid, arguments, message):
    with pytest.raises(glie.GlieError, match=message):
        glie.sweep("cliff", rules, grid, steps=10**12, **arguments)


SWEEP_FILE_TEXT = """
world = "maps/ledge.txt"
rules = ["sarsa", "q-learning"]
episodes = "50"
seeds = 6
[grid]
alpha = "linspace(0.1, 0.5, 2)"
world.slip = [0.0, 0.1]
"""


@pytest.fixture
def sweep_file(tmp_path, monkeypatch):
    (tmp_path / "study/maps").mkdir(parents=True)
    (tmp_path / "study/maps/ledge.txt").write_text("....\nSXXG\n")
    (tmp_path / "study/sweep.toml").write_text(SWEEP_FILE_TEXT)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "study/sweep.toml"


def run_command(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main(command.split())
    return capsys.readouterr().out


def test_sweep_file_and_flags_are_equivalent(sweep_file, capsys):
    flags = "--rule sarsa --rule q-learning --alpha 0.1,0.5 --set slip=0.0,0.1 --episodes 50"
    cli_output = run_command(
        capsys, f"sweep study/maps/ledge.txt {flags} --seeds 6 --json --save a.csv"
    )
    result = glie.sweep(sweep_file)
    assert json.loads(cli_output) == result.to_dict()
    assert pl.read_csv("a.csv").equals(result.table())
    assert "Settings for world.slip=0.1" in run_command(capsys, "sweep study/sweep.toml")
    assert sorted(path.name for path in sweep_file.parent.parent.iterdir()) == ["a.csv", "study"]


def test_arguments_override_the_sweep_file(sweep_file):
    result = glie.sweep(sweep_file, "sarsa", {"alpha": [0.2, 0.3]}, options={"slip": 0.2}, steps=10)
    assert (result.axes, result.budget) == ({"alpha": [0.2, 0.3]}, {"steps": 10})
    assert glie.sweep("cliff", file=sweep_file).world_name == "cliff"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episodes", "epsiodes", 'Did you mean "episodes"'),
        ("seeds = 6", "alpha = 0.1", r"under \[grid\]"),
        ("seeds = 6", "seeds = [[1], 2]", "seeds cannot be"),
        ("[grid]", "[grid]\nseed = 1", "Move it above"),
        ("= 6", "= 6,5", "not valid TOML"),
        ("maps/ledge.txt", "trap.py:world", "never allowed to run code"),
        ("maps/ledge.txt", "trap:World-v0", "never allowed to run code"),
        ('"sarsa"', '"study/trap.py:Rule:alpha=1"', "never allowed to run code"),
        ('"sarsa"', "7", "a rule cannot be"),
    ],
)
def test_invalid_sweep_files_are_rejected(sweep_file, old, new, message):
    sweep_file.with_name("trap.py").write_text("raise SystemExit")
    sweep_file.write_text(SWEEP_FILE_TEXT.replace(old, new))
    with pytest.raises(glie.GlieError, match=message):
        glie.sweep(sweep_file)


def test_optuna_example_finds_near_optimal_settings(capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/search.py"))
    assert example["study"].best_value > 0.9 * glie.solve(example["world"]).start_value
    assert "tuned" in capsys.readouterr().out
