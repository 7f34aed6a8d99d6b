"""How near the default settings get: `python benchmarks/defaults.py [SEEDS]`."""

import sys

import numpy as np
from tables import print_header, print_row

import glie

WORLDS = ["gridworld", "FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1"]


def main(seeds=20):
    print_header("World", "Rule", "Median gap", "Worst gap", "Within 1%", "Trapped", labels=2)
    for world in WORLDS:
        for rule in ("q-learning", "sarsa", "monte-carlo"):
            grade = glie.train(world, rule, seeds=int(seeds), seed=1000).grade()
            gaps = grade.relative_gap
            cells = f"{np.median(gaps):.1%}", f"{gaps.max():.1%}", f"{(gaps <= 0.01).mean():.0%}"
            print_row(world, rule, *cells, grade.trapped.sum())


if __name__ == "__main__":
    main(*sys.argv[1:])
