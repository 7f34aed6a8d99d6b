"""Advancing, rewinding and editing a session, checked against `glie.train`."""

import numpy as np
import pytest
from lab.setups import make_config

import glie
from glie.lab import session as session_module
from glie.lab.config import LAB_RULES
from glie.lab.frames import build_frame
from glie.lab.session import Session

pytestmark = pytest.mark.slow

WALLED_MAP = ["S#...", "..X..", ".XG..", ".....", "...G."]


def get_frame(session):
    return build_frame(session, include_world=True) | {
        "checkpoint_index": None,
        "checkpoint_count": None,
    }


def test_mixed_commands_match_train():
    session = Session(make_config("sarsa", "monte-carlo", slip=0.1, seed=7))
    for arguments in [
        {"steps": 1},
        {"episodes": 2},
        {"steps": 60_001},
        {"until": 9_000},
        {"steps": 3},
    ]:
        session.advance(**arguments)
    session.step_back()
    for panel_run in session.panel_runs:
        world = glie.make("gridworld", slip=0.1)
        run = glie.train(world, panel_run.trainer.rule, steps=panel_run.steps, seed=7)
        np.testing.assert_array_equal(panel_run.trainer.q, run.q)
        assert panel_run.episodes >= 9_000


def test_gap_curve_matches_exact_evaluation():
    session = Session(make_config("q-learning"))
    session.advance(until=200)
    curve = session.panel_runs[0].history.gap_curve
    assert [point.episode for point in curve[:32]] == list(range(1, 33))
    for episode, greedy_gap, behaviour_gap in curve[::9]:
        run = glie.train("gridworld", glie.QLearning(alpha=0.1, epsilon=0.1), episodes=episode)
        for gap, policy in [(greedy_gap, run.policy), (behaviour_gap, 0.9 * run.policy + 0.025)]:
            value = glie.evaluate("gridworld", policy[0]).start_value
            assert gap == pytest.approx(59.049 - value, abs=1e-6)


@pytest.mark.parametrize("rule", LAB_RULES)
def test_step_back_reproduces_earlier_frames(rule):
    stepped, jumped, frames = Session(make_config(rule)), Session(make_config(rule)), []
    for _ in range(25):
        frames.append(get_frame(stepped))
        stepped.advance(steps=1)
    jumped.advance(steps=25)
    for frame in reversed(frames):
        jumped.step_back()
        assert get_frame(jumped) == frame
    jumped.seek(len(jumped.checkpoints))
    assert get_frame(jumped) == get_frame(stepped)


def test_hyperparameter_change_applies_immediately_and_can_be_undone():
    session = Session(make_config("q-learning"))
    session.advance(steps=500)
    before, q = get_frame(session), session.panel_runs[0].trainer.q.copy()
    session.update_config(
        make_config({"rule": "q-learning", "alpha": "0,7", "epsilon": "1"}, gamma=0.5)
    )
    np.testing.assert_array_equal(session.panel_runs[0].trainer.q, q)
    session.advance(steps=1)
    update = session.panel_runs[0].history.last_update
    assert (update["td_update"]["alpha"], update["gamma"], update["probability"]) == (
        0.7,
        0.5,
        0.25,
    )
    session.step_back()
    session.step_back()
    assert get_frame(session) == before


@pytest.mark.parametrize("rule", LAB_RULES)
def test_map_edit_preserves_values_of_remaining_cells(rule):
    session = Session(make_config({"rule": rule, "epsilon": "1"}))
    session.advance(steps=5_001)
    old_q = session.panel_runs[0].world.layout.to_grid(session.panel_runs[0].trainer.q[0])
    assert old_q[4, 3].any()
    session.update_config(make_config({"rule": rule, "epsilon": "1"}, map=[*WALLED_MAP, "....."]))
    (panel_run,) = session.panel_runs
    old_q[0, 1], old_q[4, 3] = np.nan, 0
    expected = np.concatenate([old_q, np.zeros((1, 5, 4))])
    np.testing.assert_array_equal(panel_run.world.layout.to_grid(panel_run.trainer.q[0]), expected)
    session.advance(steps=1)
    assert (panel_run.steps, panel_run.history.last_update["state"]) == (5_002, 0)
    session.advance(steps=5_000)
    assert not panel_run.trainer.q[0, panel_run.world.terminal].any()


def test_learner_adapts_to_new_wall():
    learner = {"rule": "q-learning", "alpha": "1", "epsilon": "1"}
    session = Session(make_config(learner, map=["S.G", "..."]))
    session.advance(episodes=300)
    session.update_config(make_config(learner, map=["S#G", "..."]))
    session.advance(episodes=300)
    assert get_frame(session)["panels"][0]["greedy_value"] == pytest.approx(100 * 0.9**3)


def test_rejected_configuration_preserves_session():
    session = Session(make_config())
    session.advance(steps=50)
    before = get_frame(session)
    with pytest.raises(glie.GlieError, match="unbounded"):
        session.update_config(make_config(gamma=1, step_reward=1))
    assert get_frame(session) == before


def test_checkpoint_pruning_keeps_first_and_latest(monkeypatch):
    monkeypatch.setattr(session_module, "MAX_CHECKPOINTS", 12)
    session = Session(make_config())
    for _ in range(100):
        session.advance(steps=1)
    steps = [checkpoint.snapshots[0].steps for checkpoint in session.checkpoints]
    assert (len(steps), steps[0], steps[-2:]) == (12, 0, [99, 100])
    for expected in range(99, 60, -1):
        session.step_back()
        assert session.panel_runs[0].steps == expected
    monkeypatch.setattr(session_module, "MAX_CHECKPOINT_BYTES", 6 * session.checkpoints[0].n_bytes)
    session.advance(steps=1)
    assert len(session.checkpoints) <= 6
