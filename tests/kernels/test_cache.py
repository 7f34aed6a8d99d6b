"""The disk cache of compiled code, tested in subprocesses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import glie

pytestmark = pytest.mark.slow

HELPERS_SOURCE = """
from glie.kernels.decorators import kernel
from glie.kernels.intrinsics import wrapping_add

@kernel
def inner(x):
    return wrapping_add(x, {})
"""
MAIN_SOURCE = """
import helpers
from glie.backends.cpu.compiler import compiled

@compiled
def outer(x):
    return 2 * helpers.inner(x)

print(outer(1), "hit" if outer.dispatcher.stats.cache_hits else "miss")
"""
READ_ONLY_PRELUDE = """
import os, tempfile
def raise_permission_error(*args, **options):
    raise PermissionError("read-only file system")
os.makedirs = tempfile.TemporaryFile = raise_permission_error
"""


@pytest.fixture
def start_process(tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS_SOURCE.format(1))
    (tmp_path / "main.py").write_text(MAIN_SOURCE)

    def start_process(prelude=""):
        env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", f"{prelude}\nimport main"]
        return subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)

    return start_process


def read_output(process):
    return process.communicate()[0].strip()


def test_second_process_hits_and_edit_in_another_file_misses(start_process, tmp_path):
    assert read_output(start_process()) == "4 miss"
    assert read_output(start_process()) == "4 hit"
    (tmp_path / "helpers.py").write_text(HELPERS_SOURCE.format(5))
    assert read_output(start_process()) == "12 miss"


def test_edit_of_the_lowering_code_misses(start_process, tmp_path):
    # The subprocess imports this copy, since its working directory is first on its path.
    package = shutil.copytree(
        Path(glie.__file__).parent, tmp_path / "glie", ignore=shutil.ignore_patterns("__pycache__")
    )
    assert read_output(start_process()) == "4 miss"
    assert read_output(start_process()) == "4 hit"
    lowering = package / "backends" / "cpu" / "lowering" / "intrinsics.py"
    lowering.write_bytes(lowering.read_bytes().replace(b"IRBuilder.add", b"IRBuilder.sub"))
    assert read_output(start_process()) == "0 miss"


def test_cache_survives_concurrent_writers_and_corruption(start_process, tmp_path):
    assert [read_output(process)[:2] for process in [start_process() for _ in range(8)]] == [
        "4 "
    ] * 8
    for pattern, corrupt in [
        ("*.nbc", lambda data: data[:-400] + bytes(100) + data[-300:]),
        ("*.nbi", lambda data: data[: len(data) // 2]),
    ]:
        (file,) = (tmp_path / "cache").rglob(pattern)
        file.write_bytes(corrupt(file.read_bytes()))
        assert read_output(start_process()) == "4 miss"
    assert read_output(start_process()) == "4 hit"


def test_read_only_file_system_compiles_without_caching(start_process, tmp_path):
    assert read_output(start_process(READ_ONLY_PRELUDE)) == "4 miss"
    assert not list(tmp_path.rglob("*.nb?"))


def test_cache_faults_are_logged(start_process, tmp_path):
    log_to_stdout = (
        "import logging, sys; logger = logging.getLogger('glie'); logger.setLevel('INFO'); "
        "logger.addHandler(logging.StreamHandler(sys.stdout))"
    )
    assert "no writable cache directory" in read_output(
        start_process(log_to_stdout + READ_ONLY_PRELUDE)
    )
    assert read_output(start_process(log_to_stdout)) == "4 miss"
    (data_file,) = (tmp_path / "cache").rglob("*.nbc")
    data_file.write_bytes(b"corrupt")
    assert "cannot load" in read_output(start_process(log_to_stdout))
