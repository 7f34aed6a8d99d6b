"""`Run.resume(world=)` continues in a world with other dynamics."""

import numpy as np
import pytest

import glie
from glie.rules.registry import get_builtin_rules
from glie.serialization.validation import validate_trainer
from glie.training.trainer import Trainer
from glie.worlds.alignment import align_world

LEFT_GAP = glie.grid(["..G", ".##", "..S"], gamma=0.5)
RIGHT_GAP = glie.grid(["..G", "##.", "..S"], gamma=0.5)


def make_bandit(rewards, order=("start", "end")):
    """One step from "start". A reward of None makes the action illegal."""
    actions = [action for action, reward in enumerate(rewards) if reward is not None]
    start, ones = order.index("start"), np.ones(len(actions), int)
    return glie.MDP.from_outcomes(
        *(start * ones, actions, (1 - start) * ones, ones, [rewards[a] for a in actions], ones > 0),
        state_labels=order,
        action_labels="abcd",
        start=start,
    )


def make_simulator(reward, **options):
    def step(state, action, rng):
        return (state + 1) % 3, reward + rng.random(), False

    return glie.Simulator(lambda rng: 0, step, actions=[0, 1], gamma=0, **options)


def test_moved_walls_keep_values_by_cell_and_grade_the_new_maze():
    before = glie.train(LEFT_GAP, "q-learning", alpha=1, epsilon=1, steps=3000)
    assert before.grade().greedy_value[0] == 0.5**5
    unchanged = before.resume(world=RIGHT_GAP)
    assert unchanged.world.state_labels == [*LEFT_GAP.state_labels, "1,2"]
    assert (unchanged.q[:, :-1] == before.q).all()
    assert unchanged.grade().optimal_value == 0.5

    after, wall = before.resume(steps=3000, world=RIGHT_GAP), LEFT_GAP.state_labels.find("1,0")
    assert after.grade().greedy_value[0] == 0.5
    assert (after.visits[0, wall] == before.visits[0, wall]).all()
    np.testing.assert_array_equal(
        after.world.layout.to_grid(glie.solve(after.world).v),
        RIGHT_GAP.layout.to_grid(glie.solve(RIGHT_GAP).v),
    )
    assert before.world is LEFT_GAP
    assert after.resume(steps=3000, world=LEFT_GAP).grade().greedy_value[0] == 0.5**5


@pytest.mark.parametrize("rule", ["q-learning", "sarsa", "dyna-q"])
def test_changed_run_saves_and_resumes_bit_for_bit(rule, tmp_path):
    before = glie.train(LEFT_GAP, rule, steps=25, seeds=40)
    states = before.trainer.runner.world_states["state"]
    is_in_wall = states == LEFT_GAP.state_labels.find("1,0")
    assert is_in_wall.any()
    changed = before.resume(world=RIGHT_GAP)
    assert (changed.trainer.runner.world_states["state"] == np.where(is_in_wall, -1, states)).all()
    changed.save(tmp_path / "run.glie")
    loaded = glie.load(tmp_path / "run.glie")
    assert loaded.world.state_labels == changed.world.state_labels
    assert loaded.world.layout.text == RIGHT_GAP.layout.text
    resumed = loaded.resume(steps=70).resume(steps=130, world=RIGHT_GAP)
    assert (resumed.q == before.resume(steps=200, world=RIGHT_GAP).q).all()


@pytest.mark.parametrize("rule", get_builtin_rules())
def test_memory_of_every_rule_extends_to_new_cells(rule):

    trainer = Trainer(LEFT_GAP, get_builtin_rules()[rule](), steps=1)
    validate_trainer(trainer.copy_to_world(align_world(RIGHT_GAP, LEFT_GAP)))


def test_initial_q_table_extends_to_new_cells():
    run = glie.train(LEFT_GAP, "q-learning", initial_q=np.ones((7, 4)), steps=5)
    assert run.resume(world=RIGHT_GAP).q[0, -1].tolist() == [0, 0, 0, 0]


def test_states_are_matched_by_label():
    run = glie.train(make_bandit([1, 0, 0, 0]), "q-learning", alpha=1, epsilon=1, steps=100)
    run = run.resume(steps=100, world=make_bandit([0, 0, 3, 2], order=("end", "start")))
    assert run.world.state_labels == ["start", "end"]
    assert run.q[0, 0].tolist() == [0, 0, 3, 2]


