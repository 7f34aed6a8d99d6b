"""Sweeps and comparisons resume from checkpoints after a kill, Ctrl-C or a full disk."""

import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

import glie
from glie.api import compare
from glie.cli.main import main
from glie.experiments import sweep_runner
from glie.serialization.archive import open_archive, write_archive

pytestmark = pytest.mark.slow

requires_posix = pytest.mark.skipif(
    sys.platform == "win32", reason="needs POSIX signals and limits"
)

GRID = {"alpha": "linspace(0.1,1,40)"}
TRAINING_ARGUMENTS = {"steps": 40_000, "seeds": 8}
COMMAND = "sweep cliff --alpha linspace(0.1,1,40) --steps 40000 --seeds 8 --workers 1 --save a.csv"
# The real command with a delay after each block, so that a signal arrives during the sweep.
SLOWED_CLI_SCRIPT = """
import sys, time
from glie.cli.main import main
from glie.experiments.result_store import ResultStore
store_block = ResultStore.store_block
ResultStore.store_block = lambda *args: (store_block(*args), time.sleep(0.25))
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def expected_table():
    return glie.sweep("cliff", grid=GRID, **TRAINING_ARGUMENTS).table()


@pytest.fixture
def trained_seeds(monkeypatch):
    """The seeds of each run that a sweep in this process trains."""
    seed_batches = []

    def record_training(*args, **options):
        seed_batches.append(options["seeds"])
        return glie.train(*args, **options)

    monkeypatch.setattr(compare, "train", record_training)
    return seed_batches


def run_command(command):
    with pytest.raises(SystemExit) as exit_info:
        main(command.split())
    return exit_info.value.code


def count_saved_blocks(directory):
    (path,) = directory.glob("*.checkpoint")
    with open_archive(path) as archive:
        return archive.read_array("done").sum() // 8


@requires_posix
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_repeated_command_resumes_after_a_signal(
    name, status, expected_table, trained_seeds, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLIE_CHECKPOINT_SECONDS", "0.1")
    with subprocess.Popen(
        [sys.executable, "-c", SLOWED_CLI_SCRIPT, *COMMAND.split()],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("*.checkpoint")):
            time.sleep(0.02)
        process.send_signal(getattr(signal, name))
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert 0 < (saved_count := count_saved_blocks(tmp_path)) < 40
    assert not (tmp_path / "a.csv").exists()
    assert run_command(COMMAND) == 0
    assert len(trained_seeds) == 41 - saved_count
    assert pl.read_csv("a.csv").equals(expected_table)
    assert not list(tmp_path.glob("*.checkpoint"))


@requires_posix
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_full_disk_loses_no_saved_blocks(
    suffix, expected_table, trained_seeds, tmp_path, monkeypatch, capsys
):
    import resource

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLIE_CHECKPOINT_SECONDS", "1e-9")
    monkeypatch.setattr(sweep_runner, "_MAX_CHECKPOINT_TIME_FRACTION", np.inf)
    command = f"{COMMAND.replace('csv', suffix)} --checkpoint a.checkpoint"
    original = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, original[1]))  # larger writes fail
    try:
        status = run_command(command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original)
    stdout, stderr = capsys.readouterr()
    assert (status, stderr.count("The sweep goes on"), "winner" in stdout) == (2, 1, True)
    assert f"error: cannot write a.{suffix}" in stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.checkpoint"]
    assert 0 < (saved_count := count_saved_blocks(tmp_path)) < 41
    trained_seeds.clear()
    assert run_command(command) == 0
    assert len(trained_seeds) == 41 - saved_count
    assert getattr(pl, f"read_{suffix}")(f"a.{suffix}").equals(expected_table)


def test_checkpoint_of_another_sweep_is_rejected(trained_seeds, tmp_path):
    path, world = tmp_path / "a.checkpoint", tmp_path / "map.txt"
    world.write_text("S..G")
    arguments = {"grid": {"alpha": [0.1, 0.2]}, "steps": 100, "seeds": 2, "checkpoint": path}
    expected = glie.sweep(world, **arguments).table()
    trained_seeds.clear()
    assert glie.sweep(world, **arguments).table().equals(expected)
    assert not trained_seeds
    changes = {"steps": 101, "seed": 1, "gamma": 0.5, "rules": "sarsa", "metric": "online_return"}
    for key, value in [*changes.items(), ("grid", {"alpha": [0.1, 0.3]})]:
        with pytest.raises(glie.GlieError, match="another sweep"):
            glie.sweep(world, **arguments | {key: value})
    world.write_text("S.G.")
    with pytest.raises(glie.GlieError, match="another sweep"):
        glie.sweep(world, **arguments)


def test_foreign_and_corrupt_files_are_rejected_unchanged(tmp_path):
    path = tmp_path / "a.checkpoint"
    arguments = {"steps": 100, "seeds": 2, "checkpoint": path}
    glie.sweep("cliff", **arguments)
    valid_bytes = path.read_bytes()
    with open_archive(path) as archive:
        header = archive.header
        arrays = {name: archive.read_array(name) for name in archive.list_arrays()}
    for name in ("done", "has.steps", "column.steps"):
        incomplete = {key: array for key, array in arrays.items() if key != name}
        write_archive(path, header["kind"], header, incomplete, overwrite=True)
        with pytest.raises(glie.GlieError, match="do not fit"):
            glie.sweep("cliff", **arguments)
    for content, message in (
        (b"my thesis", "not a file that glie saved"),
        (valid_bytes[:-99], "damaged"),
    ):
        path.write_bytes(content)
        with pytest.raises(glie.GlieError, match=message):
            glie.sweep("cliff", **arguments)
        assert path.read_bytes() == content


@requires_posix
def test_comparison_resumes_after_ctrl_c(tmp_path):
    arguments = {"rules": ["sarsa", "q-learning"], "steps": 200_000, "seeds": 8, "workers": 1}
    fractions = []

    def send_interrupt(fraction):
        if fraction > 0.5:
            signal.raise_signal(signal.SIGINT)

    original = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            glie.compare(
                "cliff", **arguments, checkpoint=tmp_path / "runs", progress=send_interrupt
            )
    finally:
        signal.signal(signal.SIGINT, original)
    resumed = glie.compare(
        "cliff", **arguments, checkpoint=tmp_path / "runs", progress=fractions.append
    )
    assert min(fractions) >= 0.5
    assert resumed.table().equals(glie.compare("cliff", **arguments).table())


def test_checkpoint_of_a_game_with_other_players_is_refused(tmp_path):
    options = {"steps": 100, "seeds": 2, "checkpoint": tmp_path / "game.checkpoint"}
    glie.sweep("prisoners-dilemma", "q-learning vs tit-for-tat", {"alpha": 0.1}, **options)
    for players, alpha in ("q-learning vs tit-for-tat", 0.2), ("q-learning vs grim-trigger", 0.1):
        with pytest.raises(glie.GlieError, match="another sweep"):
            glie.sweep("prisoners-dilemma", players, {"alpha": alpha}, **options)
