"""Total reward, regret and the error of Q, against hand arithmetic and plain references."""

import csv
import json
from functools import cache
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glie
from glie.evaluation import optimal_totals
from glie.evaluation.optimal_totals import OptimalTotals
from glie.evaluation.optimum import compute_best_score

RULES = {"greedy": glie.QLearning(alpha=0.5, epsilon=0.1), "random": glie.QLearning(epsilon=1.0)}
RULE = RULES["greedy"]
METRIC_NAMES = ("total_reward", "empirical_regret", "regret", "q_error")
VERSION1_FILE = Path(__file__).parents[1] / "serialization" / "version1" / "watched.glie"


def make_random_mdp(seed, time_limit, termination_probability=0.3):
    """Return 4 states with 4 actions, each with 2 outcomes."""
    rng = np.random.default_rng(seed)
    state, action, _ = np.indices((4, 4, 2)).reshape(3, -1)
    return glie.MDP.from_outcomes(
        state,
        action,
        rng.integers(4, size=32),
        rng.dirichlet([1, 1], 16).ravel(),
        rng.normal(size=32),
        rng.random(32) < termination_probability,
        state_labels=range(4),
        action_labels=range(4),
        start=[0.4, 0.3, 0.2, 0.1],
        gamma=0.9,
        max_steps=time_limit,
    )


def make_detour_mdp(time_limit=None):
    """Return a world with episodes of 1 step and return 1, or of 3 steps and return 4."""

    def list_outcomes(state, action):
        if state == 0 and action > 0:
            yield 1.0, 0, 1.0, True
        else:
            yield 1.0, (state + 1) % 3, 4.0 * (state == 2), state == 2

    return glie.MDP.from_function(list_outcomes, 0, range(4), gamma=0.9, max_steps=time_limit)


def compute_reference_totals(mdp, step_count, restarts=True):
    """Return the optimal totals of 0 to `step_count` steps, by recursion over (state, age)."""
    offsets, next_state, probability, reward, terminated = mdp.outcomes

    @cache
    def compute_start_value(steps):
        return sum(p * compute_value(state, 0, steps) for state, p in enumerate(mdp.start) if p)

    def compute_future(o, age, steps):
        if terminated[o] or age == mdp.time_limit:
            return compute_start_value(steps) if restarts else 0
        return compute_value(next_state[o], age, steps)

    @cache
    def compute_value(state, age, steps):
        return steps and max(
            sum(
                probability[o] * (reward[o] + compute_future(o, age + 1, steps - 1))
                for o in range(offsets[pair], offsets[pair + 1])
            )
            for pair in state * mdp.n_actions + np.flatnonzero(mdp.legal[state])
        )

    return np.array([compute_start_value(steps) for steps in range(step_count + 1)])


def test_optimal_totals_match_hand_calculation():
    totals = OptimalTotals(make_detour_mdp())
    assert totals.compute_step_totals(np.arange(8)).tolist() == [0, 1, 2, 4, 5, 6, 8, 9]
    assert totals.compute_episode_totals(np.array([0, 5])).tolist() == [0, 20]
    assert totals.reward_rate == pytest.approx(4 / 3)
    assert totals.compute_step_totals(np.array([3 * 10**9])) == pytest.approx(4e9, abs=1)
    truncated = OptimalTotals(make_detour_mdp(time_limit=2))
    assert truncated.compute_step_totals(np.array([7, 10**9])).tolist() == [7, 10**9]


@pytest.mark.parametrize("termination_probability", [0, 0.1, 0.5])
@pytest.mark.parametrize("time_limit", [1, 3, 7, 200])
def test_optimal_totals_match_recursion(time_limit, termination_probability):
    for seed in range(3):
        mdp = make_random_mdp(seed, time_limit, termination_probability)
        totals = OptimalTotals(mdp)
        actual = [totals.compute_step_totals(np.array([steps]))[0] for steps in range(21)]
        assert_allclose(actual, compute_reference_totals(mdp, 20), atol=1e-9)
        assert_allclose(totals.compute_episode_totals(np.array(3)), 3 * compute_best_score(mdp))


@pytest.mark.parametrize("time_limit", [2, 5, 40])
def test_long_run_rate_continues_the_exact_totals(time_limit, monkeypatch):
    steps = np.array([3000, 6000])
    for seed in range(6):
        mdp = make_random_mdp(seed, time_limit)
        exact = OptimalTotals(mdp).compute_step_totals(steps)
        with monkeypatch.context() as patch:
            patch.setattr(optimal_totals, "MAX_EXACT_BACKUPS", 32 * time_limit * 20)
            totals = OptimalTotals(mdp)
            assert totals.exact_step_limit == max(20, time_limit)
            assert totals.reward_rate == pytest.approx((exact[1] - exact[0]) / 3000, abs=1e-4)
            assert_allclose(totals.compute_step_totals(steps), exact, atol=1)