def test_illegal_pending_action_is_selected_again():
    def make_loop(actions):
        ones = np.ones(len(actions))
        zeros = np.zeros(len(actions), int)
        return glie.MDP.from_outcomes(
            zeros, actions, zeros, ones, ones, ones < 0, state_labels="s", action_labels="abcd"
        )

    before = glie.train(make_loop([0, 1]), "sarsa", steps=5, seeds=8)
    after = before.resume(steps=20, world=make_loop([2, 3]))
    assert (after.visits[..., :2] == before.visits[..., :2]).all()
    assert (after.visits[..., 2:].sum(axis=(1, 2)) == 20).all()


def test_stopping_rules_follow_the_new_world(tmp_path):
    settings = {"alpha": 1, "epsilon": 1, "steps": 10_000}
    first, second = make_bandit([1000, 0, 0, 0]), make_bandit([0, 10, 0, 0])
    glie.train(first, "q-learning", stop_gap="5%", save=tmp_path / "run.glie", **settings)
    run = glie.load(tmp_path / "run.glie").resume(world=second)
    assert (run.stopped[0], run.steps[0], run.grade().greedy_value[0]) == (True, 200, 10)
    assert run.trainer.callback_state["stop_gap.gap"] == 0.5

    before = glie.train(first, "q-learning", stop_stable=500, **settings)
    after = before.resume(world=make_bandit([999, 0, 0, 0]))
    assert (after.stopped[0], after.steps[0]) == (True, before.steps[0] + 500)


@pytest.mark.parametrize("unit", ["steps", "episodes"])
def test_regret_uses_the_world_of_each_step(unit, tmp_path):
    phases = [[1, 0, 0, 5], [0, 3, 1, None], [2, 0, 7, 1]]
    run = glie.train(make_bandit(phases[0]), "q-learning", epsilon=1, track=1, **{unit: 40})
    counts = [run.visits[0, 0]]
    for i, rewards in enumerate(phases[1:]):
        run.resume(world=make_bandit(rewards), **{unit: 40}).save(tmp_path / f"{i}.glie")
        run = glie.load(tmp_path / f"{i}.glie")
        counts.append(run.visits[0, 0])
    rewards = np.nan_to_num(np.array(phases, float))
    losses = np.diff(counts, axis=0, prepend=0) * (rewards.max(axis=1, keepdims=True) - rewards)
    expected, curves = losses.sum(axis=1).cumsum(), run.exact_curves
    assert curves.regret[0] == pytest.approx(expected)
    assert curves.empirical_regret[0] == pytest.approx(expected)
    assert (curves.optimal_value, run.grade().regret[0]) == (7, pytest.approx(expected[-1]))


def test_horizon_applies_to_the_new_world():
    run = glie.train("gridworld", "q-learning", horizon=9, steps=10)
    changed = glie.make("gridworld", slip=0.3)
    expected = glie.solve(changed, horizon=9).start_value
    assert run.resume(steps=10, world=changed).grade().optimal_value == pytest.approx(expected)


@pytest.mark.parametrize(
    "options", [{"states": 3}, {"states": 3, "compile": False}, {"compile": False}], ids=str
)
def test_simulator_changes(options, tmp_path):
    before = glie.train(make_simulator(0.0, **options), "q-learning", alpha=1, epsilon=1, steps=100)
    after = before.resume(steps=100, world=make_simulator(5.0, **options))
    assert before.q.max() < 1 < 5 <= after.q.min()
    after.save(tmp_path / "run.glie")
    loaded = glie.load(tmp_path / "run.glie", world=make_simulator(5.0, **options))
    assert (loaded.resume(steps=20).q == after.resume(steps=20).q).all()


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (LEFT_GAP, glie.grid("S.G"), "its map is 1 × 3, not 3 × 3"),
        (LEFT_GAP, glie.grid(["..G", "...", "..S"], moves="king"), "its actions are"),
        (LEFT_GAP, glie.make(LEFT_GAP, horizon=3), "its horizon is 3"),
        (LEFT_GAP, "prisoners-dilemma", "it is a game"),
        (LEFT_GAP, make_simulator(0.0, compile=False), "the run's world is a model"),
        (make_bandit([1] * 4), make_bandit([1] * 4, ("start", "stop")), 'no state "end"'),
        ("FrozenLake-v1", "FrozenLake8x8-v1", "64 states, not 16"),
    ],
)
def test_mismatch_is_rejected(first, second, message):
    with pytest.raises(glie.GlieError, match=message):
        glie.train(first, "q-learning", steps=1).resume(steps=1, world=second)
