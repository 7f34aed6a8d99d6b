"""A corrupt file raises one clear error. A file that loads is safe for compiled code."""

import contextlib
import copy
import functools
import io
import operator
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from serialization.helpers import (
    assert_same_state,
    make_small_world,
    read_raw_archive,
    step_agent,
    write_raw_archive,
)
from serialization.version1_fixtures import FIXTURE_DIRECTORY
from untrained import make_untrained_run

import glie
from glie.rules.registry import get_builtin_rules
from glie.serialization.validation import validate_learners

pytestmark = pytest.mark.slow

SARSA_PATH = FIXTURE_DIRECTORY / "sarsa.glie"
LINKED_LIST_RULES = ("dyna-q-plus", "prioritised-sweeping")
FUZZ_ROUNDS = 1
FIXTURES = sorted({path.stem for path in FIXTURE_DIRECTORY.glob("*.glie")} - {"fit", "fit-rule"})


def assert_rejected(path, message):
    with pytest.raises(glie.GlieError, match=message):
        glie.load(path)


def load_and_train(path):
    """Load a file and continue training, unless it is rejected."""
    with contextlib.suppress(glie.GlieError):
        saved = glie.load(path)
        if isinstance(saved, glie.Agent):
            step_agent(saved, 0, 30)
            return
        if not isinstance(saved, glie.Run):
            assert saved.to_dict()
            return
        saved.trainer.extend_budget(steps=60)
        saved.trainer.run(steps=saved.steps + 60, workers=1)
        assert len(saved.curves.returns) == len(saved.policy) == len(saved.seeds)


def test_other_formats_are_rejected():
    np.savez("arrays.npz", q=np.zeros(3))
    Path("empty").touch()
    Path("pickled").write_bytes(pickle.dumps({"q": 1}))
    for path in (
        "arrays.npz",
        "empty",
        "pickled",
        write_raw_archive("other", {"format": "other"}, {}),
    ):
        assert_rejected(path, "not a file that glie saved")
    assert_rejected("missing.glie", "no such file")


def test_newer_version_and_unknown_kind_are_rejected():
    header, arrays = read_raw_archive(SARSA_PATH)
    assert_rejected(
        write_raw_archive("new", header | {"version": 2}, arrays), "newer glie.*Upgrade"
    )
    assert_rejected(
        write_raw_archive("new", header | {"kind": "novel"}, arrays), 'holds a saved "novel"'
    )


def test_truncated_files_are_rejected():
    data = SARSA_PATH.read_bytes()
    for length in range(4, len(data), 97):
        Path("truncated").write_bytes(data[:length])
        assert_rejected("truncated", "truncated is damaged.*is truncated")


def test_flipped_bit_is_rejected_or_has_no_effect():
    data, expected, rng = SARSA_PATH.read_bytes(), glie.load(SARSA_PATH), np.random.default_rng(0)
    for index in rng.integers(len(data), size=150):
        changed = bytearray(data)
        changed[index] ^= 1 << rng.integers(8)
        Path("changed").write_bytes(changed)
        with contextlib.suppress(glie.GlieError):
            assert_same_state(glie.load("changed"), expected)


def test_oversized_arrays_are_rejected_before_decompression():
    header, arrays = read_raw_archive(SARSA_PATH)
    npy_header = io.BytesIO()
    descriptor = {"descr": "<i8", "fortran_order": False, "shape": (2, 10**12, 4)}
    np.lib.format.write_array_header_1_0(npy_header, descriptor)
    write_raw_archive("empty", header, arrays | {"learner.visits": npy_header.getvalue()})
    write_raw_archive(
        "large", header, arrays | {"learner.visits": np.zeros((2, 10**6, 4), np.int64)}
    )
    tracemalloc.start()
    try:
        assert_rejected("empty", "declares 64,000,000,000,000 bytes and has 0")
        assert_rejected("large", r"shape \(2, 1000000, 4\), not \(2, 11, 4\)")
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_objects_are_never_unpickled():
    header, arrays = read_raw_archive(SARSA_PATH)
    objects = np.full(arrays["learner.q"].shape, None)
    assert_rejected(
        write_raw_archive("objects", header, arrays | {"learner.q": objects}), "Python objects"
    )


@pytest.mark.parametrize(
    ("fixture", "name", "value", "message"),
    [
        ("sarsa", "walk.state", 11, '"state" is out of range'),
        ("sarsa", "walk.state", 3, '"state" does not agree'),  # a terminal state
        ("sarsa", "learner.pending", 4, "pending"),
        ("sarsa", "learner.visits", -1, "visits"),
        ("sarsa", "learner.steps", 2**50, "steps"),
        ("sarsa", "walk.curve_shift", 3, "curve"),
        ("sarsa", "goal_steps", 5, "exceed its budget"),
        ("sarsa", "world.next_state", 11, "next_state is out of range"),
        ("sarsa", "world.probability", 0.5, "sum to 1"),
        ("n-step-sarsa", "learner.recent:action", 4, "step_buffer.action"),
        ("monte-carlo", "learner.n_notes", 10**9, "shape"),
        ("dyna-q-plus", "learner.notes:sibling", 0, "next_in_pair"),  # a cyclic linked list
        ("dyna-q-plus", "learner.outcomes_of", 10**6, "first_in_pair"),
        ("dyna-q-plus", "learner.n_known_actions", 0, "n_known_actions"),
        ("prioritised-sweeping", "learner.n_queued", 44, "n_queued"),
        ("watched", "kept.track.taken", 99, "taken"),
        ("agent", "learner.legal", False, "legal"),
    ],
)
def test_inconsistent_state_is_rejected(fixture, name, value, message):
    header, arrays = read_raw_archive(FIXTURE_DIRECTORY / f"{fixture}.glie")
    name, _, field = name.partition(":")
    (arrays[name][field] if field else arrays[name])[...] = value
    assert_rejected(write_raw_archive("bad", header, arrays), f"bad is damaged: .*{message}")


