"""Schedules of step sizes and exploration rates, and the parser of their short forms."""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from glie.utils.array_types import FloatArray
from glie.utils.errors import GlieError, create_unknown_name_error
from glie.utils.validation import check_float

type Clock = Literal["episode", "step", "visit", "horizon"]
CLOCK_BY_SYMBOL: dict[str, Clock] = {"k": "episode", "t": "step", "n": "visit", "h": "horizon"}
_SYNTAX_HELP = (
    "a number, 1/k, 1/k^0.25, 1/n^0.6, 100/(100+n), 0.999^k, linear:1:0.05:500episodes or "
    "exp:1:0.01:1e6steps (k counts episodes, t steps and n visits; add :floor=0.01 to stop a decay)"
)


class Schedule(ABC):
    """A rate as a function of a clock: `schedule(n)`. `str(schedule)` is its short form.

    Every clock counts from 1:

    - "episode" (k) and "step" (t) count the learner's episodes and steps.
    - "visit" (n) counts the updates of the state-action pair for α, and the visits to the state for
      exploration.
    - "horizon" (h), for α only, counts the pair's updates in effective horizons:
      h = 1 + ⌊(n − 1)/H⌋. H = 1/(1 − γ·(1 − p)), where p is the fraction of the steps so far that
      terminated, so at γ = 1 it is the mean episode length. For n-step rules and traces, H is
      counted in backups, and is shorter.

    Each subclass lists its short forms, which a rule accepts in place of the object.

    Attributes:
        clock: "episode", "step", "visit" or "horizon". None if the schedule spans the budget.
    """

    clock: Clock | None

    @abstractmethod
    def curve(self, n: FloatArray) -> FloatArray:
        """Return the values of the smooth formula, before they are clipped to `bounds`.

        Args:
            n: Clock values, from 1.
        """

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """The minimum and the maximum value."""

    def __call__(self, n: ArrayLike) -> FloatArray:
        return np.clip(self.curve(np.asarray(n, np.float64)), *self.bounds)

    def bind_budget(self, steps: int | None, episodes: int | None) -> Self:
        """Return this schedule, with the budget's length and clock if it spans the budget.

        Args:
            steps: The budget in steps, or None.
            episodes: The budget in episodes, or None.
        """
        return self

    def _check_fields(self, *, exclusive_low: bool = False, **maximums: float) -> None:
        """Convert each named field to a float from 0 to its maximum."""
        for name, high in maximums.items():
            value = check_float(
                f"a schedule's {name}", getattr(self, name), 0, high, exclusive_low=exclusive_low
            )
            object.__setattr__(self, name, value)
        if self.clock not in CLOCK_BY_SYMBOL.values() and getattr(self, "over", 0) is not None:
            raise create_unknown_name_error("clock", self.clock, CLOCK_BY_SYMBOL.values())

    @property
    def _clock_symbol(self) -> str:
        return next(symbol for symbol, clock in CLOCK_BY_SYMBOL.items() if clock == self.clock)


@dataclass(frozen=True)
class PowerDecay(Schedule):
    """scale / (offset + n)^power, never below `floor`. As α or ε it is also never above 1.

    Short forms: "1/k", "1/n^0.6", "100/(100+n)", "1.5/(1+h)", "1/k:floor=0.01".

    Args:
        scale: The numerator.
        power: The exponent, from 0 to 10.
        clock: "episode", "step", "visit" or "horizon".
        offset: Added to the clock, which delays the decay.
        floor: The minimum value.

    >>> PowerDecay(power=0.5, clock="episode")([1, 4, 100])
    array([1. , 0.5, 0.1])
    """

    scale: float = 1.0
    power: float = 1.0
    clock: Clock = "visit"
    offset: float = 0.0
    floor: float = 0.0

    def __post_init__(self) -> None:
        self._check_fields(scale=math.inf, power=10, offset=1e15, floor=math.inf)

    def curve(self, n: FloatArray) -> FloatArray:
        return np.asarray(self.scale / (self.offset + n) ** self.power)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.floor, max(self.floor, self.scale / (self.offset + 1) ** self.power)

    def __str__(self) -> str:
        base = (
            f"({_format_float(self.offset)}+{self._clock_symbol})"
            if self.offset
            else self._clock_symbol
        )
        power = f"^{_format_float(self.power)}" if self.power != 1 else ""
        return f"{_format_float(self.scale)}/{base}{power}{_format_floor(self.floor)}"


