"""Every rule's speed on one core beside the C yardstick, and the cost of a step as worlds grow.

python benchmarks/rules.py
"""

import statistics
from functools import partial

import numpy as np
import yardstick
from tables import print_header, print_row
from timing import measure_interleaved, time_call

import glie
from glie.rules.registry import get_builtin_rules
from glie.training.trainer import Trainer

STEPS = 2_000_000  # for a one-step rule; others take fewer, by their work per step
SEEDS = 4
ROUNDS = 7
FIXED = {"alpha": 0.1, "epsilon": 0.1}  # as in the yardstick
WORLDS = ("FrozenLake8x8-v1", "CliffWalking-v1")
GROWING = (
    "n-step-sarsa",
    "sarsa-lambda",
    "q-lambda",
    "dyna-q",
    "dyna-q-plus",
    "prioritised-sweeping",
)


class UserTarget(glie.OneStep):
    @glie.kernel
    def target(learner, step):
        return step.reward + learner.gamma * glie.best_value(learner, step.next_state)


class UserUpdate(glie.Rule):
    @glie.kernel
    def update(learner, step):
        s, a = step.state, step.action
        next_value = 0.0 if step.terminated else glie.best_value(learner, step.next_state)
        error = step.reward + learner.gamma * next_value - learner.q[s, a]
        learner.q[s, a] += glie.step_size(learner, learner.visits[s, a]) * error


def make_fixed_rule(rule_class):
    return rule_class(
        **{
            name: value
            for name, value in FIXED.items()
            if name not in rule_class.unsupported_settings
        }
    )


def measure_steps_per_second(world, rule, steps, seeds=SEEDS):
    """Without compiling or laying out the tables."""
    trainer = Trainer(world, rule, gamma=0.99, steps=steps, seeds=seeds)
    trainer.runner.prepare()
    return steps * seeds / time_call(trainer.run, workers=1).wall


def measure_speed_and_ratio(worlds, rule, peer):
    """Geometric means over the worlds. `peer(world)` gives a function that times the peer."""
    steps, medians = int(STEPS / SEEDS / rule.work_per_step), []
    for world in worlds:
        contenders = {
            "own": partial(measure_steps_per_second, world, rule, steps),
            "other": peer(world),
        }
        rule_speed, peer_speed = measure_interleaved(contenders, ROUNDS).values()
        medians.append(np.median([rule_speed, rule_speed / peer_speed], axis=1))
    return map(statistics.geometric_mean, np.transpose(medians))


def make_ring(n_states):
    """Four moves round a ring, each with two outcomes and a random reward. Episodes start
    anywhere, so the whole table is in play."""
    rng = np.random.default_rng(0)
    state, action = np.divmod(np.arange(4 * n_states).repeat(2), 4)
    next_state = (
        state + np.array([-3, -1, 1, 3])[action] + np.tile([0, 1], 4 * n_states)
    ) % n_states
    probability, reward, terminated = (
        np.full(len(state), 0.5),
        rng.normal(size=len(state)),
        np.zeros(len(state), bool),
    )
    labels = {"state_labels": range(n_states), "action_labels": range(4)}
    return glie.MDP.from_outcomes(
        state, action, next_state, probability, reward, terminated, max_steps=100, **labels
    )


def main():
    worlds, rules = [glie.make(name) for name in WORLDS], get_builtin_rules()

    def make_c_timer(world):
        return yardstick.make_timer(world, STEPS)

    def make_builtin_timer(world):
        return partial(
            measure_steps_per_second, world, make_fixed_rule(glie.QLearning), STEPS // SEEDS
        )

    print_header("Rule", "M steps/s", "÷ C")
    rows = {name: make_fixed_rule(rule_class) for name, rule_class in rules.items()}
    rows["q-learning, softmax"] = glie.QLearning(alpha=0.1, temperature=0.1)
    rows["q-learning, UCB"] = glie.QLearning(alpha=0.1, ucb=1)
    for name, rule in rows.items():
        speed, ratio = measure_speed_and_ratio(worlds, rule, make_c_timer)
        print_row(name, f"{speed / 1e6:.1f}", f"{ratio:.2f}")

    print_header("A user's copy of Q-learning", "M steps/s", "÷ built-in")
    for name, rule_class in {"as a target": UserTarget, "as a whole update": UserUpdate}.items():
        speed, ratio = measure_speed_and_ratio(
            worlds, make_fixed_rule(rule_class), make_builtin_timer
        )
        print_row(name, f"{speed / 1e6:.1f}", f"{ratio:.2f}")

    rings = [make_ring(10**2), make_ring(10**6)]
    print_header("Nanoseconds a step", *(f"{world.n_states:,} states" for world in rings))
    for name in ("q-learning", *GROWING):
        costs = (
            1e9 / measure_steps_per_second(world, make_fixed_rule(rules[name]), 500_000, 1)
            for world in rings
        )
        print_row(name, *(f"{cost:,.0f}" for cost in costs))


if __name__ == "__main__":
    main()
