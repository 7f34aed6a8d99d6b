"""Timing shared by the benchmarks."""

import time
from typing import Any, NamedTuple

import numpy as np


class Timing(NamedTuple):
    wall: float
    cpu: float  # of all the process's threads together
    result: Any


def time_call(function, *arguments, repeats=1, **options):
    """The least seconds that `work(*arguments, **options)` takes, and its last result."""
    walls, cpus = [], []
    for _ in range(repeats):
        result = None  # or the last one would add to the peak of memory
        wall, cpu = time.perf_counter(), time.process_time()
        result = function(*arguments, **options)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return Timing(min(walls), min(cpus), result)


def measure_interleaved(contenders, rounds):
    """{name: its speed in each round}, after one round to warm up.

    A shared machine's speed drifts by as much as half, so compare speeds within a round, and
    take the median of those ratios.
    """
    speeds = [[timer() for timer in contenders.values()] for _ in range(rounds + 1)]
    return dict(zip(contenders, np.transpose(speeds[1:]), strict=True))
