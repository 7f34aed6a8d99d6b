"""Worlds that are stepped in Python, and their evaluation by rollouts."""

import itertools
import math
import pickle
import random

import gymnasium
import numpy as np
import pytest
from untrained import make_untrained_run

import glie
from glie.worlds.randomness import get_global_random_state

pytestmark = [pytest.mark.slow, pytest.mark.bounds]


def make_stepped_lake(**options):
    env = gymnasium.make("FrozenLake-v1", **options)
    return glie.make(gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward))


class IntegerWalkEnv(gymnasium.Env):
    """A random walk on the integers, too many to enumerate. Action 3 is legal only at 0."""

    observation_space = gymnasium.spaces.Discrete(10**12, start=-(10**6))
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return 0, {"action_mask": np.ones(4, np.int8)}

    def step(self, action):
        assert action < 3 or self.position == 0
        self.position += int(action) - 1 + self.sample_noise()
        mask = np.array([1, 1, 1, self.position == 0], np.int8)
        return (
            self.position,
            float(self.position > 20),
            self.position > 20,
            False,
            {"action_mask": mask},
        )

    def sample_noise(self):
        return int(self.np_random.integers(-2, 3))


@pytest.mark.parametrize(("rule_class", "max_steps"), [(glie.MonteCarlo, 9), (glie.Sarsa, 10**6)])
def test_agent_learns_the_same_table_from_the_same_transitions(rule_class, max_steps):
    # SARSA's episodes are not truncated, because the A′ of a truncated step is not recorded.
    rule = rule_class(epsilon=0.9)
    run = make_untrained_run(
        make_stepped_lake(max_episode_steps=max_steps), rule, episodes=1500, record=True
    )
    run.trainer.run()
    agent, transitions = glie.Agent(rule, 16, 4), run.trainer.pop_transitions()[0]
    steps = transitions[
        ["state", "action", "reward", "next_state", "terminated", "truncated"]
    ].tolist()
    for step, next_action in zip(steps, np.roll(transitions["action"], -1), strict=True):
        agent.learn(*step, next_action=next_action)
    assert agent.q.any()
    assert agent.q.tobytes() == run.q.tobytes()
    assert transitions["truncated"].sum() == run.cut_episodes[0]


def test_seeds_that_share_an_environment_are_independent():
    world, rule = make_stepped_lake(), glie.QLearning(epsilon=0.9, initial_q=1)
    batch = glie.train(world, rule, steps=1003, seeds=3)
    batch.grade(episodes=5)
    single = glie.train(world, rule, steps=2000, seed=1)
    assert batch.resume(steps=997).q[1].tobytes() == single.q.tobytes()
    assert not single.q[0, 5].any()  # a hole


def test_tables_grow_and_masks_are_respected():
    def get_rows_by_label(run, i):
        rows = zip(run.world.state_labels, run.q[i].tolist(), run.visits[i], strict=False)
        return {label: row for label, row, visits in rows if visits.any()}

    rule = glie.QLearning(epsilon=0.9)
    batch = glie.train(glie.make(IntegerWalkEnv(), max_steps=200), rule, steps=1501, seeds=2)
    single = glie.train(glie.make(IntegerWalkEnv(), max_steps=200), rule, steps=3000, seed=1)
    assert get_rows_by_label(batch.resume(steps=1499), 1) == get_rows_by_label(single, 0)
    assert single.q.shape[1] == single.world.n_states > 40
    assert single.q.any()
    assert 0 < single.grade(episodes=20).behaviour_value[0] < 1


def test_nondeterministic_environment_is_trained_and_graded_but_not_resumed():
    counter = itertools.count(1)

    class UnseededEnv(IntegerWalkEnv):
        def sample_noise(self):
            return -1 - math.isqrt(next(counter))

    run = glie.train(glie.make(UnseededEnv(), max_steps=47), glie.QLearning(epsilon=0.9), steps=30)
    assert run.grade().greedy_value[0] == 0
    with pytest.raises(glie.GlieError, match="did not repeat its last episode"):
        run.resume(steps=1)


