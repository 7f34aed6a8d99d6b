"""The state space and the actions that a simulator declares."""

import math
import operator
import reprlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice

from glie.utils.errors import GlieError
from glie.utils.labels import Labels
from glie.utils.validation import check_integer
from glie.worlds.labeling import format_label

MAX_STATES = 2**31 - 1
MAX_ACTIONS = 100_000

type DimensionSpec = int | range
type StateSpaceLike = DimensionSpec | tuple[DimensionSpec, ...] | Mapping[str, DimensionSpec]


class MultiDiscreteSpace:
    """Bounded integers, or tuples of them, indexed in row-major order.

    Attributes:
        ranges: The values of each component.
        is_scalar: Whether a state is an integer instead of a tuple.

    >>> space = MultiDiscreteSpace({"stock": 3, "trend": range(-1, 2)})
    >>> space.encode((2, -1)), space.decode(6), space.labels[6]
    (6, (2, -1), 'stock=2, trend=-1')
    """

    def __init__(self, states: StateSpaceLike) -> None:
        self._names = tuple(map(str, states)) if isinstance(states, Mapping) else ()
        specs = tuple(states.values()) if isinstance(states, Mapping) else states
        self.is_scalar = not isinstance(specs, tuple) or len(self._names) == 1
        self.ranges = tuple(
            map(_parse_dimension, specs if isinstance(specs, tuple) and specs else [specs])
        )
        state_count = math.prod(values.stop - values.start for values in self.ranges)
        if state_count > MAX_STATES:
            raise GlieError(
                f"states describes {state_count:,} states, and the limit is {MAX_STATES:,}. Use "
                "coarser components, or omit states, so that only visited states are stored."
            )
        self.labels = Labels(state_count, self._format_label)

    def encode(self, state: object) -> int:
        """Return the index of `state`.

        Raises:
            GlieError: If `state` is outside the space. The message is a clause to embed.
        """
        components = (state,) if self.is_scalar else state
        if not isinstance(components, tuple) or len(components) != len(self.ranges):
            raise GlieError(f"it must be a tuple of {len(self.ranges)}, as states declares")
        index = 0
        for axis, (value, values) in enumerate(zip(components, self.ranges, strict=True)):
            if type(value) is not int:
                try:
                    is_numpy_bool = getattr(value, "dtype", "") == "?"
                    value = int(value) if is_numpy_bool else operator.index(value)
                except TypeError:
                    raise GlieError(
                        f"{self._describe_axis(axis)} must be an integer. Use int(), or pass "
                        "observe= a function that discretizes the state"
                    ) from None
            if value not in values:
                raise GlieError(
                    f"{self._describe_axis(axis)} must be from {values[0]} to {values[-1]}, even "
                    "in a terminal state. Clip it to those bounds, or widen states="
                )
            index = index * len(values) + value - values.start
        return index

    def decode(self, index: int) -> int | tuple[int, ...]:
        """Return the state at `index`."""
        components = []
        for values in reversed(self.ranges):
            index, offset = divmod(index, len(values))
            components.append(values[offset])
        return components[0] if self.is_scalar else tuple(reversed(components))

    def _describe_axis(self, axis: int) -> str:
        if self._names:
            return self._names[axis]
        return "it" if self.is_scalar else f"state[{axis}]"

    def _format_label(self, index: int) -> str:
        state = self.decode(index)
        if not self._names:
            return format_label(state)
        components = zip(self._names, state if isinstance(state, tuple) else [state], strict=True)
        return ", ".join(f"{name}={value}" for name, value in components)


def parse_actions(actions: int | Iterable[Hashable]) -> Sequence[Hashable]:
    """Return the action values. A count n means `range(n)`."""
    if not isinstance(actions, Iterable) or isinstance(actions, str):
        return range(check_integer("actions, unless it is a list,", actions, 1, MAX_ACTIONS))
    if isinstance(actions, set | frozenset):
        raise GlieError("actions is a set, whose order may change between runs. Pass a list.")
    values = list(islice(actions, MAX_ACTIONS + 1))
    check_integer("the number of actions", len(values), 1, MAX_ACTIONS)
    return values


def _parse_dimension(spec: object) -> range:
    if isinstance(spec, range) and spec.step == 1 and spec:
        return spec
    if hasattr(spec, "__index__") and not hasattr(spec, "__len__"):
        return range(check_integer("a count in states", spec))
    raise GlieError(
        "states must be a count such as 10, a range such as range(-5, 6), or a tuple or dict of "
        f"those, not {reprlib.repr(spec)}. For states of any other type, omit it."
    )
