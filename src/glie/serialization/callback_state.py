"""Reading and validating the saved state of exact-curve tracking and stopping rules."""

import numpy as np

from glie.evaluation.exact_curves import CURVE_NAMES, MAX_POINTS
from glie.serialization.archive import Archive, ShapeSpec
from glie.serialization.schema import CALLBACK_KEY_PREFIX
from glie.training.trainer import CALLBACK_PREFIX
from glie.utils.array_types import NamedArrays
from glie.utils.state_validation import StateValidator, check_integrity
from glie.utils.validation import MAX_COUNT

type ArraySpecs = dict[str, tuple[type, ShapeSpec]]

_VERSION1_CURVE_COUNT = 4
_CURVES_KEY = f"{CALLBACK_PREFIX}track.values"


def read_callback_state(archive: Archive, n_seeds: int) -> NamedArrays:
    """Return the callbacks' arrays. Those of built-in callbacks must be complete and in range."""
    for callback_name, specs in _build_array_specs(n_seeds).items():
        if archive.list_arrays(prefix := f"{CALLBACK_KEY_PREFIX}{callback_name}."):
            arrays = {
                name: archive.read_array(prefix + name, *spec) for name, spec in specs.items()
            }
            _validate_callback_state(callback_name, StateValidator(arrays))
    state = {
        CALLBACK_PREFIX + key.removeprefix(CALLBACK_KEY_PREFIX): archive.read_array(key)
        for key in archive.list_arrays(CALLBACK_KEY_PREFIX)
    }
    if (values := state.get(_CURVES_KEY)) is not None:
        padding = (0, 0), (0, 0), (0, len(CURVE_NAMES) - values.shape[2])
        state[_CURVES_KEY] = np.pad(values, padding, constant_values=np.nan)
    return state


def _build_array_specs(n_seeds: int) -> dict[str, ArraySpecs]:
    """Return the dtype and shape of each array of each built-in callback, by file key."""
    flag, integer, per_seed = (np.bool_, ()), (np.int64, ()), (np.int64, (n_seeds,))
    stopping: ArraySpecs = {"by_episodes": flag, "met": (np.bool_, (n_seeds,)), "due": per_seed}
    return {
        "track": {
            "by_episodes": flag,
            "budget": integer,
            "points": integer,
            "taken": per_seed,
            "at": (np.int64, (None,)),
            "values": (np.float64, (n_seeds, None, None)),
        },
        "stop_gap": {**stopping, "gap": (np.float64, ())},
        "stop_stable": {**stopping, "span": integer, "since": per_seed, "digest": per_seed},
    }


def _validate_callback_state(callback_name: str, state: StateValidator) -> None:
    if callback_name == "track":
        counts = state["at"]
        state.within("budget", 1, MAX_COUNT)
        state.within("points", 1, min(MAX_POINTS, int(state["budget"])) + 1)
        state.within("taken", 0, len(counts))
        check_integrity(
            len(counts) == state["values"].shape[1], "its exact curves have the wrong length"
        )
        check_integrity(
            state["values"].shape[2] in (_VERSION1_CURVE_COUNT, len(CURVE_NAMES)),
            "it has the wrong number of exact curves",
        )
        check_integrity(
            np.diff(counts, prepend=0) >= 0, "the points of its exact curves are not sorted"
        )
    elif callback_name == "stop_stable":
        state.within("span", 1, MAX_COUNT + 1)
    else:
        state.within("gap", 0, np.inf)