@dataclass(frozen=True)
class GeometricDecay(Schedule):
    """start·factor^(n − 1), never below `floor`.

    Short forms: "0.999^k", "0.5*0.999^t", "0.999^k:floor=0.01".

    Args:
        factor: The ratio of successive values, from 0 to 1.
        start: The first value.
        clock: "episode", "step", "visit" or "horizon".
        floor: The minimum value.

    >>> GeometricDecay(0.5, floor=0.2)([1, 2, 3, 4])
    array([1.  , 0.5 , 0.25, 0.2 ])
    """

    factor: float
    start: float = 1.0
    clock: Clock = "episode"
    floor: float = 0.0

    def __post_init__(self) -> None:
        self._check_fields(factor=1, start=math.inf, floor=math.inf)

    def curve(self, n: FloatArray) -> FloatArray:
        return self.start * self.factor ** (n - 1)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.floor, max(self.floor, self.start)

    def __str__(self) -> str:
        start = f"{_format_float(self.start)}*" if self.start != 1 else ""
        return (
            f"{start}{_format_float(self.factor)}^{self._clock_symbol}{_format_floor(self.floor)}"
        )


@dataclass(frozen=True)
class _Ramp(Schedule):
    """Interpolates from `start` to `end` over `over` clock ticks, and then stays at `end`."""

    _prefix: ClassVar[str]
    start: float
    end: float
    over: float | None = None
    clock: Clock | None = None

    def __post_init__(self) -> None:
        if (self.over is None) != (self.clock is None):
            raise GlieError(
                'pass a schedule both over and clock (over=500, clock="episode"), or neither to '
                "span the budget."
            )
        self._check_fields(start=math.inf, end=math.inf, exclusive_low=self._prefix == "exp")
        if self.over is not None:
            self._check_fields(over=math.inf)
            check_float("a schedule's length", self.over, 1)

    @property
    def bounds(self) -> tuple[float, float]:
        return min(self.start, self.end), max(self.start, self.end)

    def bind_budget(self, steps: int | None, episodes: int | None) -> Self:
        if self.over is not None:
            return self
        return replace(self, over=episodes or steps, clock="episode" if episodes else "step")

    def _compute_progress(self, n: FloatArray) -> FloatArray:
        if self.over is None:
            raise GlieError(
                f"the schedule {self} spans the budget, but there is no budget. "
                f"Give its length, as in {self}:1000episodes."
            )
        return (n - 1) / self.over

    def __str__(self) -> str:
        length = f":{_format_float(self.over)}{self.clock}s" if self.over else ""
        return f"{self._prefix}:{_format_float(self.start)}:{_format_float(self.end)}{length}"


@dataclass(frozen=True)
class LinearDecay(_Ramp):
    """Linear interpolation from `start` to `end`, and `end` from then on.

    Short forms: "linear:1:0.05:500episodes", "linear:1:0.05:1e6steps", "linear:1:0.05".

    Args:
        start: The first value.
        end: The last value.
        over: The length in clock ticks, at least 1. By default the schedule spans the budget of the
            `train` call, on the budget's clock, and keeps that length when the run is resumed.
        clock: "episode", "step", "visit" or "horizon". Pass it if and only if `over` is passed.

    >>> LinearDecay(1, 0.2, over=4, clock="episode")([1, 3, 5, 9])
    array([1. , 0.6, 0.2, 0.2])
    """

    _prefix = "linear"

    def curve(self, n: FloatArray) -> FloatArray:
        return self.start + (self.end - self.start) * self._compute_progress(n)


