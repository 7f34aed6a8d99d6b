"""Print a hash of the Q-table of every rule through every runner.

A refactoring must leave the output unchanged: run this before and after it on one machine, and
compare with `diff`. Hashes can differ between processors, whose `exp` and `pow` round differently.
"""

import hashlib
import math

import gymnasium
import numpy as np

import glie

RULES = [
    *("sarsa", "q-learning", "expected-sarsa", "double-q-learning", "monte-carlo"),
    *("monte-carlo-es", "off-policy-monte-carlo", "n-step-sarsa", "tree-backup", "sarsa-lambda"),
    *("q-lambda", "dyna-q", "dyna-q-plus", "prioritised-sweeping", "monte-carlo-prediction"),
    *("td0:alpha=1/n^0.6", "n-step-td:alpha=1/n^0.6", "td-lambda:alpha=1/n^0.6"),
    *("off-policy-prediction", "q-learning:temperature=0.5", "q-learning:ucb=1"),
]
BUDGET = {"gamma": 0.9, "steps": 3000, "seeds": 3}


def step_corridor(position, action, rng):
    position = min(max(position + action - 1 - int(rng.random() < 0.5), 0), 7)
    return position, -1.0, position == 7


class CorridorEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(8)
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return 0, {}

    def step(self, action):
        self.position, reward, terminated = step_corridor(self.position, action, self.np_random)
        return self.position, reward, terminated, False, {}


def train_agent(rule):
    agent = glie.Agent(glie.train("four-by-three", rule, **BUDGET).rule, 5, 4, gamma=0.9)
    for t in range(500):
        action = agent.act(t % 5)
        agent.learn(t % 5, action, math.cos(t + action), (t + 1) % 5, t % 10 == 9)
    return agent


def main():
    simulator = glie.Simulator(lambda rng: 0, step_corridor, states=8, actions=4, max_steps=20)
    game = glie.make("prisoners-dilemma", max_steps=20)
    log = glie.sample_log("four-by-three", episodes=50)
    runners = {
        "model": lambda rule: glie.train("four-by-three", rule, **BUDGET),
        "simulator": lambda rule: glie.train(simulator, rule, **BUDGET),
        "python": lambda rule: glie.train(glie.make(CorridorEnv(), max_steps=20), rule, **BUDGET),
        "game": lambda rule: glie.train(game, rule, **BUDGET),
        "agent": train_agent,
        "log": lambda rule: glie.fit(log, rule, gamma=0.9),
    }
    for rule in RULES:
        for name, train in runners.items():
            try:
                q = np.ascontiguousarray(train(rule).q)
                digest = hashlib.sha256(q.tobytes()).hexdigest()[:16]
            except glie.GlieError:
                digest = "unsupported"
            print(f"{rule:30}{name:12}{digest}", flush=True)


if __name__ == "__main__":
    main()
