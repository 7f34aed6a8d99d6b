import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from glie import GlieError
from glie.worlds.grid.builder import grid
from glie.worlds.gym.adapter import from_gymnasium
from glie.worlds.registry import MDP_REGISTRY, make_builtin_world

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", sorted(MDP_REGISTRY.keys() - {"icu-sepsis"}))
def test_builtin_worlds_pass_check_env(name):
    check_env(make_builtin_world(name).to_gymnasium())


@pytest.mark.parametrize(
    ("name", "options"),
    [("Blackjack-v1", {}), ("Taxi-v4", {"fickle_passenger": True}), ("Acrobot-v1", {"bins": 20})],
)
def test_stepped_worlds_pass_check_env(name, options):
    check_env(from_gymnasium(name, **options).to_gymnasium())


def test_step_frequencies_match_the_model():
    env = grid("...\nXSG", slip=0.2).to_gymnasium()
    env.reset(seed=0)
    rewards = []
    for _ in range(4000):
        env.reset()
        rewards.append(env.step(0)[1])
    frequencies = np.unique(rewards, return_counts=True)[1] / 4000
    assert frequencies == pytest.approx([0.1, 0.8, 0.1], abs=0.025)


def test_termination_truncation_and_rendering():
    env = grid("S.G", max_steps=2).to_gymnasium("ansi")
    env.reset()
    assert [env.step(a)[:4] for a in (0, 3)] == [(0, 0, False, False), (1, 0, False, True)]
    assert env.render() == "S@G"
    with pytest.raises(GlieError, match="from 0 to 3"):
        env.step(4)
    env.reset()
    assert [env.step(3)[:4] for _ in range(2)][1] == (2, 1, True, False)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(3)


def test_illegal_action_is_replaced_by_the_nearest_legal_action():
    env = make_builtin_world("maximisation-bias", arms=2).to_gymnasium()
    assert env.reset()[1]["action_mask"].tolist() == [1, 1, 0, 0]
    assert env.step(3)[4]["action"] == 1


def test_two_exports_share_no_state():
    world = from_gymnasium("MountainCar-v0", bins=50)
    first, second = world.to_gymnasium(), world.to_gymnasium()
    assert first.reset(seed=0)[0] == second.reset(seed=0)[0]
    assert [first.step(2)[0] for _ in range(30)] == [second.step(2)[0] for _ in range(30)]


def test_importing_an_exported_world_unwraps_it():
    world = make_builtin_world("gridworld")
    assert from_gymnasium(world.to_gymnasium()) is world
    limited = from_gymnasium(gym.wrappers.TimeLimit(world.to_gymnasium(), 5))
    assert (limited.outcomes is world.outcomes, limited.max_steps) == (True, 5)
    assert from_gymnasium(gym.wrappers.ClipReward(world.to_gymnasium(), 0, 1)).model is None


def test_time_aware_observation_reads_the_time_limit():
    env = gym.wrappers.TimeAwareObservation(grid("S.G", max_steps=7).to_gymnasium(), flatten=False)
    env.reset(seed=0)
    assert env.max_timesteps == 7
    assert env.step(3)[0]["time"].tolist() == [1]


def test_spec_makes_the_same_world():
    spec = make_builtin_world("cliff", max_steps=3).to_gymnasium().spec
    world = gym.make(EnvSpec.from_json(spec.to_json())).unwrapped.world
    assert (world.name, world.max_steps) == ("cliff", 3)
    corridor = grid("S..G")
    assert gym.make(corridor.to_gymnasium().spec).unwrapped.world is corridor


def test_deep_copy_labels_newly_visited_states():
    env = copy.deepcopy(from_gymnasium("Acrobot-v1", bins=20).to_gymnasium("ansi"))
    state = env.reset(seed=0)[0]
    assert env.world.state_labels.index_by_label[env.render()] == state


def test_minari_data_collector_accepts_the_spec(tmp_path, monkeypatch):
    pytest.importorskip("h5py")
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    collectors = [minari.DataCollector(make_builtin_world("cliff").to_gymnasium())]
    with pytest.warns(UserWarning, match="not be able to recover"):
        collectors.append(minari.DataCollector(grid("S..G").to_gymnasium()))
    for collector in collectors:
        collector._tmp_dir.cleanup()  # close() leaves its finalizer to raise a ResourceWarning


def test_reset_and_step_return_the_same_info_keys():
    env = grid("S..G").to_gymnasium()
    assert env.reset()[1].keys() == env.step(0)[4].keys()
