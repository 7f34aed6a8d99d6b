"""The reliability of `fit` and `evaluate_log`: logs sampled from worlds whose truth is known.

python benchmarks/logs.py [--repeats 100] [--worlds icu-sepsis inventory]
"""

import argparse
from collections import defaultdict
from dataclasses import replace

import numpy as np
from tables import print_header, print_row

import glie
from glie.offline.off_policy_evaluation import ESTIMATOR_NAMES
from glie.utils.policies import compute_uniform_policy

# World, its options, the behaviour's share of random actions (None: the clinicians), episodes.
CASES = [
    ("icu-sepsis", {}, None, (1_000, 10_000, 50_000)),
    ("FrozenLake-v1", {}, 1.0, (300, 3_000, 30_000)),
    ("FrozenLake-v1", {}, 0.2, (100, 1_000, 10_000)),
    ("inventory", {"max_steps": 50}, 1.0, (20, 200, 2_000)),
    ("inventory", {"max_steps": 50}, 0.1, (20, 200, 2_000)),
    ("garnet", {"max_steps": 50}, 0.5, (20, 200, 2_000)),
]
TARGET_SHIFT = 0.1  # the evaluated policy is the behaviour, moved this far towards the optimum


def make_case(name: str, options: dict, randomness: float | None, seed: int):
    """The world, its behaviour and its optimum. Each seed has a random MDP of its own."""
    world = glie.make(name, **options, **({"seed": seed} if name == "garnet" else {})).model
    solution = glie.solve(world)
    if randomness is None:
        return world, glie.clinicians_policy() * ~world.terminal[:, None], solution
    return (
        world,
        (1 - randomness) * solution.chances + randomness * compute_uniform_policy(world.legal),
        solution,
    )


def check_coverage(estimate: glie.Estimate, truth: float) -> float:
    """1 or 0, or NaN if there is no interval."""
    if estimate.interval is None:
        return np.nan
    return float(estimate.interval[0] <= truth <= estimate.interval[1])


def run_trial(world, behaviour, solution, episodes: int, seed: int) -> dict[str, float]:
    def evaluate_policy(policy) -> float:
        return glie.evaluate(world, policy).start_value

    log = glie.sample_log(world, behaviour, episodes=episodes, seed=seed)
    log_without_probabilities = replace(log, chance=None)
    cautious, plain = (
        glie.fit(log_without_probabilities, world=world, **fit_options)
        for fit_options in ({}, {"caution": 0})
    )
    results = {
        "steps": len(log),
        "behaviour": evaluate_policy(behaviour),
        "optimum": solution.start_value,
    }
    for name, fit in (("fitted", cautious), ("plain", plain)):
        results[name] = evaluate_policy(fit.policy_for(world, behaviour))
        results[f"{name} worse"] = results[name] < results["behaviour"]
    results["gain"] = check_coverage(cautious.gain, results["fitted"] - results["behaviour"])
    results["better"] = cautious.verdict == "better"
    results["wrongly better"] = results["better"] and results["fitted worse"]

    target = (1 - TARGET_SHIFT) * behaviour + TARGET_SHIFT * solution.chances
    for label, source, policy in (
        ("near, logged", log, target),
        ("near, estimated", log_without_probabilities, target),
        ("optimal, logged", log, solution.chances),
    ):
        estimates, truth = glie.evaluate_log(source, policy, world=world), evaluate_policy(policy)
        results |= {
            (label, method): check_coverage(estimates[method], truth) for method in ESTIMATOR_NAMES
        }
    return results


def format_coverage(results: list[float]) -> str:
    """How many intervals held the truth, of those given."""
    interval_count = np.count_nonzero(~np.isnan(results))
    return f"{np.nansum(results):.0f}/{interval_count}" if interval_count else "–"


def print_table(titles: list[str], rows: list[list[str]]) -> None:
    print_header(*titles)
    for cells in rows:
        print_row(*cells)


def main() -> None:
    names = list(dict.fromkeys(case[0] for case in CASES))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20, help="logs for each row")
    parser.add_argument("--worlds", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    fits, evaluations = [], defaultdict(list)
    for name, settings, randomness, sizes in (c for c in CASES if c[0] in options.worlds):
        cases = [make_case(name, settings, randomness, 0)] * options.repeats
        if name == "garnet":
            cases = [make_case(name, settings, randomness, seed) for seed in range(options.repeats)]
        behaviour_name = "clinicians" if randomness is None else f"ε = {randomness:g}"
        for episodes in sizes:
            trials = [run_trial(*cases[i], episodes, episodes + i) for i in range(options.repeats)]
            column = {key: [results[key] for results in trials] for key in trials[0]}
            mean = {key: np.mean(results) for key, results in column.items()}
            case = [f"{name}, {behaviour_name}", f"{episodes:,}"]
            fits.append(
                [
                    *case,
                    f"{mean['steps']:,.0f}",
                    *(f"{mean[key]:.4g}" for key in ("behaviour", "fitted", "optimum")),
                    *(f"{mean[key]:.0%}" for key in ("fitted worse", "plain worse", "better")),
                    f"{mean['wrongly better']:.0%}",
                    format_coverage(column["gain"]),
                ]
            )
            for label in dict.fromkeys(key[0] for key in column if isinstance(key, tuple)):
                evaluations[label].append(
                    [*case, *(format_coverage(column[label, m]) for m in ESTIMATOR_NAMES)]
                )
    first = ["World, behaviour", "Episodes"]
    values = ["Steps", "Behaviour", "Fitted", "Optimum", "Worse", "Worse, no caution"]
    print_table([*first, *values, "Says better", "Wrongly", "Gain interval holds"], fits)
    for label, rows in evaluations.items():
        print(f"\nPolicy and action probabilities: {label}")
        print_table([*first, *ESTIMATOR_NAMES], rows)


if __name__ == "__main__":
    main()
