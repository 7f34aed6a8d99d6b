"""Exact curves and stopping criteria, checked against shorter runs and hand calculations."""

import pickle
import signal

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from untrained import make_untrained_run

import glie
from glie.evaluation.monitoring import add_monitors, get_monitors
from glie.training.trainer import Callback

RULE = glie.QLearning(alpha="1/n^0.6", epsilon=0.3)
MONITOR_ARGUMENTS = {"track": 7, "stop_gap": "2%", "stop_stable": 4000}


def train_q_learning(world="four-by-three", **options):
    return glie.train(world, RULE, **options)


def assert_runs_equal(run, reference):
    for name in ("q", "steps", "stopped"):
        assert_array_equal(getattr(run, name), getattr(reference, name))
    for actual_curve, expected_curve in zip(run.exact_curves, reference.exact_curves, strict=True):
        assert_array_equal(actual_curve, expected_curve)


@pytest.mark.parametrize("clock", ["steps", "episodes"])
def test_each_point_equals_the_grade_of_a_shorter_run(clock):
    run = train_q_learning(seeds=3, track=3, **{clock: 1000})
    curves = run.exact_curves
    assert (curves.clock, curves.at.tolist()) == (clock, [334, 667, 1000])
    for k, at in enumerate(curves.at):
        reference = train_q_learning(seeds=3, **{clock: at})
        grade = reference.grade()
        assert_array_equal(curves.greedy_value[:, k], grade.greedy_value)
        assert_array_equal(curves.behaviour_value[:, k], grade.behaviour_value)
    assert curves.optimal_value == grade.optimal_value
    assert_array_equal(run.q, reference.q)


def test_regret_matches_hand_calculation():
    def list_outcomes(state, action):
        yield 1.0, state, [0.0, 1.0, 3.0, 3.0][action], True

    run = train_q_learning(
        glie.MDP.from_function(list_outcomes, "s", range(4)), episodes=50, seeds=4, track=50
    )
    assert_allclose(run.exact_curves.regret, np.cumsum(3 - run.curves.returns, axis=1))


def test_mean_undiscounted_regret_equals_lost_return():
    run = train_q_learning(episodes=100, seeds=400, track=1, gamma=1)
    curves = run.exact_curves
    residuals = (curves.optimal_value - run.curves.returns).sum(axis=1) - curves.regret[:, 0]
    standard_error = residuals.std() / np.sqrt(len(residuals))
    assert abs(residuals.mean()) < 4 * standard_error < curves.regret.mean() / 10


def test_prediction_rule_tracks_rms_error():
    run = glie.train("gridworld", glie.TD0(alpha="1/n^0.6"), episodes=5000, seeds=2, track=50)
    curves = run.exact_curves
    assert_allclose(curves.rms_error[:, -1], run.grade().rms_error)
    assert (curves.rms_error[:, -1] < curves.rms_error[:, 0]).all()
    assert curves.optimal_value is None


def test_resuming_keeps_checkpoint_spacing_and_then_widens_it():
    first_half = train_q_learning(steps=1000, seeds=2, track=5)
    assert_runs_equal(
        first_half.resume(steps=1000), train_q_learning(steps=2000, seeds=2, track=10)
    )
    assert len(first_half.exact_curves.at) == 5
    assert 200 < len(first_half.resume(steps=10**6).exact_curves.at) < 700
    assert first_half.resume(episodes=100).exact_curves.at[:6].tolist() == [*range(200, 1201, 200)]


def test_checkpoint_count_is_limited_by_the_budget():
    assert train_q_learning(episodes=3, track=100).exact_curves.at.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("gap", "max_gap"), [(0, 1e-6), (0.05, 0.05), ("5 %", 0.05 * 0.745308)])
