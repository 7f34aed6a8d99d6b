"""Games through saving, sweeps, reports and the command line."""

import json
import pickle

import numpy as np
import pytest
from typer.testing import CliRunner
from untrained import make_untrained_run

import glie
from glie.cli.main import app
from glie.display.html.games import build_game_report
from glie.experiments.task_serialization import deserialize_payload, serialize_payload
from glie.serialization.archive import open_archive, write_archive

GAME = "prisoners-dilemma"


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def have_equal_state(first, second):
    names = ("q", "visits", "steps", "state", "converged", "policy")
    return all(
        np.array_equal(getattr(first, name), getattr(second, name), equal_nan=True)
        for name in names
    )


def noisy_tit_for_tat(history):
    return {history[-1][0]: 0.9} | {"defect": 1.0 if history[-1][0] == "defect" else 0.1}


@pytest.mark.parametrize("players", ["q-learning", ["q-learning", noisy_tit_for_tat]])
def test_saved_run_resumes_bit_for_bit(tmp_path, players):
    glie.train(GAME, players, steps=3001, seeds=5).save(tmp_path / "a.glie")
    uninterrupted = glie.train(GAME, players, steps=9000, seeds=5)
    resumed = glie.load(tmp_path / "a.glie").resume(steps=5999)
    assert have_equal_state(resumed, uninterrupted)
    assert resumed.grade().to_dict() == uninterrupted.grade().to_dict()
    assert np.array_equal(resumed.curves.returns, uninterrupted.curves.returns)


def test_stable_policy_stop_survives_pause_and_occurs_once():
    uninterrupted = glie.train(GAME, seeds=6, stop_stable=2000)
    partial = make_untrained_run(uninterrupted.world, uninterrupted.rule, seeds=6)
    partial.trainer.runner.set_stable_periods(2000)
    partial.trainer.run(steps=1500)
    assert have_equal_state(pickle.loads(pickle.dumps(partial)).resume(workers=2), uninterrupted)
    assert np.array_equal(uninterrupted.resume(steps=5000).steps, uninterrupted.steps + 5000)


def test_checkpoint_resumes_only_with_same_arguments(tmp_path):
    options = {"steps": 2000, "save": tmp_path / "a.glie"}
    first = glie.train(GAME, "q-learning vs grim-trigger", **options)
    assert have_equal_state(glie.train(GAME, "q-learning vs grim-trigger", **options), first)
    for game, players, extra_options in [
        (GAME, "q-learning vs tit-for-tat", {}),
        (GAME, "q-learning:alpha=0.5 vs grim-trigger", {}),
        (glie.make(GAME, reward=4), "q-learning vs grim-trigger", {}),
        (GAME, "q-learning vs grim-trigger", {"stop_stable": 7}),
    ]:
        with pytest.raises(glie.GlieError, match="does not hold this run"):
            glie.train(game, players, **options, **extra_options)


@pytest.mark.parametrize("name", ["walk.state", "walk.periods", "learner1.pending"])
def test_out_of_range_index_in_file_raises(tmp_path, name):
    glie.train(GAME, steps=100, save=tmp_path / "a.glie")
    with open_archive(tmp_path / "a.glie") as archive:
        header, arrays = (
            archive.header,
            {key: archive.read_array(key) for key in archive.list_arrays()},
        )
    write_archive(tmp_path / "b.glie", "run", header, arrays | {name: arrays[name] + 99})
    with pytest.raises(glie.GlieError, match=r"out of range|does not agree"):
        glie.load(tmp_path / "b.glie")


def test_custom_rule_loads_without_code_and_resumes_with_it(tmp_path):
    class CustomRule(glie.QLearning):
        pass

    players = [CustomRule(), "tit-for-tat"]
    run = glie.train(GAME, players, steps=500, save=tmp_path / "a.glie")
    loaded = glie.load(tmp_path / "a.glie")
    assert loaded.grade().to_dict()["seeds"] == run.grade().to_dict()["seeds"]
    with pytest.raises(glie.GlieError, match="holds no code"):
        loaded.resume(steps=500)
    resumed = glie.load(tmp_path / "a.glie", rule=players).resume(steps=500)
    assert have_equal_state(resumed, run.resume(steps=500))


