"""Decomposes one step's update into terms that a reader can check.

Old and new values are read from the learner's tables. α and the bootstrap values come from the
learner's own kernels, called on a copy of its state in the middle of the step.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glie.kernels.learner import NO_INDEX
from glie.lab.learner_inspection import inspect_learner
from glie.rules.double_q import DoubleQLearning
from glie.rules.model_based.empirical_model import ModelBasedRule
from glie.rules.monte_carlo import MonteCarlo
from glie.rules.n_step import NStepRule
from glie.training.trainer import Trainer
from glie.utils.array_types import NamedArrays
from glie.utils.validation import MAX_COUNT

MAX_EXPLANATION_ROWS = 200
_TRANSITION_FIELDS = ("state", "action", "reward", "next_state", "terminated", "truncated")

type JsonDict = dict[str, Any]


class BootstrapTerm(NamedTuple):
    """The estimate that replaces all later rewards in a target: its formula and its value."""

    formula: str
    value: float


def explain_last_update(
    trainer: Trainer, before: NamedArrays, trajectory: NDArray[np.void]
) -> JsonDict:
    """Explain the last transition of the episode `trajectory`, given the state `before` it."""
    step, transition = _LastStep(trainer, before, trajectory), trajectory[-1]
    explanation: JsonDict = {
        **{name: transition[name].item() for name in _TRANSITION_FIELDS},
        "probability": float(transition["chance"]),
        "selection": step.classify_action(),
        "gamma": trainer.gamma,
        "episode_length": len(trajectory),
        "td_update": None,
        "backward_pass": None,
        "other_updates": [],
        "other_update_count": 0,
    }
    if isinstance(trainer.rule, MonteCarlo):
        return explanation | {
            "backward_pass": step.explain_backward_pass() if step.is_episode_over else None
        }
    if isinstance(trainer.rule, DoubleQLearning):
        return explanation | {"td_update": step.explain_double_q_update()}
    n = trainer.rule.n if isinstance(trainer.rule, NStepRule) else 1
    return explanation | (
        step.explain_td_update(n) if len(trajectory) >= n or step.is_episode_over else {}
    )


class _LastStep:
    def __init__(self, trainer: Trainer, before: NamedArrays, trajectory: NDArray[np.void]) -> None:
        self.trainer, self.before, self.trajectory = trainer, before, trajectory
        self.after = trainer.get_state()[0]
        self.terminated = bool(trajectory[-1]["terminated"])
        self.is_episode_over = self.terminated or bool(trajectory[-1]["truncated"])
        self.next_state = int(trajectory[-1]["next_state"])
        self.pairs = trajectory["state"] * trainer.world.n_actions + trajectory["action"]
        # The state that the update read: the step is counted, but Q and the episode count are old.
        pending_fields = ["q", "episodes", *["state_visits"] * trainer.rule.episodic]
        unchanged = {f"learner.{name}": before[f"learner.{name}"] for name in pending_fields}
        self.mid_step_trainer = self._copy_trainer(
            self.after | unchanged | {"learner.age": before["learner.age"] + 1}
        )

    def classify_action(self) -> str:
        """Classify the action. Under ε-greedy, only non-greedy ones have below-uniform odds."""
        relative_probability = self.trajectory[-1]["chance"] * self.trainer.world.n_actions
        if abs(relative_probability - 1) < 1e-12:
            return "uniform"
        return "exploratory" if relative_probability < 1 else "greedy"

    def explain_td_update(self, n: int) -> JsonDict:
        """Explain the update of the pair that is `n` steps old, and list other changed pairs."""
        recent, q, after = (
            self.trajectory[-n:],
            self.mid_step_trainer.q[0].copy(),
            self.trainer.q[0],
        )
        s, a, pairs = int(recent[0]["state"]), int(recent[0]["action"]), self.pairs[-n:]
        update_count = self.trainer.visits[0, s, a] - np.count_nonzero(pairs[1:] == pairs[0])
        update = self._build_td_update(
            recent, q[s, a], update_count, None if self.terminated else self._get_bootstrap_term()
        )
        # Planning, or the n-step updates flushed at the episode's end, may update this pair again.
        if not (isinstance(self.trainer.rule, ModelBasedRule) or (self.is_episode_over and n > 1)):
            update["new_value"] = float(after[s, a])
        q[s, a] = update["new_value"]
        changed_pairs = np.argwhere(~np.isclose(q, after, rtol=1e-13, atol=0)).tolist()
        return {
            "td_update": update,
            "other_updates": [
                [s, a, float(q[s, a]), float(after[s, a])]
                for s, a in changed_pairs[:MAX_EXPLANATION_ROWS]
            ],
            "other_update_count": len(changed_pairs),
        }

    def explain_double_q_update(self) -> JsonDict:
        s, a, next_state = self.trajectory[["state", "action", "next_state"]][-1].item()
        q_tables = self.before["learner.q_tables"][0]
        counts = self.after["learner.update_counts"][0, s, :, a]
        i = int(np.argmax(counts - self.before["learner.update_counts"][0, s, :, a]))
        updated_name, other_name = ("Q₁", "Q₂")[i], ("Q₁", "Q₂")[1 - i]
        new_value = float(self.after["learner.q_tables"][0, s, i, a])
        # The learner broke argmax ties at random, so find the candidate that gives its result.
        candidate_values = q_tables[
            next_state, 1 - i, q_tables[next_state, i] == q_tables[next_state, i].max()
        ].tolist()
        formula = f"{other_name}(S′,argmax {updated_name})"
        updates = (
            self._build_td_update(
                self.trajectory[-1:],
                q_tables[s, i, a],
                counts[i],
                None if self.terminated else BootstrapTerm(formula, value),
            )
            for value in candidate_values
        )
        return min(updates, key=lambda update: abs(update["new_value"] - new_value)) | {
            "table": updated_name,
            "new_value": new_value,
        }

    def explain_backward_pass(self) -> JsonDict:
        """Return the episode's last steps, newest first, each with its return and its update."""
        bootstrap_value = (
            None
            if self.terminated
            else inspect_learner(self.mid_step_trainer, state=self.next_state).policy_value
        )
        first_visits = set(np.unique(self.pairs, return_index=True)[1].tolist())
        old_q, new_q, counts = (
            self.mid_step_trainer.q[0],
            self.trainer.q[0],
            self.after["learner.n_returns"][0],
        )
        g, rows = bootstrap_value or 0.0, []
        for t in range(len(self.trajectory))[::-1][:MAX_EXPLANATION_ROWS]:
            s, a, reward = self.trajectory[["state", "action", "reward"]][t].item()
            next_return, g = g, reward + self.trainer.gamma * g
            row = {
                "t": t,
                "state": s,
                "action": a,
                "reward": reward,
                "next_return": next_return,
                "return": g,
            }
            if t in first_visits:
                alpha = inspect_learner(self.mid_step_trainer, update_count=counts[s, a]).alpha
                row |= {
                    "old_value": float(old_q[s, a]),
                    "alpha": alpha,
                    "new_value": float(new_q[s, a]),
                }
            rows.append(row)
        return {
            "bootstrap_value": bootstrap_value,
            "rows": rows,
            "omitted_count": len(self.trajectory) - len(rows),
        }

    def _build_td_update(
        self,
        transitions: NDArray[np.void],
        old_value: float,
        update_count: int,
        bootstrap: BootstrapTerm | None,
    ) -> JsonDict:
        alpha = inspect_learner(self.mid_step_trainer, update_count=update_count).alpha
        target = bootstrap.value if bootstrap else 0.0
        for reward in transitions["reward"][::-1].tolist():
            target = reward + self.trainer.gamma * target
        return {
            "table": "Q",
            "state": int(transitions[0]["state"]),
            "action": int(transitions[0]["action"]),
            "old_value": float(old_value),
            "alpha": alpha,
            "rewards": transitions["reward"].tolist(),
            "bootstrap": bootstrap and bootstrap._asdict(),
            "target": target,
            "new_value": float(old_value + alpha * (target - old_value)),
        }

    def _get_bootstrap_term(self) -> BootstrapTerm:
        if self.trainer.rule.looks_ahead:
            return BootstrapTerm(
                "Q(S′,A′)",
                float(self.mid_step_trainer.q[0, self.next_state, self._get_next_action()]),
            )
        quantities = inspect_learner(self.mid_step_trainer, state=self.next_state)
        if self.trainer.rule.off_policy:
            return BootstrapTerm("max Q(S′,·)", quantities.best_value)
        return BootstrapTerm("Σ π·Q(S′,·)", quantities.policy_value)

    def _get_next_action(self) -> int:
        if (action := self.after["learner.pending_action"][0]) != NO_INDEX:
            return int(action)
        # The learner discards A′ on truncation, so replay the step without the time limit.
        untruncated = self._copy_trainer(self.before)
        untruncated.runner.world_states.update_settings({"time_limit": MAX_COUNT})
        untruncated.run(steps=self.trainer.steps, workers=1)
        return int(untruncated.runner.learners[0]["pending_action"][0])

    def _copy_trainer(self, arrays: NamedArrays) -> Trainer:
        trainer = self.trainer.copy()
        trainer.set_state(arrays, None)
        return trainer
