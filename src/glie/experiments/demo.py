"""The two experiments of `glie demo`, on the 5×5 grid world."""

from collections.abc import Callable
from typing import NamedTuple

from glie.evaluation.grade import Grade
from glie.rules.monte_carlo import MonteCarlo
from glie.rules.td import QLearning, Sarsa
from glie.training.trainer import ProgressCallback, Trainer
from glie.worlds.registry import make_builtin_world


class DemoResults(NamedTuple):
    """The grades of the demo.

    Attributes:
        trap: SARSA and Q-learning after a short budget, and then both after a long one.
        glie: Monte Carlo with a fast decay of ε at two budgets, and then with a slow decay.
    """

    trap: list[Grade]
    glie: list[Grade]


def run_demo_experiments(seed: int, progress: Callable[[float], None]) -> DemoResults:
    world, grades = make_builtin_world("gridworld"), list[Grade]()
    experiments = [
        *(
            (rule_class(alpha=0.01, epsilon=0.1), episodes, 1000)
            for episodes in (100, 1000)
            for rule_class in (Sarsa, QLearning)
        ),
        *(
            (MonteCarlo(alpha="1/n", epsilon=epsilon), episodes, 100)
            for epsilon in ("1/k", "1/k^0.25")
            for episodes in (500, 5000)
        ),
    ]

    def report_progress() -> None:
        progress((len(grades) + trainer.share_done) / len(experiments))

    for rule, episodes, seed_count in experiments:
        trainer = Trainer(world, rule, episodes=episodes, seeds=seed_count, seed=seed)
        trainer.run([ProgressCallback(report_progress)])
        grades.append(Grade(trainer))
    return DemoResults(grades[:4], grades[4:])
