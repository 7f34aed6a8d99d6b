"""Q-learning in a simulator beside a hand-written Numba loop, and in a Python environment beside
the usual tutorial loop. Times are CPU times, on one core.

python benchmarks/simulator.py
"""

from functools import partial

import gymnasium
import numba
import numpy as np
from tables import print_header, print_row
from timing import measure_interleaved, time_call

import glie

ALPHA, EPSILON, GAMMA, LIMIT = 0.1, 0.1, 0.99, 200
RULE = glie.QLearning(alpha=ALPHA, epsilon=EPSILON)
SIZE = 20


def reset(rng):
    return 0, 0


def step_queues(state, action, rng):
    """Two queues, and one server who picks between them."""
    first, second = state
    if action == 0 and first > 0 and rng.random() < 0.7:
        first -= 1
    elif action == 1 and second > 0 and rng.random() < 0.5:
        second -= 1
    first = min(first + (rng.random() < 0.3), SIZE - 1)
    second = min(second + (rng.random() < 0.2), SIZE - 1)
    return (first, second), -1.0 * first - 2.0 * second, False


def step_inventory(state, order, rng):
    """A shop with Poisson demand and a weekly cycle."""
    stock, day = state
    stock = min(stock + order, SIZE - 1)
    sold = min(stock, rng.poisson(5.0 if day >= 5 else 2.0))
    return (stock - sold, (day + 1) % 7), 5.0 * sold - 2.0 * order - 0.1 * stock, False


@numba.njit(inline="always")
def select_action(row):
    if np.random.random() < EPSILON:
        return np.random.randint(len(row))
    best = 0
    for action in range(1, len(row)):
        if row[action] > row[best]:
            best = action
    return best


@numba.njit(inline="always")
def compute_max(row):
    best = row[0]
    for action in range(1, len(row)):
        best = max(best, row[action])
    return best


@numba.njit
def run_handwritten_queues(steps):
    q = np.zeros((SIZE, SIZE, 2))
    for _ in range(steps // LIMIT):
        a, b = 0, 0
        for _ in range(LIMIT):
            action, first, second = select_action(q[a, b]), a, b
            if action == 0 and first > 0 and np.random.random() < 0.7:
                first -= 1
            elif action == 1 and second > 0 and np.random.random() < 0.5:
                second -= 1
            first = min(first + (np.random.random() < 0.3), SIZE - 1)
            second = min(second + (np.random.random() < 0.2), SIZE - 1)
            target = -1.0 * first - 2.0 * second + GAMMA * compute_max(q[first, second])
            q[a, b, action] += ALPHA * (target - q[a, b, action])
            a, b = first, second
    return q


@numba.njit
def run_handwritten_inventory(steps):
    q = np.zeros((SIZE, 7, 8))
    for _ in range(steps // LIMIT):
        before, day = 0, 0
        for _ in range(LIMIT):
            order = select_action(q[before, day])
            stock = min(before + order, SIZE - 1)
            sold = min(stock, np.random.poisson(5.0 if day >= 5 else 2.0))
            after, tomorrow = stock - sold, (day + 1) % 7
            target = (
                5.0 * sold - 2.0 * order - 0.1 * stock + GAMMA * compute_max(q[after, tomorrow])
            )
            q[before, day, order] += ALPHA * (target - q[before, day, order])
            before, day = after, tomorrow
    return q


def make_lake():
    """Behind a wrapper that may change rewards, the model is not trusted, so the env is stepped."""
    return gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake8x8-v1"), float)


def make_taxi():
    """Its `P` does not describe the fickle passenger, so it is stepped too."""
    return gymnasium.make("Taxi-v4", fickle_passenger=True)


def run_tutorial_loop(env, steps):
    rng = np.random.default_rng(0)
    q = np.zeros((env.observation_space.n, env.action_space.n))
    state, _ = env.reset(seed=0)
    for _ in range(steps):
        action = env.action_space.sample() if rng.random() < EPSILON else int(np.argmax(q[state]))
        after, reward, terminated, truncated, _ = env.step(action)
        target = reward + GAMMA * np.max(q[after]) * (not terminated)
        q[state, action] += ALPHA * (target - q[state, action])
        state = env.reset()[0] if terminated or truncated else after


def train_with_glie(world, steps):
    glie.train(world, RULE, gamma=GAMMA, steps=steps, workers=1)


def print_speeds(name, world, baseline, steps):
    contenders = {
        "glie": lambda: steps / time_call(train_with_glie, world, steps).cpu,
        "hand": lambda: steps / time_call(baseline, steps).cpu,
    }
    glie_speed, peer_speed = measure_interleaved(contenders, rounds=7).values()
    speeds = (f"{np.median(speed):,.0f}" for speed in (glie_speed, peer_speed))
    print_row(name, *speeds, f"{np.median(glie_speed / peer_speed):.2f}")


def main():
    print_header("Steps a second", "glie", "By hand", "Ratio")
    for step, states, actions, baseline in (
        (step_queues, (SIZE, SIZE), 2, run_handwritten_queues),
        (step_inventory, (SIZE, 7), 8, run_handwritten_inventory),
    ):
        world = glie.Simulator(reset, step, states=states, actions=actions, max_steps=LIMIT)
        assert world.compiled, world.notes
        print_speeds(f"{step.__name__.removeprefix('step_')}, compiled", world, baseline, 5_000_000)
    for make in (make_taxi, make_lake):
        world = glie.make(make())
        assert world.model is None
        print_speeds(
            f"{make.__name__.removeprefix('make_')}, in Python",
            world,
            partial(run_tutorial_loop, make()),
            40_000,
        )


if __name__ == "__main__":
    main()
