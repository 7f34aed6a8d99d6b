"""A user-defined rule with two resizable lists, which both outgrow their initial capacity."""

import pytest
from rules.cases import SMALL_WORLD, train_recorded

import glie

pytestmark = pytest.mark.slow

STEP_COUNT = 1500


class LoggingRule(glie.Rule):
    """Q-learning that logs every step in `history`, and those with action 0 in `selected`.

    The lists have different row types and capacities, and fill at different rates.
    """

    def memory(self, task):
        return {
            "history": glie.Table((2,), [("action", "int64"), ("reward", "float64")], grows=True),
            "selected": glie.Table((3,), [("step", "int32")], grows=True),
        }

    @glie.kernel
    def update(learner, step):
        row = glie.append_row(learner, "history")
        row.action, row.reward = step.action, step.reward
        if step.action == 0:
            glie.append_row(learner, "selected").step = learner.steps
        next_value = 0.0 if step.terminated else glie.best_value(learner, step.next_state)
        # Q depends on an old row of each list, so a list that is lost changes the table.
        bonus = learner.history[learner.n_history // 2].reward
        if learner.n_selected:
            bonus += learner.selected[learner.n_selected // 2].step
        target = step.reward + learner.gamma * next_value + 1e-3 * bonus
        glie.move_towards(learner, step.state, step.action, target)


RULE = LoggingRule(epsilon=1)


def get_rows(learners, name, seed_index=0):
    return learners[name][seed_index][: learners[f"n_{name}"][seed_index]].tolist()


def assert_lists_match(learners, actions, rewards, seed_index=0):
    assert get_rows(learners, "history", seed_index) == list(zip(actions, rewards, strict=True))
    expected = [(t,) for t, action in enumerate(actions, 1) if action == 0]
    assert get_rows(learners, "selected", seed_index) == expected
    assert len(expected) > 128  # the first reallocation gives 64 rows, so there were several


def test_lists_grow_in_training():
    run = train_recorded(SMALL_WORLD, RULE, steps=STEP_COUNT, seeds=3)
    for seed_index, rows in enumerate(run.trainer.pop_transitions()):
        actions, rewards = rows["action"].tolist(), rows["reward"].tolist()
        assert_lists_match(run.trainer.runner.learners[0], actions, rewards, seed_index)


@pytest.mark.parametrize("saved_steps", [2, 300])
def test_lists_are_saved_and_grow_after_resuming(saved_steps, tmp_path):
    expected = glie.train(SMALL_WORLD, RULE, steps=STEP_COUNT, seeds=3)
    glie.train(SMALL_WORLD, RULE, steps=saved_steps, seeds=3).save(tmp_path / "run.glie")
    resumed = glie.load(tmp_path / "run.glie", rule=RULE).resume(steps=STEP_COUNT - saved_steps)
    assert resumed.q.tobytes() == expected.q.tobytes()
    for name in "history", "selected":
        for seed_index in range(3):
            actual_rows, expected_rows = (
                get_rows(run.trainer.runner.learners[0], name, seed_index)
                for run in (resumed, expected)
            )
            assert len(actual_rows) > 128
            assert actual_rows == expected_rows


def test_lists_grow_in_an_agent_before_and_after_saving(tmp_path):
    agent = glie.Agent(RULE, 2, 4)
    actions, rewards = [t % 3 for t in range(STEP_COUNT)], [t / 8 for t in range(STEP_COUNT)]
    for t, (action, reward) in enumerate(zip(actions, rewards, strict=True)):
        agent.learn(0, action, reward, 1)
        if t == 100:
            agent.save(tmp_path / "agent.glie")
            agent = glie.load(tmp_path / "agent.glie", rule=RULE)
    assert_lists_match(agent.learners, actions, rewards)
