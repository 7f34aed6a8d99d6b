import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from glie import GlieError
from glie.worlds.gym.adapter import from_gymnasium

NESTED_SPACE = spaces.Tuple(
    [
        spaces.Discrete(2, start=-1),
        spaces.Dict({"a": spaces.MultiDiscrete([2, 3], start=[5, 0]), "b": spaces.MultiBinary(2)}),
        spaces.Box(0, 1, (1,), np.int64),
    ]
)


class ScriptedEnv(gym.Env):
    """`reset` returns `initial`, and `step` returns `step_function(action)`."""

    def __init__(self, space, initial, step_function, actions=None, info=None):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(2)
        self.initial, self.step_function, self.info = initial, step_function, info or {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.initial, self.info

    def step(self, action):
        return self.step_function(action)


class PrivateGeneratorEnv(gym.Env):
    observation_space, action_space = spaces.Discrete(100), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        return 0, {}

    def step(self, action):
        return self.rng.integers(100), 0, self.rng.random() < 0.3, False, {}


def create_started_stepper(world):
    stepper = world.create_stepper()
    stepper.seed(0)
    stepper.reset()
    return stepper


def run_episode(stepper):
    steps = [stepper.reset()[0], stepper.step(1)[:3]]
    while not steps[-1][2]:
        steps.append(stepper.step(1)[:3])
    return steps


def test_nested_space_indices_are_bijective():
    def echo(action):
        assert action in NESTED_SPACE
        return action, 0, False, False, {}

    world = from_gymnasium(ScriptedEnv(NESTED_SPACE, NESTED_SPACE.sample(), echo, NESTED_SPACE))
    stepper = create_started_stepper(world)
    assert [stepper.step(a)[0] for a in range(world.n_actions)] == list(range(2 * 6 * 4 * 2))
    assert world.state_labels[0] == "(-1, a=(5, 0), b=(0, 0), 0)"


def test_blackjack_is_labelled_as_gymnasium_observes_it():
    world = pickle.loads(pickle.dumps(from_gymnasium("Blackjack-v1")))
    assert world.state_labels[world.state_of((14, 10, 0))] == "(14, 10, 0)"


@pytest.mark.parametrize(
    "source",
    ["Blackjack-v1", PrivateGeneratorEnv(), wrappers.ClipReward(gym.make("FrozenLake-v1"), 0, 1)],
)
def test_seed_and_saved_random_state_reproduce_episodes(source):
    world = from_gymnasium(source)

    def run_episodes(seed):
        stepper = world.create_stepper()
        stepper.seed(seed)
        first = [run_episode(stepper) for _ in range(5)]
        return (
            first,
            json.dumps(stepper.get_random_state()),
            [run_episode(stepper) for _ in range(5)],
        )

    first, random_state, later = run_episodes(1)
    assert (first, random_state, later) == run_episodes(1)
    assert later != first != run_episodes(2)[0]
    stepper = from_gymnasium(source).create_stepper()
    stepper.set_random_state(json.loads(random_state))
    assert [run_episode(stepper) for _ in range(5)] == later


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((3, 0, False, False, {}), r"observation 3, which is not in .*Discrete\(3\)"),
        ((-1, 0, False, False, {}), "observation -1"),
        ((1.5, 0, False, False, {}), "observation 1.5"),
        ((None, 0, False, False, {}), "observation None"),
        ((1, np.nan, False, False, {}), "returned the reward nan"),
        ((1, -np.inf, False, False, {}), "returned the reward -inf"),
        ((1, None, False, False, {}), "a number as the reward"),
        ((1, 0, False, {}), "step must return"),
        ((1, 0, False, False, {"action_mask": [1, 0]}), "from step but not from reset"),
    ],
)
def test_invalid_step_results_raise(result, message):
    stepper = create_started_stepper(
        from_gymnasium(ScriptedEnv(spaces.Discrete(3), 0, lambda _: result))
    )
    with pytest.raises(GlieError, match=message):
        stepper.step(0)


