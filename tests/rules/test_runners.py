"""What a rule learns does not depend on the runner, on pauses, or on other seeds."""

import pickle

import numpy as np
import pytest
from rules.cases import CASES, train_recorded
from untrained import make_untrained_run

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("case", CASES)]


def test_agent_learns_the_same_table_from_the_same_transitions(case):
    run = train_recorded(case.world, case.rule, steps=1500, seed=7)
    agent, legal = case.make_agent(seed=7), case.world.legal
    for t, (_, s, a, r, s2, _, terminated, truncated) in enumerate(
        run.trainer.pop_transitions()[0].tolist()
    ):
        assert agent.act(s, legal[s]) == a
        agent.learn(s, a, r, s2, terminated, truncated, next_legal=legal[s2])
        if t == 777:
            agent = pickle.loads(pickle.dumps(agent))
    assert 0 < run.cut_episodes[0] < run.episodes[0] == agent.episodes
    np.testing.assert_array_equal(agent.q, run.q[0])
    np.testing.assert_array_equal(agent.visits, run.visits[0])


def test_resumed_run_is_bit_identical_to_an_uninterrupted_one(case):
    expected = train_recorded(case.world, case.rule, steps=3000, seeds=3)
    resumed = train_recorded(case.world, case.rule, steps=1, seeds=3)
    for steps in (130, 1202, 1667):
        resumed = resumed.resume(steps=steps)
    assert resumed.q.tobytes() == expected.q.tobytes()
    np.testing.assert_array_equal(resumed.curves.returns, expected.curves.returns)


def test_single_seed_is_bit_identical_to_the_same_seed_in_a_batch(case):
    batch = make_untrained_run(case.world, case.rule, steps=3000, seeds=6, seed=3, record=True)
    batch.trainer.run(workers=2)
    single = train_recorded(case.world, case.rule, steps=3000, seed=5)
    assert single.q[0].tobytes() == batch.q[2].tobytes()
    assert not np.array_equal(batch.q[2], batch.q[3])