@pytest.mark.parametrize("name", get_builtin_rules())
def test_every_integer_field_of_a_rule_is_validated(name):
    run = make_untrained_run(make_small_world(), get_builtin_rules()[name](), steps=1)
    (learners,) = run.trainer.runner.learners
    validator, integer_names = validate_learners(learners, run.rule), set()
    for key, array in validator.arrays.items():
        columns = {f"{key}.{field}": array[field] for field in array.dtype.names or ()}
        for column_name, column in (columns or {key: array}).items():
            if column.dtype.kind in "iu":
                integer_names.add(column_name)
    # Any random state is valid, and the length of a list is checked as the list is read.
    exempt_names = {"rng", *(f"n_{list_name}" for list_name in learners.resizable_names)}
    assert integer_names - validator.validated_names <= exempt_names


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # arithmetic on NaN and infinity
@pytest.mark.parametrize(
    "fixture",
    [
        pytest.param(name, marks=[pytest.mark.bounds] * (name in LINKED_LIST_RULES))
        for name in FIXTURES
    ],
)
def test_fuzzed_arrays_are_rejected_or_safe(fixture):
    (header, arrays), rng = (
        read_raw_archive(FIXTURE_DIRECTORY / f"{fixture}.glie"),
        np.random.default_rng(1),
    )
    names = [name for name in arrays if arrays[name].size]
    for name in rng.choice(names, 40 * FUZZ_ROUNDS):
        array = arrays[name].copy()
        column = array[rng.choice(array.dtype.names)] if array.dtype.names else array
        if rng.random() < 0.85:
            candidates = [-2, -1, 0, 1, 2, 3, 5, 10, 43, 2**31 - 1, 2**43, 2**62]
            candidates += [np.nan, np.inf] * (column.dtype.kind == "f")
            column.flat[rng.integers(column.size)] = np.array(rng.choice(candidates)).astype(
                column.dtype
            )
        else:
            shapes = [array.ravel()[1:], array[None], array.T, np.zeros(array.shape, np.float32)]
            array = shapes[rng.integers(4)]
        load_and_train(write_raw_archive("fuzzed", header, arrays | {name: array}))


@pytest.mark.parametrize(
    ("fixture", "key", "value", "reason"),
    [
        ("sarsa", "version", 0, "greater than or equal to 1"),
        ("sarsa", "gamma", "0.9", "valid number"),
        ("sarsa", "compiled", 1, "valid boolean"),
        ("sarsa", "bookmarks", ..., "field required"),
        ("sarsa", "world.n_states", 11.0, "valid integer"),
        ("sarsa", "world.action_labels", "letters", "valid list"),
        ("sarsa", "world.layout.directions.0.1", "1", "valid integer"),
        ("sarsa", "world.layout.rewards.G", float("nan"), "finite number"),
        ("sarsa", "world.origin.1", {"slip": {"nested": 1}}, "only scalars and lists"),
        ("sarsa", "rule.settings.alpha", [0.1], "a boolean, a string or null"),
        ("simulator", "probe.steps", 10**7, "less than or equal"),
        ("user-rule", "rule.shown", 3, "valid string"),
        ("game", "players.1.strategy", "yes", "valid boolean"),
        ("agent", "position", True, "valid integer"),
        ("fit", "gain.interval", [0.0, 1.0, 2.0], "at most 2 items"),
    ],
)
def test_invalid_header_names_its_file_key(fixture, key, value, reason):
    header, arrays = read_raw_archive(FIXTURE_DIRECTORY / f"{fixture}.glie")
    *path, last_key = (int(part) if part.isdigit() else part for part in key.split("."))
    parent = functools.reduce(operator.getitem, path, header)
    if value is ...:
        del parent[last_key]
    else:
        parent[last_key] = value
    message = rf'^bad is damaged: header key "{key}" is invalid \(.*{reason}.*\)\. Use another copy'
    assert_rejected(write_raw_archive("bad", header, arrays), message)


def iterate_key_paths(data, path=()):
    for key in data if isinstance(data, dict) else range(min(len(data), 2)):
        yield (*path, key)
        if isinstance(data[key], dict | list):
            yield from iterate_key_paths(data[key], (*path, key))


@pytest.mark.parametrize("fixture", ["n-step-sarsa", "stepped", "agent", "game", "fit-rule"])
def test_fuzzed_headers_are_rejected_or_safe(fixture):
    (header, arrays), rng = (
        read_raw_archive(FIXTURE_DIRECTORY / f"{fixture}.glie"),
        np.random.default_rng(2),
    )
    candidates = [None, True, -1, 0, 3, 10**30, 0.5, float("nan"), "", "x", [], [[1]], {}, {"a": 1}]
    for *path, last_key in list(iterate_key_paths(header)) * FUZZ_ROUNDS:
        changed = copy.deepcopy(header)
        parent = functools.reduce(operator.getitem, path, changed)
        parent[last_key] = candidates[rng.integers(len(candidates))]
        if rng.random() < 0.1:
            del parent[last_key]
        load_and_train(write_raw_archive("fuzzed", changed, arrays))