def test_masks():
    nested_mask = (np.int8([0, 1]), np.int8([1, 1]))
    masks = [np.int8([0, 1, 1, 0]), nested_mask, np.zeros(4, np.int8), [1, 1]]

    def step_function(action):
        return 0, 0, False, False, {"action_mask": masks[2 * action[0] + action[1]]}

    actions, info = spaces.MultiDiscrete([2, 2]), {"action_mask": [1, 0, 0, 1]}
    world = from_gymnasium(ScriptedEnv(spaces.Discrete(1), 0, step_function, actions, info))
    stepper = create_started_stepper(world)
    assert world.masked
    assert stepper.reset()[1].tolist() == [1, 0, 0, 1]
    assert [stepper.step(a)[4].tolist() for a in (0, 1)] == [[0, 1, 1, 0], [0, 0, 1, 1]]
    with pytest.raises(GlieError, match="no legal action"):
        stepper.step(2)
    with pytest.raises(GlieError, match="2 entries, but there are 4"):
        stepper.step(3)


def test_mask_inside_an_action_wrapper_is_ignored():
    world = from_gymnasium(wrappers.TransformAction(gym.make("Taxi-v4"), lambda a: 5 - a, None))
    assert create_started_stepper(world).step(0)[4] is None
    assert "masks are ignored" in world.notes[-1]
    assert world.action_labels[0] == "0"


def test_time_limits():
    world = from_gymnasium("MountainCar-v0", bins=3, max_steps=300)
    stepper = create_started_stepper(world)
    assert world.max_steps == 300
    assert not any(stepper.step(1)[3] for _ in range(250))
    inner_limit_env = wrappers.ClipReward(gym.make("MountainCar-v0"), -1, 0)
    assert from_gymnasium(inner_limit_env, bins=3, max_steps=300).max_steps == 200


def test_bins_and_their_labels():
    world = from_gymnasium("MountainCar-v0", bins=[3, 2], bounds=[(-1, 0.5), None])
    labels = [world.state_labels[world.state_of(x)] for x in ([-9, 0], [-0.2, -0.01], [9, 9])]
    assert labels == ["(<-0.5, ≥0)", "(-0.5 to 0, <0)", "(≥0, ≥0)"]
    with pytest.raises(GlieError, match="not in its observation space"):
        world.state_of([np.nan, 0])


def test_estimated_ranges_are_deterministic():
    first, repeated = (from_gymnasium("CartPole-v1", bins=[1, 2, 4, 2]) for _ in range(2))
    assert first.notes == repeated.notes
    assert "dimension 1 or 3" in first.notes[1]
    assert first.state_labels[0] == "(any, <0, <-0.105, <0)"


def test_continuous_actions_are_discretized():
    world = from_gymnasium("Pendulum-v1", bins=2, action_bins=3)
    assert [world.decode_action(a).tolist() for a in range(3)] == [[-2], [0], [2]]


@pytest.mark.parametrize(
    ("space", "initial", "successors", "labels"),
    [
        (spaces.Text(9), "home", ["a", "b"], ["home", "b", "a"]),
        (spaces.Discrete(10**12), 7, [10**11, 5], ["7", "5", "100000000000"]),
        (spaces.Space(), {"b", "a"}, [np.arange(2), [3]], ["('a', 'b')", "(3,)", "(0, 1)"]),
    ],
)
def test_dynamic_state_indices_grow_and_can_be_restored(space, initial, successors, labels):
    def make_world(**options):
        return from_gymnasium(
            ScriptedEnv(space, initial, lambda a: (successors[a], 0, 0, 0, {})), **options
        )

    world = make_world()
    stepper = create_started_stepper(world)
    assert [stepper.step(a)[0] for a in (1, 0, 1)] == [1, 2, 1]
    assert (world.grows, world.n_states, world.state_labels) == (True, 3, labels)

    restored = make_world()
    restored.restore_state_labels(labels)
    assert create_started_stepper(restored).step(0)[0] == 2
    with pytest.raises(GlieError, match="another order"):
        restored.restore_state_labels(labels[::-1])
    with pytest.raises(GlieError, match=r"more than 1 distinct states.*max_states="):
        create_started_stepper(make_world(max_states=1)).step(0)


def test_reset_without_a_seed_parameter_raises():
    class LegacyEnv(PrivateGeneratorEnv):
        def reset(self):
            return 0

    with pytest.raises(GlieError, match="reset takes no seed"):
        from_gymnasium(LegacyEnv())