@dataclass(frozen=True)
class ExponentialDecay(_Ramp):
    """Geometric interpolation from `start` to `end`, and `end` from then on.

    Short forms: "exp:1:0.01:1e6steps", "exp:1:0.01:500episodes", "exp:1:0.01".

    Args:
        start: The first value, above 0.
        end: The last value, above 0.
        over: The length in clock ticks, as in `LinearDecay`. By default it spans the budget.
        clock: "episode", "step", "visit" or "horizon". Pass it if and only if `over` is passed.

    >>> ExponentialDecay(1, 0.01, over=2, clock="step")([1, 2, 3, 4])
    array([1.  , 0.1 , 0.01, 0.01])
    """

    _prefix = "exp"

    def curve(self, n: FloatArray) -> FloatArray:
        return self.start * np.power(
            self.end / self.start, np.minimum(self._compute_progress(n), 2)
        )


RateLike = float | str | Schedule

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_FLOOR = rf"(?::floor=(?P<floor>{_NUMBER}))?"
_SHORT_FORMS: list[tuple[str, type[Schedule]]] = [
    (rf"(?P<scale>{_NUMBER})/(?P<clock>[ktnh])(?:\^(?P<power>{_NUMBER}))?{_FLOOR}", PowerDecay),
    (
        rf"(?P<scale>{_NUMBER})/\((?P<offset>{_NUMBER})\+(?P<clock>[ktnh])\)"
        rf"(?:\^(?P<power>{_NUMBER}))?{_FLOOR}",
        PowerDecay,
    ),
    (
        rf"(?:(?P<start>{_NUMBER})\*)?(?P<factor>{_NUMBER})\^(?P<clock>[ktnh]){_FLOOR}",
        GeometricDecay,
    ),
    *(
        (
            rf"{prefix}:(?P<start>{_NUMBER}):(?P<end>{_NUMBER})"
            rf"(?::(?P<over>{_NUMBER})(?P<clock>episode|step|visit|horizon)s?)?",
            ramp_class,
        )
        for prefix, ramp_class in (("linear", LinearDecay), ("exp(?:onential)?", ExponentialDecay))
    ),
]


def parse_rate(
    name: str, value: object, high: float = 1, *, exclusive_low: bool = False
) -> float | Schedule:
    """Return `value`, which is a number, a schedule or a short form, parsed and validated.

    >>> parse_rate("alpha", "1/n^0.6")
    PowerDecay(scale=1.0, power=0.6, clock='visit', offset=0.0, floor=0.0)
    """
    rate = _parse_short_form(name, value) if isinstance(value, str) else value
    if not isinstance(rate, Schedule):
        return check_float(name, rate, 0, high, exclusive_low=exclusive_low)
    minimum, maximum = rate.bounds
    if isinstance(rate, PowerDecay):  # c/n may start above `high`, to which it is then clipped
        maximum = max(minimum, min(maximum, high))
    check_float(
        f"the highest value of {name} = {rate}", maximum, 0, high, exclusive_low=exclusive_low
    )
    return rate


def _parse_short_form(name: str, short_form: str) -> float | Schedule:
    text = "".join(short_form.lower().split()).replace("**", "^").replace("n(s)", "n")
    text = re.sub(r"sqrt\(([ktnh])\)", r"\1^0.5", text)
    text = re.sub(rf"\(([ktnh])\+({_NUMBER})\)", r"(\2+\1)", text[:200])
    if re.fullmatch(rf"[-+]?{_NUMBER}", text):
        return float(text)
    for pattern, schedule_class in _SHORT_FORMS:
        if match := re.fullmatch(pattern, text):
            arguments = {
                key: CLOCK_BY_SYMBOL.get(group, group) if key == "clock" else float(group)
                for key, group in match.groupdict().items()
                if group is not None
            }
            return schedule_class(**arguments)
    raise GlieError(f'{name} cannot be "{short_form}". Write {_SYNTAX_HELP}.')


def _format_float(value: float) -> str:
    return repr(value).removesuffix(".0")


def _format_floor(floor: float) -> str:
    return f":floor={_format_float(floor)}" if floor else ""
