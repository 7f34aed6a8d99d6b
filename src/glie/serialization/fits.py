"""Serialization of fits: the log, the configuration, and the results that are slow to compute."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from glie.io.text import PathLike
from glie.offline.estimate import Estimate
from glie.offline.fit_config import FitConfig, PolicySelection
from glie.offline.fitting import Fit
from glie.offline.log import TRANSITION_COLUMN_NAMES, UNKNOWN_STATE, Log
from glie.rules.placeholder import PlaceholderRule
from glie.serialization.archive import (
    Archive,
    check_archive_path,
    treat_errors_as_corruption,
    write_archive,
)
from glie.serialization.rules import RuleFactory, read_rule, serialize_rule
from glie.utils.labels import Labels
from glie.utils.state_validation import check_integrity

if TYPE_CHECKING:
    from glie.serialization.header import FitHeader

_COLUMN_DTYPES = dict(
    zip(TRANSITION_COLUMN_NAMES, ("<i4", "<i4", "<f8", "<i4", "?", "?"), strict=True)
)
_SETTING_NAMES = ("gamma", "caution", "passes", "seed")


def write_fit(fit: Fit, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the fit, with its whole log, to `path`."""
    log, config = fit.log, fit.method
    if isinstance(config.rule, PlaceholderRule):
        config.rule.raise_unavailable_error()
    rule_header, arrays = (None, {}) if config.rule is None else serialize_rule(config.rule)
    for name, dtype in _COLUMN_DTYPES.items():
        arrays[f"log.{name}"] = np.asarray(getattr(log, name), dtype)
    optional_arrays = {
        "log.chance": log.chance,
        "log.unmarked": log.unmarked,
        "policy": fit.policy,
        "table": fit.selection.q_table,
    }
    arrays |= {
        key: np.asarray(array) for key, array in optional_arrays.items() if array is not None
    }
    header = {
        **{name: getattr(config, name) for name in _SETTING_NAMES},
        "rule": rule_header,
        "gain": asdict(fit.gain),
        "log": {
            "name": log.name,
            "episodic": log.episodic,
            "notes": log.notes,
            "states": list(log.state_labels),
            "actions": list(log.action_labels),
        },
    }
    check_archive_path(path, overwrite=overwrite)
    write_archive(path, "fit", header, arrays, overwrite=overwrite)


def read_fit(archive: Archive, rule_factory: RuleFactory | None = None) -> Fit:
    """Read a fit. Without the code of a user-defined rule, it cannot take more data."""
    log, config = read_fit_log(archive), read_fit_config(archive, rule_factory)
    shape = log.n_states, log.n_actions
    policy = archive.read_array("policy", np.int64, shape[:1])
    q_table = None if config.rule is None else archive.read_array("table", np.float64, shape)
    check_integrity(
        (policy >= 0) & (policy < log.n_actions), "an action of its policy is out of range"
    )
    with treat_errors_as_corruption():
        fit = Fit(log, config, PolicySelection(policy, q_table))
        check_integrity(
            (fit.support > 0) == fit.acts, "its policy takes an action that is not in its log"
        )
    fit.gain = Estimate(**dict(_parse_header(archive).gain))
    return fit


def read_fit_config(archive: Archive, rule_factory: RuleFactory | None = None) -> FitConfig:
    """Read the settings of a fit."""
    header = _parse_header(archive)
    rule = None if header.rule is None else read_rule(archive, header.rule, rule_factory)
    with treat_errors_as_corruption():
        return FitConfig(rule=rule, **header.model_dump(include=set(_SETTING_NAMES)))


def read_fit_log(archive: Archive) -> Log:
    """Read the log of a fit, and validate every index that compiled code will use."""
    header, shape = _parse_header(archive).log, archive.read_shape("log.state")
    check_integrity(len(shape) == 1 and shape[0] > 0, "its log has no steps")
    columns: dict[str, Any] = {
        name: archive.read_array(f"log.{name}", dtype, shape)
        for name, dtype in _COLUMN_DTYPES.items()
    }
    probabilities, unmarked = (
        archive.read_array(key, dtype, shape) if archive.list_arrays(key) else None
        for key, dtype in (("log.chance", "<f8"), ("log.unmarked", "?"))
    )
    with treat_errors_as_corruption():
        state_labels = Labels.from_iterable(header.state_labels)
        action_labels = Labels.from_iterable(header.action_labels)
    log = Log(
        **columns,
        state_labels=state_labels,
        action_labels=action_labels,
        chance=probabilities,
        episodic=header.episodic,
        name=header.name,
        notes=tuple(header.notes),
        unmarked=unmarked,
    )
    _validate_log(log)
    return log


def _parse_header(archive: Archive) -> FitHeader:
    from glie.serialization.header import FitHeader

    return FitHeader.parse_header(archive.header)


def _validate_log(log: Log) -> None:
    for name, column, low, end in (
        ("state", log.state, 0, log.n_states),
        ("action", log.action, 0, log.n_actions),
        ("next_state", log.next_state, UNKNOWN_STATE, log.n_states),
    ):
        check_integrity(low <= column.min() and column.max() < end, f"log.{name} is out of range")
    is_last, has_next_state = log.terminated | log.truncated, log.next_state != UNKNOWN_STATE
    is_contiguous = is_last[:-1] | (log.next_state[:-1] == log.state[1:])
    check_integrity(is_last[-1] and is_contiguous.all(), "an episode of its log is not contiguous")
    check_integrity(~log.terminated | has_next_state, "a terminated step has no next state")
    check_integrity(
        log.unmarked is None or ~log.unmarked | is_last & has_next_state,
        "log.unmarked is inconsistent",
    )
    check_integrity(np.isfinite(log.reward), "a reward is not finite")
    check_integrity(
        log.chance is None or (log.chance > 0) & (log.chance <= 2),
        "an action probability is out of range",
    )
