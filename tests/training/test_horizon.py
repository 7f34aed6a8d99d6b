"""`horizon=` trains on the time-indexed world, and grades against the finite-horizon optimum."""

import numpy as np
import pytest

import glie
from glie.experiments.digest import compute_world_digest


def make_counter(reward=1.0, **options):
    """Action 1 earns `reward` and increments a counter. Nothing terminates."""

    def step(state, action, rng):
        return min(state + action, 2), reward * action, False

    return glie.Simulator(lambda rng: 0, step, actions=[0, 1], gamma=1, compile=False, **options)


@pytest.mark.parametrize(
    ("name", "gamma", "horizon"),
    [("riverswim", 1, 20), ("FrozenLake-v1", 0.9, 120), ("gambler", 1, 3), ("cliff", 1, 1)],
)
def test_optimum_equals_backward_induction(name, gamma, horizon):
    world = glie.make(name, horizon=horizon)
    expected = glie.solve(name, gamma=gamma, horizon=horizon)
    solution = glie.solve(world, gamma=gamma)
    assert solution.start_value == pytest.approx(expected.start_value, abs=1e-12)
    # Policy iteration uses every step of the time-indexed model, and not only the first.
    reference = glie.solve(world, gamma=gamma, method="policy-iteration")
    assert solution.v == pytest.approx(reference.v, abs=1e-6)
    assert glie.evaluate(world, solution, gamma=gamma).v == pytest.approx(reference.v, abs=1e-6)
    assert world.time_limit == horizon


def test_episodic_riverswim_trains_grades_and_resumes(tmp_path):
    settings = {"gamma": 1, "horizon": 12, "epsilon": 0.05, "initial_q": 12 * 10_000}
    run = glie.train("riverswim", "q-learning", episodes=20_000, **settings)
    grade = run.grade()
    expected = glie.solve("riverswim", gamma=1, horizon=12).start_value
    assert grade.optimal_value == pytest.approx(expected)
    policy = run.policy[0].reshape(13, -1, 2)[:12]
    value = glie.evaluate("riverswim", policy, gamma=1, horizon=12).start_value
    assert grade.greedy_value[0] == pytest.approx(value)
    assert value > 0.9 * expected
    assert (run.steps[0], run.cut_episodes[0]) == (12 * 20_000, 0)

    run.save(tmp_path / "run.glie")
    for world in None, "riverswim":
        loaded = glie.load(tmp_path / "run.glie", world=world)
        assert loaded.world.horizon == 12
        assert loaded.world.state_labels == run.world.state_labels
        assert (loaded.resume(steps=50).q == run.resume(steps=50).q).all()


def test_states_are_pairs_of_step_and_state():
    world = glie.make(glie.grid("S.G"), horizon=2)
    assert (world.n_states, world.states[4], world.state_labels[4]) == (9, (1, 1), "(1, 0,1)")


def test_compare_and_sweep_take_a_horizon():
    settings = {"gamma": 1, "steps": 100, "seeds": 2}
    rules = ["q-learning:epsilon=0.1", "q-learning:epsilon=0.2"]
    comparison = glie.compare("riverswim", rules, horizon=4, **settings)
    assert {run.episodes[0] for run in comparison.runs.values()} == {25}
    sweep = glie.sweep("riverswim", "q-learning", horizon=[2, 4], **settings)
    assert [winner.values["world.horizon"] for winner in sweep.winners] == [2, 4]


def test_simulator_terminates_at_the_horizon(tmp_path):
    run = glie.train(make_counter(states=3), "q-learning", horizon=4, alpha=1, steps=1001)
    assert (run.episodes[0], run.cut_episodes[0], run.q[0, 0].tolist()) == (250, 0, [3, 4])
    run.save(tmp_path / "run.glie")
    loaded = glie.load(tmp_path / "run.glie", world=make_counter(states=3))
    assert (loaded.resume(steps=30).visits == run.resume(steps=30).visits).all()
    digests = {
        compute_world_digest(glie.make(make_counter(r, states=3), horizon=4)) for r in (1, 2)
    }
    assert len(digests) == 2


def test_horizon_replaces_the_time_limit_of_an_environment(tmp_path):
    run = glie.train("MountainCar-v0", "q-learning", bins=2, horizon=210, episodes=1)
    assert (run.steps[0], run.cut_episodes[0]) == (210, 0)
    run.save(tmp_path / "run.glie")
    assert glie.load(tmp_path / "run.glie").resume(episodes=1).steps[0] == 420


def test_factory_with_its_own_horizon_receives_it(tmp_path):
    code = "import glie\ndef build(horizon):\n    return glie.grid('S' + '.' * horizon + 'G')\n"
    (tmp_path / "problem.py").write_text(code)
    assert glie.make(f"{tmp_path / 'problem.py'}:build", horizon=3).n_states == 5


@pytest.mark.parametrize(
    ("world", "options", "message"),
    [
        ("cliff", {"horizon": 0}, "horizon must be"),
        ("cliff", {"horizon": 2.5}, "horizon must be"),
        ("cliff", {"horizon": 5, "max_steps": 3}, "Give only one"),
        ("cliff", {"horizon": 10**6}, "Use a shorter horizon, or raise the limit"),
        ("cliff", {"horizon": 10**9}, "time-indexed states"),
        ("prisoners-dilemma", {"horizon": 5}, "single-agent"),
        (make_counter(), {"horizon": 5}, "fixed set of states"),
        (glie.make("cliff", horizon=2), {"horizon": 5}, "already has a horizon"),
    ],
)
def test_invalid_horizon_is_rejected(world, options, message, monkeypatch):
    monkeypatch.setenv("GLIE_MEMORY_GB", "1")
    with pytest.raises(glie.GlieError, match=message):
        glie.train(world, "q-learning", **options)


def test_terminal_step_has_no_actions():
    assert np.flatnonzero(glie.make("riverswim", horizon=1).terminal).tolist() == [*range(6, 12)]
