"""A point estimate with a 95% confidence interval, or with the reason why it has none."""

import math
from dataclasses import dataclass

from scipy.special import stdtrit

from glie.utils.formatting import to_json_float


@dataclass(frozen=True)
class Estimate:
    """A point estimate from a log, with its confidence interval.

    Attributes:
        value: The estimate, or None if it is undefined.
        interval: The 95% confidence interval as (low, high), or None.
        reason: Why there is no interval, or None.
        effective_size: The effective sample size (Σ w)² / Σ w² of the weighted samples, or None.
    """

    value: float | None
    interval: tuple[float, float] | None = None
    reason: str | None = None
    effective_size: float | None = None

    def to_dict(self) -> dict[str, object]:
        """Return the four attributes as strict JSON data, with None for a non-finite number."""
        return {
            "value": to_json_float(self.value),
            "interval": self.interval and list(self.interval),
            "reason": self.reason,
            "effective_size": to_json_float(self.effective_size),
        }

    def __str__(self) -> str:
        text = "undefined" if self.value is None else f"{self.value + 0.0:.4g}"
        if self.interval is None:
            return f"{text} (no interval: {self.reason})"
        return f"{text} (95%: {self.interval[0]:.4g} to {self.interval[1]:.4g})"


def compute_interval_half_width(second: float, fourth: float) -> float:
    """Return the 95% half-width of a sum of independent errors, from their sums of powers 2 and 4.

    If a few errors dominate the variance, it is itself uncertain, and Student's t has few degrees
    of freedom (Satterthwaite's approximation). Such errors are often rare events, and a sample with
    too few of them also underestimates the variance, so the width allows for two more.
    """
    n = compute_effective_count(second, fourth)
    return (float(stdtrit(n, 0.975)) + 2 / math.sqrt(n)) * math.sqrt(second)


def compute_effective_count(second: float, fourth: float) -> float:
    """Return the number of equal errors that have these sums of 2nd and 4th powers."""
    return max(second**2 / fourth, 1.0) if fourth > 0 else math.inf
