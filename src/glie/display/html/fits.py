"""The report of a policy fitted to a log."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from glie.display.html.page import MAX_TABLE_ROWS, ReportPage, VerdictTone
from glie.display.terminal.offline import build_policy_rows, count_omitted_states
from glie.offline.estimate import Estimate
from glie.offline.fit_config import FitConfig
from glie.offline.fitting import LOW_SUPPORT_THRESHOLD, VERDICT_MESSAGES, Fit
from glie.utils.formatting import format_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_VERDICT_TONES: dict[str, VerdictTone] = {
    "better": "good",
    "worse": "bad",
    "same": "plain",
    "unclear": "mixed",
}


def build_fit_report(fit: Fit, command: str | None = None) -> ReportPage:
    """Build the full report. Without `command`, it quotes Python that reproduces the fit."""
    page = ReportPage(
        f"A policy from {fit.log.name}", VERDICT_MESSAGES[fit.verdict], _VERDICT_TONES[fit.verdict]
    )
    page.add_key_values((row for row in fit.get_summary_rows() if row[0] != "verdict"), fit.notes)
    page.add_section("Evidence")
    if fit.gain.interval:
        caption = "The held-out gain over the behaviour policy, with its 95% interval."
        page.add_figure(caption, lambda ax: _draw_gain(ax, fit.gain))
    caption = f"Samples of each recommended action. Under {LOW_SUPPORT_THRESHOLD} is low support."
    page.add_figure(caption, lambda ax: _draw_support(ax, fit))
    page.add_text(
        "These results assume no unobserved confounding: the state must record everything that "
        "affected both the action and its outcome. A log cannot show whether it does."
    )
    page.add_section("Policy")
    header, rows = build_policy_rows(fit, MAX_TABLE_ROWS)
    row_count = len(rows) + count_omitted_states(fit, MAX_TABLE_ROWS)
    page.add_table(format_count(row_count, "state"), header, rows, 2, row_count)
    page.add_command(command or _format_fit_call(fit.method))
    return page


def _format_fit_call(config: FitConfig) -> str:
    settings = {name: repr(value) for name, value in vars(config).items()}
    if config.rule is None:
        del settings["rule"], settings["passes"]
    elif type(config.rule).__module__.startswith("glie."):
        settings["rule"] = f"glie.{config.rule!r}"
    return f"glie.fit(log, {', '.join(f'{name}={text}' for name, text in settings.items())})"


def _draw_gain(ax: Axes, gain: Estimate) -> None:
    from glie.display.plots import styling

    ax = styling.get_or_create_axes(ax, (6.4, 4.0))
    ax.axhline(0, color=styling.FOREGROUND_COLOR, linewidth=1, label="the logged behaviour")
    ax.plot([0, 0], gain.interval or (), color=styling.BLUE, linewidth=3, label="95% interval")
    ax.plot([0], [gain.value or 0.0], "o", color=styling.BLUE, markersize=10, label="the policy")
    ax.set_xticks([])
    styling.set_title(ax, "Held-out gain")
    styling.style_chart(ax, "", "gain in start value")
    styling.add_legend(ax)


def _draw_support(ax: Axes, fit: Fit) -> None:
    from glie.display.plots import styling

    ax = styling.get_or_create_axes(ax)
    states = np.flatnonzero(fit.acts)[np.argsort(-fit.support[fit.acts], kind="stable")]
    ranks = np.unique(np.linspace(0, len(states) - 1, 500).round().astype(int))
    for name, counts, color in (
        ("all actions", fit.statistics.state_counts, styling.ORANGE),
        ("the recommended action", fit.support, styling.BLUE),
    ):
        ax.plot(ranks + 1, counts[states[ranks]], ".", color=color, label=name)
    ax.axhline(LOW_SUPPORT_THRESHOLD, color=styling.VERMILION, linestyle=":")
    ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True)
    styling.set_title(ax, "Support")
    styling.style_chart(ax, "states, best supported first", "samples")
    styling.add_legend(ax)
