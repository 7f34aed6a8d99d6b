from typing import NamedTuple

import pytest

from glie.cli.main import main


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_cli(capsys):
    def run_command(command):
        with pytest.raises(SystemExit) as exit_info:
            main(command.split())
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command
