from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import glie
from glie.offline.importance_sampling import compute_weighted_episodes
from glie.offline.off_policy_evaluation import ESTIMATOR_NAMES

BANDIT_LOG = pl.DataFrame(
    {"s": "s", "a": list("aab"), "r": [1, 1, 0], "done": True, "propensity": 0.5}
)
TARGET_POLICY = {"s": {"a": 0.8, "b": 0.2}}


def test_estimates_match_closed_form():
    result = glie.evaluate_log(BANDIT_LOG, TARGET_POLICY)
    values = [result[method].value for method in ESTIMATOR_NAMES[:4]]
    assert values == pytest.approx([3.2 / 3, 3.2 / 3.6, 3.2 / 3, 0.8])
    assert result["ordinary"].effective_size == pytest.approx(3.6**2 / (2 * 1.6**2 + 0.4**2))
    assert result.chances == "logged"
    assert not any(result[method].interval for method in ESTIMATOR_NAMES)


def test_missing_probabilities_are_estimated_and_reported():
    result = glie.evaluate_log(BANDIT_LOG.drop("propensity"), TARGET_POLICY)
    assert (result.chances, result["ordinary"].value) == ("estimated", pytest.approx(0.8))
    assert "estimated from action frequencies" in repr(result)


def test_zero_weights_leave_weighted_estimate_undefined():
    table = BANDIT_LOG.with_columns(s=pl.Series(list("sst")))
    result = glie.evaluate_log(table, {"s": "b", "t": "a"})
    assert (result["weighted"].value, result["ordinary"].value) == (None, 0)
    assert str(result["weighted"]).startswith("undefined")
    assert result.untried_share == 1


def test_unspecified_state_follows_behaviour_policy():
    result = glie.evaluate_log(BANDIT_LOG.with_columns(s=pl.Series(list("stt"))), {"s": "a"})
    assert result["model-based"].value == pytest.approx(2 / 3)
    assert any("no action in 1 state" in note and '"t"' in note for note in result.notes)


def test_log_without_episodes_gives_only_model_based_estimate(samples):
    result = glie.evaluate_log(samples / "log-sparse-ids.csv", {150101: 3, 150102: 2}, gamma=0.9)
    assert result["model-based"].value == pytest.approx(0.75 * -50 + 0.25 * -1)
    assert result["ordinary"].value is None


@pytest.mark.bounds
def test_weights_match_recursive_definitions():
    rng, gamma = np.random.default_rng(1), 0.8
    log = glie.sample_log(glie.make("FrozenLake-v1", max_steps=6), episodes=40)
    log = replace(log, reward=rng.normal(size=len(log)))
    policy, q = rng.dirichlet(np.ones(4), 16), rng.normal(size=(3, 16, 4))
    v, split_mask = (policy * q).sum(axis=2), log.sample_split_mask(0)
    result = compute_weighted_episodes(log, policy, log.chance, gamma, v, q, split_mask)
    assert log.truncated.any()
    for e in range(log.n_episodes):
        last = log.offsets[e + 1] - 1
        episode_return = per_decision = doubly_robust = (
            0 if log.terminated[last] else v[0, log.next_state[last]]
        )
        weight, fold = 1, 1 + split_mask[last]
        for i in range(last, log.offsets[e] - 1, -1):
            s, a, r = log.state[i], log.action[i], log.reward[i]
            ratio = policy[s, a] / 0.25
            weight, episode_return = weight * ratio, r + gamma * episode_return
            per_decision = ratio * (r + gamma * per_decision)
            doubly_robust = v[fold, s] + ratio * (r + gamma * doubly_robust - q[fold, s, a])
        actual = (
            result.weight[e],
            result.episode_return[e],
            result.per_decision[e],
            result.doubly_robust[e],
        )
        assert actual == pytest.approx((weight, episode_return, per_decision, doubly_robust))


def test_bandit_interval_matches_interval_of_mean():
    reward = np.random.default_rng(0).normal(3, 2, size=5000)
    result = glie.evaluate_log(pl.DataFrame({"s": 0, "a": 0, "r": reward, "done": True}), "random")
    half_width = (1.96 + 2 / np.sqrt(5000 / 3)) * reward.std() / np.sqrt(5000)  # the kurtosis is 3
    for method in ("model-based", "ordinary", "weighted"):
        assert result[method].interval == pytest.approx(
            (reward.mean() - half_width, reward.mean() + half_width), abs=0.01 * half_width
        )


def test_behaviour_interval_includes_action_sampling_error(build_table):
    table = build_table((500, "s", "a", 1, None), (500, "s", "b", 0, None))
    half_width = (1.96 + 2 / np.sqrt(1000)) * 0.5 / np.sqrt(1000)
    result = glie.evaluate_log(table, "random").behaviour
    assert result.interval == pytest.approx(
        (0.5 - half_width, 0.5 + half_width), abs=0.01 * half_width
    )


@pytest.mark.parametrize("logged", [True, False])
def test_intervals_cover_true_value_with_truncated_episodes(logged):
    world = glie.make("garnet", states=6, gamma=0.8, max_steps=5)
    target = 0.3 * glie.solve(world).chances + 0.7 / 4
    expected, behaviour = (glie.evaluate(world, p).start_value for p in (target, "random"))
    covered_count = dict.fromkeys(ESTIMATOR_NAMES, 0)
    for seed in range(40):
        log = glie.sample_log(world, episodes=2000, seed=seed)
        result = glie.evaluate_log(
            log if logged else replace(log, chance=None), target, world=world
        )
        for method in ESTIMATOR_NAMES:
            low, high = result[method].interval
            covered_count[method] += low < expected < high
        assert result["doubly-robust"].interval[0] > behaviour
    assert min(covered_count.values()) >= 35


def test_small_effective_sample_size_gives_only_model_based_interval(lake):
    solution, covered_count = glie.solve(lake), 0
    for seed in range(100):
        log = glie.sample_log(lake, 0.5 * solution.chances + 0.125, episodes=1000, seed=seed)
        result = glie.evaluate_log(log, solution)
        assert result["ordinary"].interval is None
        low, high = result["model-based"].interval
        covered_count += low < 0.542026 < high
    assert covered_count >= 90


def test_rare_rewards_give_no_interval(build_table):
    def compute_estimates(successes):
        table = build_table((successes, "s", "a", 1, None), (1000, "s", "a", 0, None))
        return glie.evaluate_log(table, "random").estimates.values()

    assert not any(estimate.interval for estimate in compute_estimates(5))
    assert all(estimate.interval for estimate in compute_estimates(20))


def test_in_sample_evaluation_adds_note(lake_log):
    assert "biased upward" in glie.evaluate_log(lake_log, glie.fit(lake_log)).notes[0]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1, 0], "pass world= too"),
        ([[0.5, 0.2]], "sum to 0.7"),
        ({"s": "c"}, 'unknown action "c"'),
        ({"elsewhere": "a"}, "gives no action"),
    ],
)
def test_invalid_policy_raises(policy, message):
    with pytest.raises(glie.GlieError, match=message):
        glie.evaluate_log(BANDIT_LOG, policy)
