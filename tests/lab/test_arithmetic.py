"""The updates that the lab explains are consistent, and cover every change to the Q-table."""

import numpy as np
import pytest
from lab.setups import make_config

from glie.lab.config import LAB_RULES
from glie.lab.session import Session

pytestmark = pytest.mark.slow

GAMMA = 0.9
SCHEDULES = [("1/n^0.7", "2/n^0.5"), ("1/k^0.5", "1/k^0.3"), ("1/t^0.2", "1/t^0.2")]


def iter_updates(rule, alpha="0.3", epsilon="0.4", step_count=120):
    """Yield (Q before, the update, Q after) in a world with slip, termination and truncation."""
    learner = {"rule": rule, "alpha": alpha, "epsilon": epsilon, "initial_q": 3, "n": 3}
    world = {"map": ["S..", ".XG"], "slip": 0.2, "step_reward": -1, "max_steps": 6}
    session = Session(make_config(learner, **world))
    (panel_run,), end_flags = session.panel_runs, set()
    for _ in range(step_count):
        q_before = panel_run.trainer.q[0].copy()
        session.advance(steps=1)
        update = panel_run.history.last_update
        end_flags.add((update["terminated"], update["truncated"]))
        yield q_before, update, panel_run.trainer.q[0].copy()
    assert end_flags == {(False, False), (True, False), (False, True)}


@pytest.mark.parametrize(("alpha", "epsilon"), SCHEDULES)
@pytest.mark.parametrize("rule", [name for name in LAB_RULES if name != "monte-carlo"])
def test_td_update_matches_q_table(rule, alpha, epsilon):
    for q, update, q_after in iter_updates(rule, alpha, epsilon):
        if td_update := update["td_update"]:
            assert (td_update["bootstrap"] is None) == update["terminated"]
            terms = [
                *td_update["rewards"],
                td_update["bootstrap"]["value"] if td_update["bootstrap"] else 0,
            ]
            target = sum(GAMMA**k * term for k, term in enumerate(terms))
            assert td_update["target"] == pytest.approx(target)
            change = td_update["alpha"] * (target - td_update["old_value"])
            assert td_update["new_value"] == pytest.approx(td_update["old_value"] + change)
            pair = td_update["state"], td_update["action"]
            if rule == "double-q-learning":  # it reports the mean of its two tables
                q[pair] += change / 2
            else:
                assert td_update["old_value"] == q[pair]
                q[pair] += change
        for state, action, old_value, new_value in update["other_updates"]:
            assert old_value == pytest.approx(q[state, action])
            q[state, action] = new_value
        np.testing.assert_allclose(q, q_after, atol=1e-10)
        if rule not in ("dyna-q", "sarsa-lambda") and not (
            update["terminated"] or update["truncated"]
        ):
            assert update["other_updates"] == []


@pytest.mark.parametrize(("alpha", "epsilon"), SCHEDULES)
def test_backward_pass_matches_q_table(alpha, epsilon):
    episode, repeat_count = [], 0
    for q, update, q_after in iter_updates("monte-carlo", alpha, epsilon):
        episode.append((update["state"], update["action"], update["reward"]))
        if backward_pass := update["backward_pass"]:
            assert (backward_pass["bootstrap_value"] is None) == update["terminated"]
            assert [row["t"] for row in backward_pass["rows"]] == list(
                reversed(range(len(episode)))
            )
            for row in backward_pass["rows"]:
                t, pair = row["t"], (row["state"], row["action"])
                terms = [reward for _, _, reward in episode[t:]] + [
                    backward_pass["bootstrap_value"] or 0
                ]
                g = sum(GAMMA**k * term for k, term in enumerate(terms))
                assert row["return"] == pytest.approx(g)
                assert row["reward"] + GAMMA * row["next_return"] == pytest.approx(g)
                is_first_visit = pair not in [step[:2] for step in episode[:t]]
                assert ("new_value" in row) == is_first_visit
                repeat_count += not is_first_visit
                if is_first_visit:
                    q[pair] = row["old_value"] + row["alpha"] * (g - row["old_value"])
                    assert row["new_value"] == pytest.approx(q[pair])
            episode = []
        np.testing.assert_allclose(q, q_after, atol=1e-10)
    assert repeat_count


def test_dyna_q_without_planning_has_only_the_direct_update():
    session = Session(make_config({"rule": "dyna-q", "planning_steps": 0, "initial_q": 3}))
    for _ in range(30):
        session.advance(steps=1)
        update = session.panel_runs[0].history.last_update
        assert update["other_updates"] == []
        assert update["td_update"]["new_value"] == pytest.approx(
            session.panel_runs[0].trainer.q[0, update["state"], update["action"]]
        )


def test_exploratory_selection_means_non_greedy_action():
    selections = set()
    for q, update, _ in iter_updates("q-learning"):
        row = q[update["state"]]
        expected = "greedy" if row[update["action"]] == row.max() else "exploratory"
        assert update["selection"] == ("uniform" if row.min() == row.max() else expected)
        selections.add(update["selection"])
    assert selections == {"uniform", "greedy", "exploratory"}
