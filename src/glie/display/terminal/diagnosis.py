"""Terminal output of a run's findings and exact learning curves."""

import numpy as np

from glie.display.terminal.printing import (
    print_heading,
    print_key_values,
    print_table,
)
from glie.evaluation.diagnostics.findings import Diagnosis
from glie.evaluation.exact_curves import ExactCurves
from glie.utils.array_types import FloatArray
from glie.utils.formatting import format_number

MAX_PRINTED_CHECKPOINTS = 10


def print_diagnosis(diagnosis: Diagnosis) -> None:
    """Print each finding, followed by its advice on a separate line."""
    conclusion = diagnosis.conclusion[:1].lower() + diagnosis.conclusion[1:]
    print_heading("Diagnosis" if diagnosis else f"Diagnosis: {conclusion}")
    if diagnosis:
        print_key_values(
            (name, text)
            for kind, evidence, advice in diagnosis.get_summary_rows()
            for name, text in [(kind, evidence), ("", advice)]
            if text
        )


def print_exact_curves(curves: ExactCurves) -> None:
    """Print evenly spaced checkpoints, with the median over the seeds that have reached each."""
    seed_count, checkpoint_count = curves.regret.shape
    if not checkpoint_count:
        return
    if curves.rms_error is None:
        names = ("greedy_value", "behaviour_value", "regret", "empirical_regret")
        columns = {name.replace("_", " "): getattr(curves, name) for name in names}
        columns["Q error"] = curves.q_error
    else:
        columns = {"RMS error of V": curves.rms_error}
    row_count = min(checkpoint_count, MAX_PRINTED_CHECKPOINTS)
    indices = (np.arange(1, row_count + 1) * checkpoint_count // row_count - 1).tolist()
    rows = (
        [f"{curves.at[i]:,}", *(_format_median(column[:, i]) for column in columns.values())]
        for i in indices
    )
    print_heading(
        "Exact curves" + (f", the median of {seed_count:,} seeds" if seed_count > 1 else "")
    )
    print_table([curves.clock, *columns], rows, text_column_count=0)


def _format_median(values: FloatArray) -> str:
    sorted_values = np.sort(values[~np.isnan(values)])
    return format_number(sorted_values[(len(sorted_values) - 1) // 2]) if len(sorted_values) else ""
