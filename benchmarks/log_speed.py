"""How long reading and fitting a CSV log take beside polars alone, and their peak memory.

python benchmarks/log_speed.py [--rows 1000000 10000000] [--shapes plain text]
"""

import argparse
import itertools
import multiprocessing
import tempfile
import threading
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from tables import print_header, print_row
from timing import time_call

import glie

SHAPES = {
    "plain": "s,a,r,sp with 10,000 states, 8 actions and 5 successors",
    "dense": "the same where any state may follow any other",
    "sparse": "the same with ids of up to 12 digits",
    "text": "the same with text labels",
    "episodes": "episode,state,action,reward,done",
    "interleaved": "the same with 1,000 episodes open at a time",
    "recorded": "the eight columns of glie train --record",
}
STATES, ACTIONS, LENGTH = 10_000, 8, 50
JOBS = {
    "polars alone": pl.read_csv,
    "read": lambda path: glie.read_log(path),
    "read, fit, solve": lambda path: glie.fit(path),
    "the same, with the held-out gain": lambda path: glie.fit(path).gain,
}


def write_log(shape: str, n: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    log = glie.sample_log(glie.make("garnet", states=STATES, actions=ACTIONS, max_steps=n), steps=n)
    visited = pl.Series(np.append(log.state, log.next_state[-1]))
    a, r = pl.Series(log.action), (log.reward + rng.normal(size=n)).round(3)
    if shape == "dense":
        visited = pl.Series(rng.integers(STATES, size=n + 1))
    if shape == "sparse":
        visited = pl.Series(rng.integers(10**12, size=STATES)).gather(visited)
    if shape == "text":
        visited, a = "room " + visited.cast(pl.String), "do " + a.cast(pl.String)
    s, sp = visited[:-1], visited[1:]
    episode, step = np.divmod(np.arange(n), LENGTH)
    done = step == LENGTH - 1
    if shape in ("plain", "dense", "sparse", "text"):
        frame = pl.DataFrame({"s": s, "a": a, "r": r, "sp": sp})
    else:
        frame = pl.DataFrame({"episode": episode, "state": s, "action": a, "reward": r})
        frame = frame.with_columns(done=done)
    if shape == "interleaved":
        frame = frame[np.lexsort((step, episode // 1000))]
    if shape == "recorded":
        frame = frame.with_columns(next_state=sp, truncated=False, action_probability=0.125)
    frame.write_csv(path)


def measure_job(path: Path, job: str) -> tuple[float, float, int]:
    """The best wall and CPU seconds of two runs of a job, and the peak of memory in bytes."""
    peak, finished = 0, threading.Event()

    def poll_memory() -> None:
        nonlocal peak
        while not finished.wait(0.02):
            peak = max(peak, psutil.Process().memory_info().rss)

    threading.Thread(target=poll_memory).start()
    first = time_call(JOBS[job], path)[:2]
    finished.set()
    return *np.minimum(first, time_call(JOBS[job], path)[:2]), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**7])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["plain", "episodes"])
    options = parser.parse_args()
    print_header(
        "Log", "Job", "Rows", "Seconds", "Wall ÷ polars", "CPU ÷ polars", "Peak GB", labels=2
    )
    # A process for each job, so that one's memory does not count against the next.
    pool = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with pool, tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "log.csv")
        for shape, n in itertools.product(options.shapes, options.rows):
            pool.apply(write_log, (shape, n, path))
            results = {job: pool.apply(measure_job, (path, job)) for job in JOBS}
            base_wall, base_cpu, _ = results["polars alone"]
            for job, (wall, cpu, peak) in results.items():
                ratios = f"{wall / base_wall:.1f}", f"{cpu / base_cpu:.1f}"
                print_row(SHAPES[shape], job, f"{n:,}", f"{wall:.2f}", *ratios, f"{peak / 1e9:.2f}")


if __name__ == "__main__":
    main()
