"""Worlds round-trip through the lab, and exported commands reproduce its runs."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from lab.setups import make_config

import glie
from glie.cli.main import main
from glie.lab.export import export_session
from glie.lab.frames import build_frame
from glie.lab.lessons import build_default_config
from glie.lab.presets import PRESET_NAMES, to_grid_config
from glie.lab.session import Session

EXAMPLES = Path(__file__).parents[2] / "examples"
CUSTOM_GRIDS = {
    "lake": {"map_text": "SFFH\nfhfg", "slip": 2 / 3},
    "starts": {"map_text": "SS\nCG", "legend": {"C": {"restart": True, "reward": 7}}, "slip": 0.3},
    "restart": {"map_text": "S..\nCCG", "legend": {"C": {"restart": True}}, "step_reward": -2},
    "hangul": {"map_text": "S늪.\n..G", "legend": {"늪": -3}, "name": '미로 "1"\n$x', "slip": 1},
    "start with reward": {"map_text": "S.G", "legend": {"S": -1}},
    "unreachable goal": {"map_text": "S.#X\n..#G"},
}  # fmt: skip


@pytest.mark.parametrize("source", [*PRESET_NAMES, *CUSTOM_GRIDS, "harbour.toml", "maze.txt"])
def test_world_round_trips_through_export(source, tmp_path):
    if source in CUSTOM_GRIDS:
        world = glie.grid(**CUSTOM_GRIDS[source])
    else:
        world = glie.make(source if source in PRESET_NAMES else EXAMPLES / source)
    exported = export_session(Session(build_default_config(to_grid_config(world))))
    (tmp_path / exported["filename"]).write_text(exported["toml"], encoding="utf-8")
    reloaded = glie.make(tmp_path / exported["filename"])
    for actual, expected in zip(reloaded.outcomes, world.outcomes, strict=True):
        np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(reloaded.start, world.start)
    assert (reloaded.name, reloaded.gamma, reloaded.time_limit) == (
        world.name,
        world.gamma,
        world.time_limit,
    )
    world_name = source if source in PRESET_NAMES else exported["filename"]
    assert exported["commands"][0].startswith(f"glie train {world_name} --rule")


@pytest.mark.parametrize("name", ["blackjack", "windy-king", "teleport-grid", "racetrack"])
def test_unsupported_world_is_rejected(name):
    with pytest.raises(glie.GlieError, match=f"cannot show {name}"):
        to_grid_config(glie.make(name))


@pytest.mark.parametrize("budget", [{"episodes": 30}, {"steps": 777}])
@pytest.mark.parametrize(
    "world_options", [{}, {"map": ["S.#G", "..CX"], "slip": 0.25, "gamma": 0.8}]
)
def test_exported_command_reproduces_panel(budget, world_options, tmp_path, monkeypatch, capsys):
    learners = [
        {"rule": "sarsa-lambda", "lam": 0.35, "initial_q": -2.5},
        {"rule": "monte-carlo", "alpha": "1/n", "epsilon": "1 / sqrt(k)"},
        {"rule": "q-learning", "alpha": "10/(10+n)", "epsilon": "0.9*0.99^k:floor=0.05"},
    ]
    session = Session(make_config(*learners, seed=11, **world_options))
    session.advance(**budget)
    exported = export_session(session)
    monkeypatch.chdir(tmp_path)
    if exported["needs_file"]:
        Path(exported["filename"]).write_text(exported["toml"], encoding="utf-8")
    panels = build_frame(session, include_world=False)["panels"]
    for command, panel in zip(exported["commands"], panels, strict=True):
        with pytest.raises(SystemExit, match="0"):
            main([*shlex.split(command)[1:], "--json"])
        (seed,) = json.loads(capsys.readouterr().out)["seeds"]
        for key in ("steps", "episodes", "greedy_value", "behaviour_value"):
            assert seed[key] == panel[key]