class NumpyRandomEnv(IntegerWalkEnv):
    def sample_noise(self):
        return int(np.random.randint(-2, 3))


class RarelyRandomEnv(IntegerWalkEnv):
    """Draws from `random` only in states that a short random rollout does not reach."""

    def sample_noise(self):
        return random.randint(0, 3) if self.position > 18 else int(self.position < -3)


class CurriculumEnv(IntegerWalkEnv):
    episode_count = 0

    def reset(self, *, seed=None, options=None):
        self.episode_count += 1
        return super().reset(seed=seed)

    def sample_noise(self):
        return super().sample_noise() + self.episode_count % 3


def make_normalized_cliff():
    return gymnasium.wrappers.NormalizeReward(gymnasium.make("CliffWalking-v1", is_slippery=True))


@pytest.mark.parametrize(
    "make_environment",
    [
        make_normalized_cliff,
        CurriculumEnv,
        NumpyRandomEnv,
        RarelyRandomEnv,
        lambda: gymnasium.wrappers.NormalizeReward(NumpyRandomEnv()),
    ],
)
def test_hidden_state_is_private_to_each_seed(make_environment, tmp_path):
    def train(**options):
        return glie.train(glie.make(env, max_steps=60), glie.QLearning(epsilon=0.9), **options)

    def get_table(run, index):
        rows = zip(run.world.state_labels, run.q[index].tolist(), run.visits[index], strict=False)
        return {label: (row, visits.tolist()) for label, row, visits in rows if visits.any()}

    env = make_environment()
    expected = get_table(train(steps=2000, seed=1), 0)
    batch = train(steps=1003, seeds=2)
    first, second = (batch.grade(episodes=3).behaviour_value for _ in range(2))
    assert first.tolist() == second.tolist()
    batch.save(tmp_path / "run.glie")
    loaded = glie.load(tmp_path / "run.glie", world=glie.make(make_environment(), max_steps=60))
    for run in (batch, loaded):
        assert get_table(run.resume(steps=997), 1) == expected
    assert get_table(batch, 0) != expected


def test_stateful_wrapper_keeps_its_state_between_episodes():
    env = gymnasium.wrappers.NormalizeReward(gymnasium.make("CliffWalking-v1"))
    run = make_untrained_run(
        glie.make(env, max_steps=7), glie.QLearning(epsilon=0.9), steps=50, record=True
    )
    run.trainer.run()
    expected = []
    env.reset()
    transitions = run.trainer.pop_transitions()[0]
    for action, truncated in transitions[["action", "truncated"]].tolist():
        expected.append(env.step(action)[1])
        if truncated:
            env.reset()
    assert transitions["reward"].tolist() == expected


def test_training_and_grading_leave_the_global_generators_unchanged():
    world = glie.make(NumpyRandomEnv(), max_steps=47)
    before = pickle.dumps(get_global_random_state())
    run = glie.train(world, glie.QLearning(epsilon=0.9), steps=500)
    assert 0 < run.grade().behaviour_value[0] < 1
    assert pickle.dumps(get_global_random_state()) == before


def test_stateless_environment_is_not_copied():
    env = gymnasium.wrappers.RecordEpisodeStatistics(
        gymnasium.wrappers.ClipReward(IntegerWalkEnv(), 0, 1)
    )
    world = glie.make(env)
    assert world.env is env
    assert not world.uses_global_generators


def test_rollout_intervals_contain_the_exact_values():
    run = glie.train(
        make_stepped_lake(max_episode_steps=1000), glie.QLearning(epsilon=0.9), steps=15_000
    )
    grade = run.grade(episodes=1000)
    assert (grade.exact, grade.optimal_value) == (False, None)
    assert "stepped in Python" in repr(grade)
    for value, margin, policy in [
        (grade.greedy_value, grade.greedy_margin, run.policy),
        (
            grade.behaviour_value,
            grade.behaviour_margin,
            run.trainer.compute_policies(exploring=True),
        ),
    ]:
        assert 0 < margin[0] < 0.06
        assert (
            abs(value[0] - 2 * glie.evaluate("FrozenLake-v1", policy[0]).start_value)
            < 2 * margin[0]
        )
