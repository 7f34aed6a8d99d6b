import json

import polars as pl
import pytest

import glie
from glie.cli.main import main


@pytest.fixture
def build_table():
    """Build a table from (count, state, action, reward, next state) rows. None terminates."""

    def build(*rows):
        records = [
            (s, a, float(r), next_state or "end", not next_state)
            for n, s, a, r, next_state in rows
            for _ in range(n)
        ]
        names = ["state", "action", "reward", "next_state", "terminated"]
        return pl.DataFrame(records, schema=names, orient="row")

    return build


@pytest.fixture(scope="session")
def lake():
    return glie.make("FrozenLake-v1").model


@pytest.fixture(scope="session")
def lake_log(lake):
    behaviour = 0.5 * glie.solve(lake).chances + 0.125
    return glie.sample_log(lake, behaviour, episodes=3000)


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Run the CLI in a temporary directory, and return its JSON, its text or its error."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, code=0):
        with pytest.raises(SystemExit) as exit_info:
            main([str(word) for word in arguments])
        out, err = capsys.readouterr()
        assert (exit_info.value.code or 0) == code, err
        return err if code else json.loads(out) if "--json" in arguments else out

    return invoke
