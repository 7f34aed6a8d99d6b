import pickle
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import glie
from glie.offline.sufficient_statistics import WeightedTarget, compute_log_statistics


def fit_policy(table, **options):
    return glie.fit(table, **{"gamma": 0.9, **options}).to_dict()["policy"]


def test_episodes_without_next_states(samples):
    fit = glie.fit(samples / "log-episodes.csv", gamma=0.9)
    assert fit.to_dict()["values"] == pytest.approx({"A": 0.9, "B": 1, "C": 5})
    assert fit.verdict == "same"


@pytest.mark.parametrize("options", [{}, {"caution": 0}, {"rule": "q-learning:alpha=1"}])
def test_sparse_ids_and_successor_only_state(samples, options):
    result = glie.fit(samples / "log-sparse-ids.csv", gamma=0.9, **options).to_dict()
    assert result["values"] == pytest.approx({"150101": -0.9, "150102": -1, "302020": 0})
    assert result["policy"] == {"150101": "1", "150102": "2"}
    assert result["support"] == {"150101": 2, "150102": 1}
    assert result["successor_only"] == ["302020"]
    assert result["verdict"] == "unclear"


@pytest.mark.parametrize("options", [{}, {"caution": 0}, {"rule": "q-learning:alpha=1"}])
def test_untried_action_is_neither_recommended_nor_bootstrapped(build_table, options):
    table = build_table((1, "s", "b", -1, None), (1, "r", "a", 0, "s"), (1, "s", "b", -1, None))
    result = glie.fit(table, gamma=0.9, **options).to_dict()
    assert result["policy"] == {"s": "b", "r": "a"}
    assert result["values"] == pytest.approx({"s": -1, "r": -0.9, "end": 0})


@pytest.mark.parametrize("outlier", [1.5, 10, 1e6])
@pytest.mark.parametrize("rule", [None, "q-learning:alpha=1/n"])
def test_single_outlier_does_not_beat_well_sampled_action(build_table, outlier, rule):
    table = build_table((1, "s", "rare", outlier, None), (20, "s", "frequent", 1, None))
    fit = glie.fit(table, rule)
    assert (fit.to_dict()["policy"], fit.start_value) == ({"s": "frequent"}, 1)
    assert fit_policy(table, rule=rule, caution=0) == {"s": "rare"}


def test_high_variance_action_needs_more_samples(build_table):
    def build_noisy_table(n):
        noisy = (n, "s", "noisy", -3, None), (n, "s", "noisy", 6, None)
        return build_table((300, "s", "steady", 1, None), *noisy)

    assert fit_policy(build_noisy_table(5)) == {"s": "steady"}
    assert fit_policy(build_noisy_table(2000)) == {"s": "noisy"}


def test_later_uncertainty_penalizes_earlier_action(build_table):
    later = (3, "t", "a", -3, None), (3, "t", "a", 6, None)
    table = build_table((200, "s", "stop", 1, None), (200, "s", "go", 0, "t"), *later)
    assert fit_policy(table)["s"] == "stop"
    assert fit_policy(table, caution=0)["s"] == "go"


def test_pessimism_does_not_favour_zero_reward_termination(build_table):
    chain_rows = [
        (3, str(i), "on", 0, next_state)
        for i in range(9)
        for next_state in (str(i + 1), str(i), None)
    ]
    table = build_table(*chain_rows, (3, "9", "on", 1, None), (50, "0", "quit", 0, None))
    assert fit_policy(table)["0"] == "on"


@pytest.mark.parametrize("options", [{}, {"caution": 0}, {"rule": "q-learning", "passes": 50}])
def test_successor_only_state_is_penalized_unless_terminal(build_table, options):
    table = build_table((20, "s", "stay", -1, "s"), (20, "s", "leave", -2, "out"))
    assert fit_policy(table, **options) == {"s": "stay"}
    assert fit_policy(table, terminal="out", **options) == {"s": "leave"}


def test_complete_log_of_deterministic_mdp_gives_optimum():
    world = glie.make("gridworld")
    fit = glie.fit(glie.sample_log(world, steps=100_000), world=world)
    assert fit.v == pytest.approx(glie.solve(world).v)
    assert glie.evaluate(world, fit.policy_for(world)).start_value == pytest.approx(59.049)


def test_undiscounted_logs(build_table):
    table = build_table((5, "s", "wait", 0, "s"), (5, "s", "exit", 1, None))
    assert fit_policy(table, gamma=1) == {"s": "exit"}
    assert glie.fit(build_table((5, "s", "a", -1, "s")), gamma=1).to_dict()["values"] == {"s": None}
    with pytest.raises(glie.GlieError, match=r'"s" is unbounded'):
        glie.fit(build_table((5, "s", "a", 1, "s")), gamma=1)


