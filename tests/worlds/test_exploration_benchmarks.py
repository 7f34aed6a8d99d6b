import pickle
from itertools import product
from zipfile import ZipFile

import numpy as np
import pytest
from scipy.stats import kstest
from worlds.model_queries import get_outcomes

import glie
from glie import GlieError
from glie.solvers.dispatch import solve
from glie.worlds.registry import make_builtin_world


def compute_reward_moments(world, state, action):
    outcomes = get_outcomes(world, state, action)
    rewards, weights = np.array([reward for _, reward, _ in outcomes]), list(outcomes.values())
    mean = np.average(rewards, weights=weights)
    return mean, np.average((rewards - mean) ** 2, weights=weights)


@pytest.mark.parametrize(
    ("name", "options", "steps", "expected", "tolerance"),
    [
        ("riverswim", {"classic": True}, 5_000, 3.336e6, 500),
        ("six-arms", {}, 5_000, 29.4e6, 500),  # 6,000 per step, after 100 steps in the hub
        ("chain", {}, 1_000, 3_666, 0.5),
        ("double-loop", {}, 1_000, 400, 1e-9),
    ],
)
def test_optimal_total_reward(name, options, steps, expected, tolerance):
    world = make_builtin_world(name, **options)
    assert (world.max_steps, world.gamma) == (steps, 0.95)
    assert not world.outcomes.terminated.any()
    total_reward = solve(world, gamma=1, horizon=steps, tolerance=1e-3).start_value
    assert total_reward == pytest.approx(expected, abs=tolerance)


def test_classic_riverswim_keeps_the_dynamics():
    default = make_builtin_world("riverswim")
    classic = make_builtin_world("riverswim", classic=True)
    assert all(map(np.array_equal, default.outcomes, classic.outcomes))
    assert (default.start.tolist(), default.max_steps) == ([1, 0, 0, 0, 0, 0], 1_000)
    assert classic.start.tolist() == [0, 0.5, 0.5, 0, 0, 0]


def test_six_arms_transitions():
    world = make_builtin_world("six-arms")
    entry_probabilities = [1, 0.15, 0.10, 0.05, 0.03, 0.01]
    room_rewards = np.diag([50, 133, 300, 800, 1660, 6000])
    room_rewards[0] = [50, 50, 50, 50, 0, 50]
    for room, arm in product(range(1, 7), repeat=2):
        reward = room_rewards[room - 1, arm - 1]
        expected = {(str(room if reward else 0), reward, False): 1}
        assert get_outcomes(world, room, f"arm {arm}") == expected
    for arm, expected in enumerate(entry_probabilities, 1):
        assert get_outcomes(world, 0, f"arm {arm}")[str(arm), 0, False] == pytest.approx(expected)


def test_chain_reward_follows_the_executed_action():
    world = make_builtin_world("chain", states=3, slip=0.25)
    assert get_outcomes(world, 1, "forward") == {("2", 0, False): 0.75, ("0", 2, False): 0.25}
    assert get_outcomes(world, 2, "back") == {("2", 10, False): 0.25, ("0", 2, False): 0.75}


def test_double_loop_transitions():
    outcomes = make_builtin_world("double-loop").outcomes
    assert outcomes.next_state[0::2].tolist() == [1, 2, 3, 4, 0, 0, 0, 0, 0]
    assert outcomes.next_state[1::2].tolist() == [5, 2, 3, 4, 0, 6, 7, 8, 0]
    assert outcomes.reward.tolist() == np.repeat([0, 0, 0, 0, 1, 0, 0, 0, 2], 2).tolist()


@pytest.mark.parametrize(("size", "slip"), [(2, 0), (5, 0), (5, 0.25)])
def test_deep_sea_matches_the_definition(size, slip):
    world = make_builtin_world("deep-sea", size=size, slip=slip)
    cells = [(row, column) for row in range(size) for column in range(row + 1)]
    assert world.state_labels == [*(f"{row},{column}" for row, column in cells), "end"]
    for row, column in cells:
        right_reward = (column == size - 1) - 0.01 / size
        if row == size - 1:
            left, right = {("end", 0, True): 1}, {("end", right_reward, True): 1}
        else:
            left = {(f"{row + 1},{max(column - 1, 0)}", 0, False): 1}
            right = {(f"{row + 1},{column + 1}", right_reward, False): 1 - slip}
            right |= {(f"{row + 1},{column}", right_reward, False): slip} if slip else {}
        actual = [get_outcomes(world, f"{row},{column}", action) for action in "ab"]
        assert actual in ([left, right], [right, left])


