"""Two rules of your own, compiled like the built-in ones.

glie train cliff --rule examples/own_rule.py:Cautious:caution=0.05
glie train FrozenLake-v1 --rule examples/own_rule.py:Hysteretic
"""

import glie


class Cautious(glie.OneStep):
    """Q-learning that expects the worst next action with probability `caution`."""

    caution: float = 0.1

    @glie.kernel
    def target(me, step):
        best = worst = glie.best_value(me, step.next_state)
        for action in range(me.n_actions):
            if me.legal[step.next_state, action]:
                worst = min(worst, me.q[step.next_state, action])
        return step.reward + me.gamma * (best + me.caution * (worst - best))


class Hysteretic(glie.Rule):
    """Q-learning that scales the step size of negative TD errors, and counts them."""

    negative_scale: float = 0.5

    off_policy = True

    def check(self):
        if not 0 <= self.negative_scale <= 1:
            raise glie.GlieError(f"negative_scale must be from 0 to 1, not {self.negative_scale}.")

    def memory(self, task):
        return {"negative_counts": glie.Table((task.n_states, task.n_actions), int)}

    @glie.kernel
    def update(me, step):
        s, a = step.state, step.action
        next_value = 0.0 if step.terminated else glie.best_value(me, step.next_state)
        error = step.reward + me.gamma * next_value - me.q[s, a]
        me.negative_counts[s, a] += error < 0
        scale = me.negative_scale if error < 0 else 1
        me.q[s, a] += glie.step_size(me, me.visits[s, a]) * scale * error
