"""Learning speed through `glie.train`, beside the C yardstick and other libraries.

    python benchmarks/learn.py [WORD ...]     only the rows whose names hold every word

Peers are timed when GLIE_PEERS names the Python of their environment, as `make bench` does.
"""

import os
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import geometric_mean
from subprocess import PIPE, Popen

import gymnasium
import numpy as np
import yardstick
from experiments import run_cliff_comparison
from simulator import run_tutorial_loop
from tables import print_header, print_row
from timing import measure_interleaved, time_call

import glie

CONSTANT = {"alpha": 0.1, "epsilon": 0.1}
HEADLINE = ["Taxi-v4", "FrozenLake8x8-v1", "CliffWalking-v1"]
STEPS = 32_000_000  # of all seeds together
ROUNDS = 7


def get_garnet_factory(states, actions, branching):
    return lambda: glie.make("garnet", states=states, actions=actions, branching=branching)


def get_grid_factory(side):
    rows = ["." * side] * (side - 1) + ["." * (side - 1) + "G"]
    return lambda: glie.grid(rows, slip=0.2, step_reward=-1, start_anywhere=True)


def make_bandit():
    rewards = np.linspace(0, 1, 20).reshape(2, 10)
    return glie.MDP.from_arrays(np.tile([0.0, 1.0], (2, 10, 1)), rewards, terminal=[1])


# name: (world, seeds)
ROWS = {
    **{name: (lambda name=name: glie.make(name), 16) for name in HEADLINE},
    "Taxi-v4, 1 seed": (lambda: glie.make("Taxi-v4"), 1),
    "gridworld, 10,000 seeds": (lambda: glie.make("gridworld"), 10_000),
    "one-step episodes, 10 actions": (make_bandit, 16),
    "10 states, 2 actions, endless": (get_garnet_factory(10, 2, 3), 16),
    "100 states, 50 actions": (get_garnet_factory(100, 50, 1), 16),
    "100 states, 500 actions": (get_garnet_factory(100, 500, 2), 16),
    "1,000 states, 100 outcomes": (get_garnet_factory(1000, 4, 100), 16),
    "masks: gambler, 50 actions": (lambda: glie.make("gambler"), 16),
    "masks: inventory, 21 actions": (lambda: glie.make("inventory"), 16),
    "grid of 10⁴ states": (get_grid_factory(100), 16),
    "grid of 10⁶ states": (get_grid_factory(1000), 4),
    "random, 10⁶ states": (get_garnet_factory(10**6, 4, 2), 4),
}


# column: (numerator, denominator)
RATIOS = {
    "÷ C": ("glie", "C"),
    "÷ mdplib": ("glie", "mdplib"),
    "÷ JAX": ("glie", "jax"),
    "2 cores ÷ JAX on 2": ("two cores", "jax-two-cores"),
    "2 cores ÷ 1": ("two cores", "glie"),
    "defaults ÷ constant": ("defaults", "glie"),
    "SARSA ÷ C": ("sarsa", "C"),
    "MC ÷ C": ("monte-carlo", "C"),
}


def make_timer(world, rule, seeds, workers=1):
    steps = STEPS // -(-world.n_actions // 100) * workers // seeds
    options = {"gamma": 0.99, "steps": steps, "seeds": seeds, "workers": workers}
    return lambda: steps * seeds / time_call(glie.train, world, rule, **options).wall


@contextmanager
def start_peer(*arguments):
    if not os.environ.get("GLIE_PEERS"):
        yield lambda: np.nan
        return
    command = [os.environ["GLIE_PEERS"], Path(__file__).with_name("peers.py"), *arguments]
    peer_environment = os.environ | {"TQDM_DISABLE": "1"}
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=peer_environment) as process:

        def measure_speed():
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield measure_speed


def save_for_peers(world, path):
    tables = zip(
        ("total", "next_state", "reward", "ends"), yardstick.pad_outcomes(world), strict=True
    )
    metadata = {"n_actions": world.n_actions, "limit": world.time_limit}
    np.savez(path, starts=np.flatnonzero(world.start), **metadata, **dict(tables))


def measure_speed(world, seeds):
    rule = glie.QLearning(**CONSTANT)
    with ExitStack() as stack:
        model = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model.npz")
        save_for_peers(world, model)
        contenders = {
            "mdplib": stack.enter_context(start_peer("mdplib", model)),
            "jax": stack.enter_context(start_peer("jax" if seeds > 1 else "jax-one-seed", model)),
            "defaults": make_timer(world, glie.QLearning(), seeds),
            "glie": make_timer(world, rule, seeds),
            "C": yardstick.make_timer(world, max(STEPS // seeds, 10**6)),
            "sarsa": make_timer(world, glie.Sarsa(**CONSTANT), seeds),
            "monte-carlo": make_timer(world, glie.MonteCarlo(**CONSTANT), seeds),
        }
        if seeds > 1:
            contenders["two cores"] = make_timer(world, rule, seeds, workers=2)
            contenders["jax-two-cores"] = stack.enter_context(start_peer("jax-two-cores", model))
        speeds = measure_interleaved(contenders, ROUNDS)
    return {"M steps/s": np.median(speeds["glie"]) / 1e6} | {
        column: np.median(speeds.get(numerator, np.nan) / speeds.get(denominator, np.nan))
        for column, (numerator, denominator) in RATIOS.items()
    }


def compare_with_python():
    print_header("glie ÷ Python", "bettermdptools", "tutorial loop")
    for name in HEADLINE:
        glie_speed, env = (
            make_timer(glie.make(name), glie.QLearning(**CONSTANT), 16),
            gymnasium.make(name),
        )

        def time_tutorial_loop(env=env):
            return 20_000 / time_call(run_tutorial_loop, env, 20_000).wall

        with start_peer("bettermdptools", name) as peer_speed:
            glie_speed, *others = measure_interleaved(
                {"glie": glie_speed, "peer": peer_speed, "loop": time_tutorial_loop}, 3
            ).values()
        print_figures(name, np.median(glie_speed / others, axis=1))
    with start_peer("cliff-comparison") as peer_speed:
        speeds = measure_interleaved(
            {"glie": lambda: 1 / time_call(run_cliff_comparison).wall, "peer": peer_speed}, 3
        )
    print_figures("cliff comparison, graded", [np.median(speeds["glie"] / speeds["peer"]), np.nan])


def print_figures(name, figures):
    cells = ("" if np.isnan(x) else f"{x:,.0f}" if x >= 20 else f"{x:.2f}" for x in figures)
    print_row(name, *cells)


def main(words=()):
    rows = {}
    for name, (build, seeds) in ROWS.items():
        if all(word in name for word in words):
            rows[name] = measure_speed(build(), seeds)
            if len(rows) == 1:
                print_header("Q-learning in", *rows[name])
            print_figures(name, rows[name].values())
            if list(rows) == HEADLINE:
                columns = np.transpose([list(figures.values()) for figures in rows.values()])
                print_figures("**geometric mean of those**", map(geometric_mean, columns))
    if not words:
        compare_with_python()


if __name__ == "__main__":
    main(sys.argv[1:])
