"""The user-defined rule and simulator that two of the version 1 fixtures were saved with."""

import glie


class DelayedQLearning(glie.QLearning):
    """Q-learning that keeps a scalar, a table and a resizable list in its memory."""

    scale: float = 0.5

    def memory(self, task):
        return {
            "reward_sum": 0.0,
            "negative_counts": glie.Table((task.n_states, task.n_actions), int),
            "notes": glie.Table((4,), [("state", "int64"), ("action", "int64")], grows=True),
        }

    @glie.kernel
    def update(learner, step):
        row = glie.append_row(learner, "notes")
        row.state, row.action = step.state, step.action
        next_value = 0.0 if step.terminated else glie.best_value(learner, step.next_state)
        glie.move_towards(
            learner, step.state, step.action, step.reward + learner.gamma * next_value
        )
        learner.reward_sum += step.reward
        learner.negative_counts[step.state, step.action] += step.reward < 0
        if step.terminated or step.truncated:
            for index in range(learner.n_notes):
                visited = learner.notes[index]
                learner.q[visited.state, visited.action] += (
                    0.01 * learner.scale * learner.reward_sum
                )
            learner.n_notes, learner.reward_sum = 0, 0.0


def reset(rng):
    return 0


def step(position, action, rng):
    position = min(max(position + action - 1 - int(rng.random() < 0.5), 0), 7)
    return position, -1.0, position == 7


ladder = glie.Simulator(reset, step, states=8, actions=4, name="ladder")
