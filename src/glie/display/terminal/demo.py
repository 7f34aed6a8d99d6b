"""Output of `glie demo`: two lessons on the grid world, with the runs that demonstrate them."""

import numpy as np
from rich.columns import Columns
from rich.console import Group
from rich.text import Text

from glie.display.terminal.grid_maps import render_policy_map, render_q_value_map
from glie.display.terminal.printing import create_console, print_heading, print_table, print_trimmed
from glie.evaluation.grade import Grade
from glie.experiments.demo import DemoResults
from glie.utils.formatting import format_number, format_setting
from glie.worlds.grid.layout import GridLayout
from glie.worlds.mdp.model import MDP

RULE_TITLES = {"sarsa": "SARSA", "q-learning": "Q-learning", "monte-carlo": "Monte Carlo"}


def lessons_to_dict(lessons: DemoResults) -> dict[str, object]:
    """Return the JSON form of the demo's results."""
    return {
        "optimal_value": lessons.trap[0].optimal_value,
        "gamma": lessons.trap[0].trainer.gamma,
        **{name: list(map(_grade_to_dict, grades)) for name, grades in lessons._asdict().items()},
    }


def print_lessons(lessons: DemoResults) -> None:
    """Print the world, and each lesson's text and results."""
    sarsa, q_learning = lessons.trap[:2]
    world = sarsa.trainer.world
    assert isinstance(world, MDP)
    assert world.layout is not None
    print_heading("The world", "bold underline")
    print_trimmed("\n".join(f" {' '.join(row)}" for row in world.layout.text.splitlines()))
    _print_paragraph(
        f"From S, reach G (+100) and avoid X (−100). With γ = {format_setting(world.gamma)} "
        f"the best policy is worth {format_number(sarsa.optimal_value or 0)}. "
        "Every run below is graded exactly against that."
    )

    print_heading("Lesson 1: SARSA's exploration makes good moves look bad", "bold underline")
    _print_paragraph(
        "The median seed of each rule after 100 episodes, with α = 0.01 and ε = 0.1: its greedy "
        "moves, and the four Q-values of each cell near the start."
    )
    panels = [_render_panel(grade, world, world.layout) for grade in (sarsa, q_learning)]
    print_trimmed(Columns(panels, padding=(0, 2)))
    _print_paragraph(
        "SARSA backs up the action that it really takes next. When that is a random step into X, "
        "the good move before it turns negative, and bumping into the wall for ever at 0 looks "
        "better. Q-learning backs up the best action, so a random step never lowers the move "
        "before it."
    )
    _print_results(
        "rule", [RULE_TITLES[grade.trainer.rule.name] for grade in lessons.trap], lessons.trap
    )
    early_fraction, late_fraction = sarsa.trapped.mean(), lessons.trap[2].trapped.mean()
    _print_paragraph(
        f"The trap passes: {early_fraction:.0%} of seeds are in it early, "
        f"and {late_fraction:.0%} late."
    )

    print_heading("Lesson 2: Monte Carlo with ε = 1/k stalls", "bold underline")
    _print_paragraph(
        "To reach the optimum, ε must fall to 0 and yet every move must keep being tried (GLIE). "
        "With ε = 1/k, a move that is two random steps away is tried with probability about "
        "1/k² in episode k. That has a finite sum, so more episodes hardly help. "
        "A slower decay does."
    )
    _print_results("ε", [str(grade.trainer.rule.epsilon) for grade in lessons.glie], lessons.glie)
    _print_paragraph(
        "Try your own: glie train gridworld --rule monte-carlo --epsilon 1/k --episodes 1000"
    )


def _grade_to_dict(grade: Grade) -> dict[str, object]:
    return {
        "rule": grade.trainer.rule.name,
        "settings": grade.trainer.rule.json_settings,
        "episodes": int(grade.trainer.episodes[0]),
        "seeds": len(grade.trainer.seeds),
        "share_optimal": float(grade.optimal.mean()),
        "share_trapped": float(grade.trapped.mean()),
        "mean_greedy_value": float(grade.greedy_value.mean()),
    }


def _print_results(label_heading: str, labels: list[str], grades: list[Grade]) -> None:
    rows = (
        [
            label,
            f"{grade.trainer.episodes[0]:,}",
            f"{len(grade.trainer.seeds):,}",
            f"{grade.optimal.mean():.0%}",
            f"{grade.trapped.mean():.0%}",
            f"{grade.greedy_value.mean():.1f}",
        ]
        for label, grade in zip(labels, grades, strict=True)
    )
    print_table([label_heading, "episodes", "seeds", "optimal", "trapped", "greedy value"], rows)


def _render_panel(grade: Grade, world: MDP, layout: GridLayout) -> Group:
    """Render the greedy policy and the Q-values of the median seed."""
    i = grade.median_seed_index
    verdict = "trapped" if grade.trapped[i] else "optimal" if grade.optimal[i] else "not optimal"
    return Group(
        Text(f"{RULE_TITLES[grade.trainer.rule.name]}: {verdict}", "bold"),
        render_policy_map(world, layout, grade.trainer.compute_policies()[i] > 0),
        render_q_value_map(world, layout, np.array(grade.trainer.q[i]), digits=1, max_side=3),
    )


def _print_paragraph(text: str) -> None:
    console = create_console()
    console.print(f"\n{text}\n", width=min(console.width, 96))
