"""Terminal output of offline learning and off-policy evaluation."""

from collections import defaultdict

import numpy as np

from glie.display.terminal.printing import (
    MAX_PRINTED_ROWS,
    create_console,
    print_heading,
    print_key_values,
    print_table,
)
from glie.offline.fitting import Fit
from glie.offline.off_policy_evaluation import LogEvaluation
from glie.utils.formatting import escape_control_characters, format_number


def build_policy_rows(fit: Fit, max_rows: int) -> tuple[list[str], list[list[str]]]:
    """Return a header, and a row for each of the `max_rows` most visited states."""
    states, actions, support = fit.log.state_labels, fit.log.action_labels, fit.support
    successor_only_states, action_counts = (
        set(fit.statistics.successor_only_states.tolist()),
        np.count_nonzero(fit.n, axis=1),
    )

    def format_row(s: int) -> list[str]:
        if s in successor_only_states:
            return [states[s], "(none tried)", "0", "0", "0", "0"]
        counts = (f"{n[s]:,}" for n in (support, fit.statistics.state_counts, action_counts))
        return [states[s], actions[int(fit.policy[s])], format_number(fit.v[s]), *counts]

    header = ["state", "action", "value", "support", "visits", "actions tried"]
    return header, [format_row(s) for s in _select_states(fit, max_rows)]


def count_omitted_states(fit: Fit, max_rows: int) -> int:
    """Return the number of states that `build_policy_rows` omits."""
    return max(int(fit.acts.sum()) + len(fit.statistics.successor_only_states) - max_rows, 0)


def print_fit(fit: Fit, *, show_q: bool = False) -> None:
    """Print the summary and the policy and, with `show_q`, the values of the logged actions."""
    print_key_values(fit.get_summary_rows(), fit.notes)
    console, omitted_count = create_console(), count_omitted_states(fit, MAX_PRINTED_ROWS)
    print_heading("Policy in the most visited states" if omitted_count else "Policy")
    print_table(*build_policy_rows(fit, MAX_PRINTED_ROWS), text_column_count=2)
    if omitted_count:
        console.print(f"… and {omitted_count:,} more states. --json lists them all.", style="dim")
    if show_q:
        print_heading("Tried actions")
        states, actions = fit.log.state_labels, fit.log.action_labels
        rows = (
            [states[s], actions[a], format_number(fit.q[s, a]), f"{fit.n[s, a]:,}"]
            for s in _select_states(fit, MAX_PRINTED_ROWS)
            for a in np.flatnonzero(fit.n[s]).tolist()
        )
        print_table(["state", "action", "Q", "samples"], rows, text_column_count=2)


def print_log_evaluation(evaluation: LogEvaluation) -> None:
    """Print each method's estimate, and the reason for each missing confidence interval."""
    print_key_values(evaluation.get_summary_rows(), evaluation.notes)
    print_heading("The policy's value")
    rows, methods_by_reason = [], defaultdict(list)
    for method, estimate in evaluation.estimates.items():
        value, interval, effective_size = estimate.value, estimate.interval, estimate.effective_size
        unit = "steps" if method == "model-based" else "episodes"
        rows.append(
            [
                method,
                "undefined" if value is None else format_number(value),
                "none" if interval is None else "{:.4g} to {:.4g}".format(*interval),
                "" if effective_size is None else f"{effective_size:,.1f} {unit}",
            ]
        )
        if interval is None:
            methods_by_reason[estimate.reason].append(method)
    print_table(["method", "estimate", "95% interval", "effective sample size"], rows)
    for reason, methods in methods_by_reason.items():
        message = f"No interval for {', '.join(methods)}: {reason}."
        create_console().print(escape_control_characters(message), soft_wrap=True)


def _select_states(fit: Fit, max_rows: int) -> list[int]:
    states = np.union1d(np.flatnonzero(fit.acts), fit.statistics.successor_only_states)
    if len(states) > max_rows:
        states = states[np.argsort(-fit.statistics.state_counts[states], kind="stable")[:max_rows]]
    return list(states.tolist())
