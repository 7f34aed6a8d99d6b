"""`glie.compare` and `glie compare`, checked against separate runs."""

import json

import numpy as np
import polars as pl
import pytest

import glie
from glie.cli.main import main

SARSA, Q_LEARNING = glie.Sarsa(alpha=0.5, epsilon=0.1), glie.QLearning(alpha=0.5, epsilon=0.1)


@pytest.fixture(scope="module")
def cliff_comparison():
    return glie.compare("cliff", [SARSA, Q_LEARNING], episodes=500, seeds=100)


def test_scores_equal_those_of_a_separate_run(cliff_comparison):
    run = glie.train("cliff", SARSA, episodes=500, seeds=100)
    grade, scores = run.grade(), cliff_comparison["sarsa"].scores
    assert np.array_equal(scores["greedy_value"], grade.greedy_value)
    assert scores["online_return"] == pytest.approx(run.curves.returns.mean(axis=1))
    assert np.array_equal(cliff_comparison.runs["sarsa"].q, run.q)
    assert cliff_comparison["sarsa"].shares["trapped"].value == grade.trapped.mean() > 0


def test_trapped_seeds_are_excluded_from_the_mean(cliff_comparison):
    values = cliff_comparison["sarsa"].scores["greedy_value"]
    assert cliff_comparison["sarsa"].failed == np.isneginf(values).sum() > 0
    assert cliff_comparison["sarsa"].mean.value == pytest.approx(values[values > -np.inf].mean())
    assert "left out" in repr(cliff_comparison)


def test_best_rule_on_the_cliff_depends_on_the_metric(cliff_comparison):
    assert (
        cliff_comparison.versus("sarsa", "q-learning").better
        == cliff_comparison.best.name
        == "q-learning"
    )
    assert cliff_comparison.best.mean.value == -13
    for metric in ("online_return", "behaviour"):
        (pair,) = glie.Comparison(cliff_comparison.grades, metric).differences
        assert (pair.better, pair.chance.low > 0.5) == ("sarsa", True)


def test_rule_does_not_differ_from_itself():
    (pair,) = glie.compare("cliff", {"a": SARSA, "b": SARSA}, episodes=300).differences
    assert pair.within_noise
    assert (pair.chance.value, pair.difference.value) == (0.5, 0)


def test_one_seed_is_never_significant():
    result = glie.compare("cliff", [SARSA, Q_LEARNING], episodes=500, seeds=1)
    assert result.differences[0].within_noise
    assert "at least 6 seeds" in repr(result)


def test_prediction_rules_rank_by_lowest_error():
    result = glie.compare("corner-grid", ["td0:alpha=0.9", "td0:alpha=0.05"], episodes=1000)
    assert (result.metric.name, result.best.name) == ("rms_error", "td0:alpha=0.05")
    (pair,) = result.differences
    assert pair.difference.high < 0 < 0.9 < pair.chance.value


@pytest.mark.parametrize(
    ("rules", "arguments", "message"),
    [
        (["sarsa"], {}, "from 2 to 30"),
        (["sarsa", "Sarsa"], {}, "both be called sarsa"),
        (["sarsa", "td0"], {}, "cannot be ranked together"),
        ([SARSA, Q_LEARNING], {"metric": "greedy_valeu"}, 'Did you mean "greedy_value"'),
        ([SARSA, Q_LEARNING], {"metric": "rms_error"}, "prediction rules"),
        ([SARSA, Q_LEARNING], {"seeds": [1, 1]}, "listed twice"),
        ([SARSA, Q_LEARNING], {"steps": 1, "episodes": 1}, "not both"),
    ],
)
def test_invalid_arguments_are_rejected(rules, arguments, message):
    with pytest.raises(glie.GlieError, match=message):
        glie.compare("cliff", rules, **arguments)


def test_saved_tables_escape_formulas_and_never_overwrite(cliff_comparison, tmp_path):
    result = glie.Comparison(
        {"=1+1": cliff_comparison.grades["sarsa"], "q": cliff_comparison.grades["q-learning"]}
    )
    result.save(tmp_path / "a.parquet")
    result.save(tmp_path / "a.csv")
    assert pl.read_parquet(tmp_path / "a.parquet").equals(result.table())
    csv_table = pl.read_csv(tmp_path / "a.csv")
    assert set(csv_table["rule"]) == {"'=1+1", "q"}
    assert csv_table.drop("rule").equals(result.table().drop("rule"))
    with pytest.raises(glie.GlieError, match="already exists"):
        result.save(tmp_path / "a.csv")


def test_cli_applies_shared_settings_to_rules_that_lack_them(cliff_comparison, capsys):
    command = "compare cliff --rule sarsa --rule q-learning:alpha=0.9 --alpha 0.5 --epsilon 0.1"
    arguments = [*command.split(), "--episodes", "500", "--seeds", "100"]
    with pytest.raises(SystemExit, match="0"):
        main([*arguments, "--json"])
    q_learning, sarsa = json.loads(capsys.readouterr().out)["rules"]
    assert q_learning["settings"]["alpha"] == 0.9
    assert sarsa == cliff_comparison["sarsa"].to_dict()
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    assert f"{sarsa['failed']} at -inf" in capsys.readouterr().out
