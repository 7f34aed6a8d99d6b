"""The pricing baseline beside a hand-written Numba loop of it, and a thousand seeds on all cores.

python benchmarks/games.py [--seeds 1000]
"""

import argparse
import math

import numba
import numpy as np
from tables import print_header, print_row
from timing import measure_interleaved, time_call

import glie

ALPHA, BETA, GAMMA, STABLE_PERIODS = 0.15, 4e-6, 0.95, 100_000
ROUNDS, SEEDS_PER_ROUND = 7, 8


@numba.njit
def run_handwritten(profits, seed):
    """One seed's periods. It keeps each state's greedy price, as a careful author would."""
    np.random.seed(seed)
    m = len(profits)
    q = np.empty((2, m * m, m))
    for price in range(m):
        q[:, :, price] = profits[price].mean() / (1 - GAMMA)
    greedy = np.full((2, m * m), q[0, 0].argmax())
    prices = np.empty(2, np.int64)
    state, t, unchanged_periods = np.random.randint(m * m), 0, 0
    while unchanged_periods < STABLE_PERIODS:
        epsilon = math.exp(-BETA * t)
        for i in range(2):
            prices[i] = np.random.randint(m) if np.random.random() < epsilon else greedy[i, state]
        next_state = prices[0] * m + prices[1]
        t, unchanged_periods = t + 1, unchanged_periods + 1
        for i in range(2):
            target = (
                profits[prices[i], prices[1 - i]] + GAMMA * q[i, next_state, greedy[i, next_state]]
            )
            q[i, state, prices[i]] += ALPHA * (target - q[i, state, prices[i]])
            best = 0
            for price in range(1, m):
                if q[i, state, price] > q[i, state, best]:
                    best = price
            if best != greedy[i, state]:
                greedy[i, state], unchanged_periods = best, 0
        state = next_state
    return t


def measure_speed(function):
    """Periods a CPU second."""
    _, cpu, periods = time_call(function)
    return periods / cpu


def main(seeds=1000):
    game = glie.make("pricing")
    profits = np.array(game.payoffs[0])
    glie.train(game, steps=10).grade()
    contenders = {
        "glie": lambda: measure_speed(
            lambda: glie.train(game, seeds=SEEDS_PER_ROUND, workers=1).steps.sum()
        ),
        "hand": lambda: measure_speed(
            lambda: sum(run_handwritten(profits, seed) for seed in range(SEEDS_PER_ROUND))
        ),
    }
    glie_speed, peer_speed = measure_interleaved(contenders, ROUNDS).values()
    print_header("One core", "glie, M periods/s", "By hand, M periods/s", "Ratio")
    print_row(
        "pricing",
        *(
            f"{np.median(x):.1f}"
            for x in (glie_speed / 1e6, peer_speed / 1e6, glie_speed / peer_speed)
        ),
    )
    training, _, run = time_call(glie.train, game, seeds=seeds)
    grading, _, grade = time_call(run.grade)
    gain = f"{grade.profit_gain.mean():.4f} ± {grade.profit_gain.std() / math.sqrt(seeds):.4f}"
    print_header("All cores", "Seconds, graded", "Mean periods", "Profit gain ± standard error")
    print_row(f"{seeds:,} seeds", f"{training + grading:.1f}", f"{run.steps.mean():,.0f}", gain)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    main(parser.parse_args().seeds)