@pytest.mark.bounds
def test_statistics_match_direct_computation():
    rng = np.random.default_rng(0)
    s, a, next_state = rng.integers(5, size=(3, 400))
    reward, terminated = rng.normal(1e6, size=400), rng.random(400) < 0.2
    log = glie.read_log(
        pl.DataFrame({"s": s, "a": a % 3, "r": reward, "sp": next_state, "done": terminated})
    )
    statistics, v, w = compute_log_statistics(log), rng.normal(size=5), rng.normal(size=(5, 3))
    mean, second, _ = statistics.compute_weighted_moments(
        WeightedTarget(w, v), WeightedTarget(np.ones((5, 3)), -v), 0.5
    )
    terms = defaultdict(list)
    for i in range(400):
        pair, bootstrap = (s[i], a[i] % 3), 0.5 * v[next_state[i]] * (not terminated[i])
        terms[pair].append(w[pair] * (reward[i] + bootstrap) - (reward[i] - bootstrap))
    for pair, samples in terms.items():
        assert statistics.pair_counts[pair] == len(samples)
        assert mean[pair] == pytest.approx(np.mean(samples))
        assert second[pair] == pytest.approx(len(samples) * np.var(samples))


def test_model_preserves_reward_noise(build_table):
    fit = glie.fit(build_table((3, "s", "a", 0, None), (1, "s", "a", 8, None)))
    assert glie.solve(fit.model).start_value == pytest.approx(2)
    sampled = Counter(glie.sample_log(fit.model, episodes=4000).reward.tolist())
    assert sampled.keys() == {0, 8}
    assert sampled[8] == pytest.approx(1000, abs=110)


def test_added_batch_matches_concatenated_log(build_table):
    first = build_table((4, "s", "a", 1, "t"), (3, "t", "b", 2, None))
    later = build_table((9, "u", "c", 3, "s"), (8, "t", "c", 7, None))
    added, combined = (
        glie.fit(first, gamma=0.5).add(later),
        glie.fit(pl.concat([first, later]), gamma=0.5),
    )
    assert added.to_dict()["values"] == pytest.approx(combined.to_dict()["values"])
    assert added.to_dict()["policy"] == {"s": "a", "t": "c", "u": "c"}


def test_repeated_batch_adds_note(lake_log):
    assert "repeats the first steps" in glie.fit([lake_log, lake_log]).notes[0]


def test_gain_interval_is_narrow_and_covers_true_gain(lake, lake_log):
    fit = glie.fit(lake_log)
    behaviour = 0.5 * glie.solve(lake).chances + 0.125
    expected = (
        glie.evaluate(lake, fit.policy).start_value - glie.evaluate(lake, behaviour).start_value
    )
    low, high = fit.gain.interval
    assert (fit.verdict, fit.coverage) == ("better", 1)
    assert expected - 0.15 < low < expected < high < expected + 0.15


def test_noise_is_not_reported_as_gain():
    """All ten actions are equal, but the best in sample appears to gain in sample."""
    gains, in_sample_values, covered_count = [], [], 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        s, a = rng.integers(10, size=(2, 2000))
        table = pl.DataFrame({"s": s, "a": a, "r": rng.normal(size=2000), "done": True})
        fit = glie.fit(table)
        gains.append(fit.gain.value)
        in_sample_values.append(fit.start_value)
        covered_count += fit.gain.interval[0] < 0 < fit.gain.interval[1]
    assert abs(np.mean(gains)) < 0.04 < 0.25 < np.mean(in_sample_values)
    assert covered_count >= 36


def test_log_with_zero_rewards_is_unclear(lake_log):
    fit = glie.fit(replace(lake_log, reward=np.zeros(len(lake_log))))
    assert (fit.verdict, fit.gain.interval) == ("unclear", None)


def test_split_keeps_episodes_whole_unless_very_long(lake_log):
    split_mask = lake_log.sample_split_mask(0)
    assert np.array_equal(split_mask, split_mask[lake_log.offsets[:-1]][lake_log.episode])
    assert lake_log.select_steps(split_mask).n_episodes == 1500
    continuing_log = glie.sample_log(glie.make("garnet", max_steps=10**6), steps=1000)
    assert continuing_log.sample_split_mask(0).sum() == 500


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"caution": -1}, "caution must be"),
        ({"gamma": 2}, "gamma must be"),
        ({"passes": 3}, "Set rule as well"),
        ({"rule": "td0"}, "evaluate-log"),
        ({"world": "gridworld"}, 'does not fit gridworld: unknown state "s"'),
    ],
)
def test_invalid_settings_raise(build_table, options, message):
    with pytest.raises(glie.GlieError, match=message):
        glie.fit(build_table((1, "s", "a", 1, None)), **options)


def test_fit_can_be_pickled(samples):
    fit = glie.fit(samples / "log-episodes.csv")
    assert pickle.loads(pickle.dumps(fit)).to_dict() == fit.to_dict()


def test_huge_rewards_raise(build_table):
    with pytest.raises(glie.GlieError, match="Scale the rewards down"):
        glie.fit(build_table((1, "s", "a", -1e200, None)))


def test_log_without_known_next_state_raises():
    with pytest.raises(glie.GlieError, match="no step with a known next state"):
        glie.fit(pl.DataFrame({"s": ["x"], "a": ["y"], "r": [1], "done": [False]}))


def test_absorbing_state_terminates_episodes_of_fitted_model():
    columns = {"state": list("aab"), "action": ["stay", "go", "go"], "next_state": list("abb")}
    fit = glie.fit(pl.DataFrame(columns | {"reward": [0, 1, 0]}), gamma=0.5)
    assert fit.model.outcomes.terminated.tolist() == [False, True, True]
    assert glie.solve(fit.model).v.tolist() == pytest.approx([1, 0])
