"""Sweep checkpoints resume after an upgrade, and only for the sweep that they belong to."""

import shutil
from pathlib import Path

import pytest

import glie
from glie.api import compare
from glie.experiments.digest import compute_digest, compute_world_digest
from glie.serialization.archive import open_archive

VERSION1_FILE = Path(__file__).parents[1] / "serialization" / "version1" / "sweep.checkpoint"
VERSION1_NAME = "glie-sweep-7f1efb243117.checkpoint"
ARGUMENTS = {
    "world": "four-by-three",
    "rules": "q-learning",
    "grid": {"alpha": [0.1, 0.2, 0.4, 0.8]},
    "steps": 333,
    "seeds": 4,
    "workers": 1,
}
USER_CODE = """
import glie

FACTOR = 0.9

@glie.kernel
def shrink_value(value):
    return FACTOR * value

class Shrinking(glie.Rule):
    @glie.kernel
    def update(learner, step):
        target = step.reward + shrink_value(glie.best_value(learner, step.next_state))
        glie.move_towards(learner, step.state, step.action, target)

def step(state, action, rng):
    return state, shrink_value(1.0), True

world = glie.Simulator(lambda rng: 0, step, actions=4)
"""


@pytest.fixture
def trained_pairs(monkeypatch):
    """The (alpha, seed) pairs that sweeps in this process train."""
    pairs = []

    def record_training(world, rule, **options):
        pairs.extend((rule.alpha, seed) for seed in options["seeds"].tolist())
        return glie.train(world, rule, **options)

    monkeypatch.setattr(compare, "train", record_training)
    return pairs


@pytest.mark.parametrize("is_directory", [False, True])
def test_version1_checkpoint_resumes(is_directory, tmp_path, trained_pairs):
    expected = glie.sweep(**ARGUMENTS).table()
    path = Path(shutil.copy(VERSION1_FILE, tmp_path / VERSION1_NAME))
    (tmp_path / "glie-sweep-000000000000.checkpoint").write_text("not a checkpoint")
    trained_pairs.clear()
    result = glie.sweep(**ARGUMENTS, checkpoint=tmp_path if is_directory else path)
    assert result.table().equals(expected)
    assert [seed for alpha, seed in trained_pairs if alpha == 0.2 and seed < 4] == [0]
    if is_directory:
        assert path.read_bytes() == VERSION1_FILE.read_bytes()
    else:
        trained_pairs.clear()
        assert glie.sweep(**ARGUMENTS, checkpoint=path).table().equals(expected)
        assert not trained_pairs


@pytest.mark.parametrize(
    "changes",
    [
        {"grid": {"alpha": [0.1, 0.25, 0.4, 0.8]}},
        {"grid": {"alpha": [0.1, 0.2, 0.4]}},
        {"seeds": [0, 1, 9, 3]},
        {"steps": 334},
        {"gamma": 0.9},
        {"world": "gridworld"},
    ],
)
def test_version1_checkpoint_of_another_sweep_is_not_used(changes, tmp_path):
    path, arguments = (
        Path(shutil.copy(VERSION1_FILE, tmp_path / VERSION1_NAME)),
        ARGUMENTS | changes,
    )
    with pytest.raises(glie.GlieError, match="another sweep"):
        glie.sweep(**arguments, checkpoint=path)
    expected = glie.sweep(**arguments).table()
    assert glie.sweep(**arguments, checkpoint=tmp_path).table().equals(expected)
    assert path.read_bytes() == VERSION1_FILE.read_bytes()


def test_digest_ignores_versions_internal_names_and_messages(tmp_path, monkeypatch, trained_pairs):
    world = glie.make("four-by-three")
    arguments = ARGUMENTS | {"world": world, "checkpoint": tmp_path / "sweep.checkpoint"}
    glie.sweep(**arguments)
    trained_pairs.clear()
    monkeypatch.setattr(glie, "__version__", "99.0")
    monkeypatch.setattr(glie.QLearning, "__repr__", lambda rule: "Renamed()")
    monkeypatch.setattr(glie.QLearning.update, "__qualname__", "renamed")
    monkeypatch.setattr(glie.QLearning.update, "__code__", (lambda learner, step: None).__code__)
    monkeypatch.setattr(world, "notes", ("Another note.",))
    glie.sweep(**arguments)
    assert not trained_pairs


def test_digest_of_an_unchanged_sweep_is_stable_across_releases(tmp_path):
    """If this digest must change, increase the number in DIGEST_SCHEME too."""
    path = tmp_path / "sweep.checkpoint"
    rule = glie.QLearning(alpha=0.5, epsilon="1/k")
    glie.sweep(glie.grid("S.G", gamma=0.5), rule, steps=10, seeds=1, checkpoint=path)
    with open_archive(path) as archive:
        assert archive.header["digest_scheme"].startswith("2 ")
        assert archive.header["digest"].startswith("3754586986f26e92")


def test_digest_follows_user_code_but_not_glie_code(tmp_path, monkeypatch):
    def compute_digests(source):
        namespace = {"__name__": "user_module"}
        exec(source, namespace)
        return compute_digest(namespace["Shrinking"]), compute_world_digest(namespace["world"])

    expected = compute_digests(USER_CODE)
    for old, new in (("0.9", "0.8"), ("FACTOR * value", "FACTOR + value")):
        rule_digest, world_digest = compute_digests(USER_CODE.replace(old, new))
        assert rule_digest != expected[0]
        assert world_digest != expected[1]
    monkeypatch.setattr(glie.best_value, "__code__", (lambda learner, state: 0.0).__code__)
    assert compute_digests(f"# A comment.\n{USER_CODE}") == expected


def test_digest_covers_bins_and_bounds():
    bounds = [(-1, 1), (-0.05, 0.05)]
    option_sets = [{"bins": 4}, {"bins": 5}, {"bins": 4, "bounds": bounds}]
    worlds = [glie.make("MountainCar-v0", **options) for options in option_sets]
    assert len(set(map(compute_world_digest, worlds))) == 3