@pytest.mark.parametrize(("size", "noise", "slip"), [(50, 0, 0), (10, 1, 0), (10, 1, 0.1)])
def test_deep_sea_optimal_value(size, noise, slip):
    # The optimal policy moves right until its first slip. Step k is reached with (1 − slip)^k.
    on_diagonal = (1 - slip) ** np.arange(size)
    expected = on_diagonal[-1] - 0.01 / size * on_diagonal.sum()
    world = make_builtin_world("deep-sea", size=size, noise=noise, slip=slip)
    assert solve(world).start_value == pytest.approx(expected, abs=1e-6)


def test_deep_sea_action_mapping_is_random_per_cell():
    is_right = make_builtin_world("deep-sea", size=50).outcomes.reward[0::2] != 0
    assert is_right.mean() == pytest.approx(0.5, abs=0.06)  # 4 standard errors
    assert (is_right[1:] == is_right[:-1]).mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("slip", [0, 0.25])
def test_deep_sea_noise_is_in_the_bottom_corners(slip):
    world = make_builtin_world("deep-sea", size=4, noise=2, slip=slip)
    noiseless = make_builtin_world("deep-sea", size=4, slip=slip)
    for state, action in product(world.state_labels[:-1], "ab"):
        mean, _ = compute_reward_moments(noiseless, state, action)
        expected = mean, 4 if state in ("3,0", "3,3") else 0
        assert compute_reward_moments(world, state, action) == pytest.approx(expected)


def test_deep_sea_can_be_pickled():
    world = pickle.loads(pickle.dumps(make_builtin_world("deep-sea", size=2)))
    assert world.state_labels == ["0,0", "1,0", "1,1", "end"]


def test_bandit_values_are_standard_normal():
    values = make_builtin_world("bandit", arms=5_000, mean=4, noise=0).outcomes.reward
    assert len(values) == 5_000
    assert kstest(values - 4, "norm").pvalue > 1e-4


@pytest.mark.parametrize(("options", "variance"), [({}, 1), ({"noise": 3}, 9)])
def test_bandit_rewards_have_exact_moments(options, variance):
    world = make_builtin_world("bandit", **options)
    values = make_builtin_world("bandit", noise=0).outcomes.reward
    assert world.n_actions == 10
    assert world.outcomes.terminated.all()
    for action, value in zip(world.action_labels, values, strict=True):
        assert compute_reward_moments(world, "start", action) == pytest.approx((value, variance))
    assert solve(world).start_value == pytest.approx(values.max())


@pytest.mark.parametrize("name", ["deep-sea", "bandit"])
def test_seed_determines_the_rewards(name):
    first, repeated, other = (
        make_builtin_world(name, seed=seed).outcomes.reward.tolist() for seed in (1, 1, 2)
    )
    assert first == repeated != other


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("riverswim", {"classic": "no"}, "classic must be true or false"),
        ("riverswim", {"classic": True, "states": 2}, "states must be a whole number from 3"),
        ("chain", {"slip": 2}, "slip must be"),
        ("deep-sea", {"size": 2_001}, "size must be a whole number from 2 to 2,000"),
        ("deep-sea", {"noise": -1}, "noise must be"),
        ("bandit", {"arms": 0}, "arms must be"),
        ("bandit", {"seed": -1}, "seed must be"),
    ],
)
def test_invalid_options_raise(name, options, message):
    with pytest.raises(GlieError, match=message):
        make_builtin_world(name, **options)


@pytest.mark.parametrize("name", ["deep-sea", "forest", "lake"])
def test_large_world_is_rebuilt_on_load(name, monkeypatch, tmp_path):
    monkeypatch.setattr("glie.serialization.worlds.MAX_STORED_OUTCOMES", 1)
    path = tmp_path / "run.glie"
    run = glie.train(name, "q-learning", steps=200, save=path)
    with ZipFile(path) as archive:
        assert not any("world.reward" in member for member in archive.namelist())
    np.testing.assert_array_equal(glie.load(path).resume(steps=50).q, run.resume(steps=50).q)