def test_sweep_ranks_by_profit_gain_and_keeps_game_defaults():
    result = glie.sweep(
        GAME, "q-learning vs tit-for-tat", {"alpha": 0.1}, gamma=[0.1, 0.95], seeds=4
    )
    assert result.metric.name == "profit_gain"
    # Against tit-for-tat it pays to cooperate only if the future counts.
    assert result.means == [0, 1]
    swept = glie.sweep(GAME, grid={"alpha": [0.1, 0.3]}, options={"reward": [2, 4]}, seeds=4)
    direct = glie.train(glie.make(GAME, reward=4), glie.QLearning(alpha=0.3), seeds=4)
    assert np.array_equal(swept.results[3].scores["steps"], direct.steps)
    assert swept.results[3].rule == direct.rule
    assert "profit_gain" in swept.table().columns


def test_compare_ranks_player_combinations():
    result = glie.compare(
        GAME, ["q-learning vs always:defect", "q-learning vs tit-for-tat"], seeds=4
    )
    assert (result.best.name, result.best.mean.value) == ("q-learning vs tit-for-tat", 1)
    assert "profit gain" in repr(result)


def test_games_and_strategies_survive_task_serialization():
    run = glie.train(GAME, ["q-learning", noisy_tit_for_tat], steps=500)
    game, players = deserialize_payload(serialize_payload((run.world, run.rule), "it"))
    assert have_equal_state(glie.train(game, players, steps=500), run)


def test_cli_trains_shows_resumes_and_exports(tmp_path):
    file, page = tmp_path / "a.glie", tmp_path / "a.html"
    assert {GAME, "pricing", "cournot"} <= set(run_command("worlds").split())
    arguments = (
        "train",
        GAME,
        "--rule",
        "q-learning vs tit-for-tat",
        "--alpha",
        0.2,
        "--steps",
        4000,
    )
    result = json.loads(
        run_command(*arguments, "--seeds", 2, "--save", file, "--report", page, "--json")
    )
    assert [(seed["profit_gain"], seed["steps"]) for seed in result["seeds"]] == [(1, 4000)] * 2
    assert (result["settings"]["alpha_0"], result["settings"]["ties_0"]) == (0.2, "first")
    assert "player 0, who deviates" in page.read_text(encoding="utf-8")
    assert "(cooperate, cooperate)" in run_command("show", file)
    longer = json.loads(run_command("resume", file, "--steps", 10, "--json"))
    assert longer["seeds"][0]["steps"] == 4010
    policy = json.loads(run_command("export", file, "--json"))["policy"]
    assert policy["player 1 after defect, cooperate"] == {"defect": 1}


def test_report_script_reproduces_run():
    run = glie.train(GAME, "q-learning vs tit-for-tat", seeds=2).retrain(alpha=0.3)
    assert run.rules[0].alpha == 0.3
    (_, (script,)), scope = build_game_report(run.grade()).sections[-1], {}
    exec("\n".join(script["lines"]), scope)
    assert have_equal_state(scope["result"], run)


def test_warm_start_uses_each_players_own_table():
    earlier = glie.train("prisoners-dilemma", steps=500)
    assert not np.array_equal(earlier.q[0, 0], earlier.q[0, 1])
    later = glie.train("prisoners-dilemma", steps=1, initial_q=earlier)
    untouched = later.visits == 0
    assert np.array_equal(later.q[untouched], earlier.q[untouched])


def test_sample_log_rejects_games():
    with pytest.raises(glie.GlieError, match="is a game"):
        glie.sample_log("prisoners-dilemma", steps=10)