def test_seed_stops_at_first_check_within_the_gap(gap, max_gap):
    run = train_q_learning(episodes=10**5, seeds=4, stop_gap=gap)
    assert run.stopped.all()
    assert run.finished
    assert (run.grade().gap <= max_gap).all()
    suboptimal_seeds = tuple(run.seeds[~run.grade().optimal])
    findings = [(finding.kind, finding.seeds) for finding in run.diagnose()]
    assert findings == ([("small-gap", suboptimal_seeds)] if suboptimal_seeds else [])
    check_counts = [1]
    while check_counts[-1] < run.episodes[0]:
        check_counts.append(check_counts[-1] + max(check_counts[-1] // 20, 1))
    assert check_counts[-1] == run.episodes[0]
    assert all(train_q_learning(episodes=n).grade().gap[0] > max_gap for n in check_counts[:-1])


def test_stable_policy_is_unchanged_for_the_span():
    run = train_q_learning("gridworld", episodes=10**5, stop_stable=10)
    final_episode = int(run.episodes[0])
    is_unchanged = [
        np.array_equal(train_q_learning("gridworld", episodes=final_episode - k).policy, run.policy)
        for k in range(12)
    ]
    assert is_unchanged == [True] * 11 + [False]


def test_table_with_only_ties_is_not_stable():
    assert not train_q_learning(glie.grid("S#G"), steps=2000, stop_stable=100).stopped.any()


@pytest.mark.parametrize("criterion", [{"stop_gap": 0.01}, {"stop_stable": 2000}])
def test_stopping_does_not_depend_on_batch_or_tracking(criterion):
    run = train_q_learning(steps=10**6, seeds=6, track=300, workers=2, **criterion)
    assert len(set(run.steps)) > 1
    for seed in range(6):
        assert_array_equal(train_q_learning(steps=10**6, seed=seed, **criterion).q[0], run.q[seed])
    assert_array_equal(run.exact_curves.greedy_value[:, -1], run.grade().greedy_value)


def test_stopped_seed_spends_all_of_an_extended_budget():
    run = train_q_learning(steps=10**6, seeds=3, stop_gap=0.05, track=1000)
    resumed = run.resume(steps=20_000)
    assert_array_equal(resumed.steps, run.steps + 20_000)
    reference = train_q_learning(steps=20_000, seeds=3, track=20)
    assert_array_equal(resumed.exact_curves.regret[:, :20], reference.exact_curves.regret)


def test_interrupted_run_resumes_to_identical_results():
    calls = iter(range(10**6))

    def send_interrupt(run):
        if next(calls) == 9:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(glie.Interrupted) as interrupt_info:
        train_q_learning(
            steps=30_000, seeds=5, workers=1, progress=send_interrupt, **MONITOR_ARGUMENTS
        )
    assert not interrupt_info.value.partial.finished
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_runs_equal(
        interrupt_info.value.partial.resume(),
        train_q_learning(steps=30_000, seeds=5, **MONITOR_ARGUMENTS),
    )


def test_snapshots_at_pauses_resume_to_identical_results():
    run, copies = make_untrained_run(glie.make("four-by-three"), RULE, steps=5000, seeds=3), []

    class SnapshotCallback(Callback):
        pause_interval = 1e-4

        def on_pause(self):
            copies.append(pickle.dumps(run))

    add_monitors(run.trainer, **MONITOR_ARGUMENTS)
    run.trainer.run([SnapshotCallback(), *get_monitors(run.trainer)])
    assert len(copies) > 5
    for copy in copies[:: len(copies) // 5]:
        assert_runs_equal(pickle.loads(copy).resume(), run)


def test_only_stop_stable_works_without_a_model():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1", desc=["SFG"]), float)
    run = train_q_learning(env, steps=10**5, seeds=2, stop_stable=300)
    assert run.stopped.all()
    assert_array_equal(run.q[1], train_q_learning(env, steps=int(run.steps[1]), seed=1).q[0])
    for option in ("track", "stop_gap"):
        with pytest.raises(glie.GlieError, match=f"{option} needs exact values"):
            train_q_learning(env, steps=10, **{option: 1})


@pytest.mark.parametrize(
    "option",
    [{"track": 0}, {"track": 2.5}, {"track": True}, {"track": 10**9}, {"stop_stable": 0}]
    + [{"stop_gap": gap} for gap in (-1, "soon", "%", np.nan)],
)
def test_invalid_monitor_arguments_are_rejected_by_name(option):
    with pytest.raises(glie.GlieError, match=next(iter(option))):
        train_q_learning(steps=10, **option)


def test_missing_curves_and_policies_raise_clear_errors():
    with pytest.raises(glie.GlieError, match="track="):
        _ = train_q_learning(steps=10).exact_curves
    with pytest.raises(glie.GlieError, match="learns none"):
        glie.train("gridworld", "td0", steps=10, stop_stable=5)