@pytest.mark.parametrize("clock", ["steps", "episodes"])
def test_curves_and_grade_match_a_recorded_log(clock, tmp_path):
    mdp, path = make_random_mdp(1, time_limit=4), tmp_path / "log.csv"
    run = glie.train(mdp, RULE, track=6, record=path, **{clock: 62})
    with path.open() as file:
        rows = list(csv.DictReader(file))
    solution, curves = glie.solve(mdp), run.exact_curves
    q, expected, episode_count, total_reward, regret = np.zeros((4, 4)), {}, 0, 0.0, 0.0
    step_totals = compute_reference_totals(mdp, 62)
    best_return = compute_reference_totals(mdp, 4, restarts=False)[-1]
    for step_count, row in enumerate(rows, 1):
        state, action, next_state = (int(row[key]) for key in ("state", "action", "next_state"))
        terminated, truncated = (row[key] in ("true", "1") for key in ("terminated", "truncated"))
        target = float(row["reward"]) + (0 if terminated else 0.9 * q[next_state].max())
        q[state, action] += 0.5 * (target - q[state, action])
        total_reward += float(row["reward"])
        regret += solution.v[state] - solution.q[state, action]
        episode_count += terminated or truncated
        count = step_count if clock == "steps" else episode_count
        optimum = step_totals[count] if clock == "steps" else count * best_return
        q_error = np.sqrt(np.mean((q - solution.q) ** 2))
        expected.setdefault(count, (total_reward, optimum - total_reward, regret, q_error))
    grade = run.grade()
    for column, name in enumerate(METRIC_NAMES):
        reference = [expected[count][column] for count in curves.at]
        assert_allclose(getattr(curves, name)[0], reference, atol=1e-7, err_msg=name)
        assert_array_equal(getattr(grade, name), getattr(curves, name)[:, -1])
    assert_allclose(run.total_reward, [total_reward])


def test_total_reward_includes_the_episode_in_progress():
    run = glie.train(glie.grid("S#G", step_reward=-2, max_steps=10, gamma=0.9), RULE, steps=25)
    assert (run.episodes.tolist(), run.total_reward.tolist()) == ([2], [-50])
    assert run.grade().empirical_regret == pytest.approx([0], abs=1e-9)


def test_q_error_excludes_unreachable_states():
    world = glie.grid("S#.G", step_reward=-1, gamma=0.5)
    run = glie.train(world, glie.QLearning(alpha=1.0), steps=1)
    # q* is −2 for each action of the start. One has moved from 0 to −1.
    assert run.grade().q_error == pytest.approx([np.sqrt((1 + 3 * 4) / 4)])


def test_world_without_a_model_has_only_total_reward(tmp_path):
    class ConstantRewardEnv(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(4)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, 2.0, False, False, {}

    world = glie.make(ConstantRewardEnv(), max_steps=10)
    run = glie.train(world, RULE, steps=25)
    grade = run.grade(episodes=2)
    assert (grade.regret, grade.empirical_regret, grade.q_error) == (None, None, None)
    run.save(tmp_path / "run.glie")
    assert glie.load(tmp_path / "run.glie").total_reward.tolist() == [50]
    for name in METRIC_NAMES[1:]:
        with pytest.raises(glie.GlieError, match=f"{name} .* has no model"):
            glie.compare(world, RULES, metric=name)


@pytest.mark.parametrize("metric", METRIC_NAMES)
def test_compare_and_sweep_rank_by_the_metric(metric):
    options = {"episodes": 30, "seeds": 6, "metric": metric}
    result = glie.compare("four-by-three", RULES, **options)
    means = {name: getattr(grade, metric).mean() for name, grade in result.grades.items()}
    assert result.best.name == (max if metric == "total_reward" else min)(means, key=means.get)
    assert json.loads(json.dumps(result.to_dict()))["metric"] == metric
    swept = glie.sweep("four-by-three", RULE, {"epsilon": [0.1, 1.0]}, **options)
    assert_array_equal(swept.results[0].scores[metric], getattr(result.grades["greedy"], metric))
    assert "optimal value" not in repr(swept)


def test_only_undiscounted_metrics_rank_discount_factors_together():
    def count_winners(metric):
        options = {"gamma": [0.5, 0.9], "episodes": 5, "seeds": 2, "metric": metric}
        return len(glie.sweep("four-by-three", RULE, **options).winners)

    assert list(map(count_winners, METRIC_NAMES)) == [1, 1, 2, 2]


def test_empirical_regret_is_refused_where_it_is_unknown(monkeypatch):
    with pytest.raises(glie.GlieError, match="exploring starts"):
        glie.compare("cliff", [RULE, "monte-carlo-es"], metric="empirical_regret")
    monkeypatch.setattr(optimal_totals, "MAX_BACKUPS", 64)
    with pytest.raises(glie.GlieError, match="Lower max_steps"):
        glie.compare(make_random_mdp(0, 50), RULES, episodes=2, metric="empirical_regret")


def test_version1_tracked_run_has_the_new_curves_after_resuming(tmp_path):
    loaded = glie.load(VERSION1_FILE)
    loaded.resume(steps=333).save(tmp_path / "run.glie")
    curves = glie.load(tmp_path / "run.glie").exact_curves
    expected = glie.train(loaded.world, loaded.rule, seeds=loaded.seeds, steps=666, track=6)
    assert_allclose(curves.regret, expected.exact_curves.regret)
    for name in ("total_reward", "empirical_regret", "q_error"):
        assert np.isnan(getattr(curves, name)[:, :3]).all()
        assert_allclose(getattr(curves, name)[:, 3:], getattr(expected.exact_curves, name)[:, 3:])


def test_plots_and_reports_show_the_metrics(tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    options = {"episodes": 20, "seeds": 3, "track": 4, "metric": "empirical_regret"}
    result = glie.compare("four-by-three", RULES, **options)
    run = result.runs["greedy"]
    for name in METRIC_NAMES:
        (line,) = glie.plot.curves(run, what=name).lines
        assert_allclose(line.get_ydata(), getattr(run.exact_curves, name).mean(axis=0))
        ax = glie.plot.seeds(run, metric=name)
        points = ax.collections[0].get_offsets()[:, 0]
        assert_allclose(points, np.sort(getattr(run.grade(), name)))
        assert not any(line.get_label().startswith("optimum") for line in ax.lines)
    pyplot.close("all")
    result.report(tmp_path / "report.html")
    assert "optimal total reward minus" in (tmp_path / "report.html").read_text(encoding="utf-8")
