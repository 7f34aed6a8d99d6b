"""Strip plots of the final result of each seed."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from glie.display.plots.curves import RunCollection, get_named_trainers
from glie.display.plots.plot_data import check_single_agent
from glie.display.plots.styling import (
    FOREGROUND_COLOR,
    add_legend,
    draw_optimum_line,
    format_compact_number,
    get_line_style,
    get_or_create_axes,
    get_plain_text_style,
    set_title,
    style_chart,
    truncate_label,
)
from glie.evaluation.grade import Grade
from glie.evaluation.statistics import compute_summary_statistics
from glie.experiments.comparison import Comparison
from glie.experiments.metrics import compute_scores, resolve_metric
from glie.games.grade import GameGrade
from glie.utils.formatting import format_count

MAX_SCATTER_POINTS = 1000


def seeds(source: RunCollection, ax: Axes | None = None, *, metric: str | None = None) -> Axes:
    """Plot each seed's result, the mean with its 95% confidence interval, and the optimum.

    At most 1,000 seeds per run are drawn. Seeds with no finite result are counted in the label.

    Args:
        source: A run, a grade, a comparison, or a dict of runs by name.
        ax: The axes to draw on; by default, those of a new figure.
        metric: As for `glie.compare`; by default a comparison's metric, or else the greedy value.

    Returns:
        The axes.

    Raises:
        GlieError: If `source` is the run of a game, or `metric` does not apply to it.
    """
    trainers = get_named_trainers(source)
    grades: Mapping[str, Grade | GameGrade]
    if isinstance(source, Comparison):
        grades, metric = source.grades, metric or source.metric.name
    else:
        check_single_agent(*trainers.values())
        grades = {
            name: source if isinstance(source, Grade) else Grade(trainer)
            for name, trainer in trainers.items()
        }
    world = next(iter(trainers.values())).world
    resolved_metric = resolve_metric(metric, (trainer.rule for trainer in trainers.values()), world)
    ax, names = get_or_create_axes(ax, (6.4, 1.9 + 0.6 * len(grades))), []
    for row, (name, grade) in enumerate(grades.items()):
        scores = compute_scores(grade, resolved_metric)[resolved_metric.name].astype(np.float64)
        finite, mean = scores[np.isfinite(scores)], compute_summary_statistics(scores).mean
        points = np.sort(finite)[:: -(-len(finite) // MAX_SCATTER_POINTS) or 1]
        jitter = 0.5 * (np.arange(len(points)) * 0.618034 % 1 - 0.5)  # low-discrepancy sequence
        ax.scatter(points, row + jitter, 14, get_line_style(row)["color"], alpha=0.5, linewidths=0)
        ax.plot([mean.low, mean.high], [row + 0.35] * 2, color=FOREGROUND_COLOR)
        ax.plot(
            mean.value,
            row + 0.35,
            "D",
            color=FOREGROUND_COLOR,
            markersize=4,
            label="mean" if row == 0 else "",
        )
        nonfinite = scores[~np.isfinite(scores)]
        names.append(truncate_label(name, 36))
        if len(nonfinite):
            count, value = format_count(len(nonfinite), "seed"), format_compact_number(nonfinite[0])
            names[-1] += f"\n{count} at {value}"
    optima = {grade.optimal_value for grade in grades.values() if resolved_metric.is_start_value}
    if len(optima) == 1 and (optimum := optima.pop()) is not None:
        draw_optimum_line(ax, optimum, vertical=True)
    ax.set_yticks(range(len(names)), names, **get_plain_text_style())
    ax.set_ylim(len(names) - 0.4, -0.5)
    style_chart(ax, resolved_metric.label, "", grid_axis="x")
    set_title(ax, "The seeds, and the mean with its 95% interval")
    add_legend(ax, outside=True)
    return ax
