"""What comparing and sweeping cost beyond the learning itself."""

import tracemalloc

import numpy as np
from tables import print_header, print_row
from timing import time_call

import glie
from glie.training.runners.compiled import build_training_loop
from glie.training.trainer import Trainer

CLIFF_RULES = [glie.Sarsa(alpha=0.5, epsilon=0.1), glie.QLearning(alpha=0.5, epsilon=0.1)]
GRID = {"alpha": np.linspace(0.1, 1, 10), "epsilon": np.linspace(0.02, 0.2, 10)}


def run_cliff_comparison():
    """2 rules × 100 seeds × 500 episodes: learned, graded, with every interval and test."""
    return glie.compare("cliff", CLIFF_RULES, episodes=500, seeds=100).to_dict()


def time_raw_training(world, budget, workers):
    """The trainer alone, on the sweep's own settings: nothing set up or graded is counted."""
    wall = cpu = steps = 0
    for alpha in GRID["alpha"]:
        for epsilon in GRID["epsilon"]:
            trainer = Trainer(
                world, glie.QLearning(alpha=alpha, epsilon=epsilon), seeds=100, **budget
            )
            timing = time_call(trainer.run, workers=workers)
            wall, cpu, steps = wall + timing.wall, cpu + timing.cpu, steps + trainer.steps.sum()
    return wall, cpu, steps


def print_sweep_rate(name, budget, workers):
    world = glie.make(name)
    glie.sweep(world, "q-learning", {"alpha": 0.5, "epsilon": 0.1}, seeds=4, **budget)
    loops = build_training_loop.cache_info().currsize
    wall, cpu, result = time_call(
        glie.sweep, world, "q-learning", GRID, seeds=100, workers=workers, **budget
    )
    loops = build_training_loop.cache_info().currsize - loops
    results = [*result.results, result.best.fresh]
    steps = sum(rule_result.scores["steps"].sum() for rule_result in results)
    raw_wall, raw_cpu, raw_steps = time_raw_training(world, budget, workers)
    share = steps / raw_steps
    ((unit, amount),) = budget.items()
    relative_rates = f"{share * raw_wall / wall:.0%}", f"{share * raw_cpu / cpu:.0%}"
    print_row(
        f"{name}, {amount:,} {unit}", workers, f"{steps / wall / 1e6:.1f}", *relative_rates, loops
    )


def measure_peak_megabytes(n_settings):
    tracemalloc.start()
    alphas = np.linspace(0.1, 1, n_settings)
    glie.sweep("cliff", "q-learning", {"alpha": alphas}, steps=200, seeds=100, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    run_cliff_comparison()
    wall, cpu, _ = time_call(run_cliff_comparison, repeats=5)
    print_header("Comparison, warm", "Seconds", "CPU seconds")
    print_row("cliff, 2 rules × 100 seeds × 500 episodes", f"{wall:.3f}", f"{cpu:.3f}")
    rates = "M steps/s", "Share of the raw rate", "The same by CPU time"
    print_header("Sweep of 100 settings × 100 seeds", "Threads", *rates, "Loops compiled")
    for workers in (1, 2):
        print_sweep_rate("cliff", {"episodes": 500}, workers)
    print_sweep_rate("cliff", {"steps": 50_000}, 2)
    measure_peak_megabytes(2)
    print_header("Sweep", "Peak MB")
    for n_settings in (30, 300):
        print_row(f"{n_settings} settings × 100 seeds", f"{measure_peak_megabytes(n_settings):.1f}")


if __name__ == "__main__":
    main()
