import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from worlds.model_queries import get_outcomes

from glie import GlieError
from glie.solvers.dispatch import solve
from glie.worlds.grid.builder import grid
from glie.worlds.grid.layout import CellType, Teleport


def test_sample_maze_value(samples):
    world = grid((samples / "maze.txt").read_text())
    assert solve(world, gamma=0.9).start_value == pytest.approx(0.9**7)


def test_walls_are_not_states():
    world = grid("S#X\n..G")
    layout = world.layout
    assert world.state_labels == ["0,0", "0,2", "1,0", "1,1", "1,2"]
    assert world.action_labels == ["up", "down", "left", "right"]
    assert layout.state_indices.tolist() == [[0, -1, 1], [2, 3, 4]]
    assert layout.cells[3].tolist() == [1, 1]
    assert layout.kinds[0].tolist() == [CellType.START, CellType.WALL, CellType.HAZARD]
    assert layout.text == "S#X\n..G"
    np.testing.assert_equal(layout.to_grid(range(5)), [[0, np.nan, 1], [2, 3, 4]])
    assert pickle.loads(pickle.dumps(world)).state_labels == world.state_labels


@pytest.mark.parametrize(
    "text",
    [
        "s.x\n#.g",
        "SFH\n#fG",
        "\ufeffS.X\r\n#.G\r\n",
        "\n\n    S.X  \n    #.G\t\n  \n",
        "S . X\n# . G",
        ["S.X", "#.G"],
    ],
)
def test_equivalent_map_notations(text):
    np.testing.assert_equal(grid(text).outcomes, grid("S.X\n#.G").outcomes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n  S..\n  .?G", r'maze.txt, line 3, column 4: unknown symbol "\?"'),
        ("S . z\n. ! G", 'line 1, column 5: unknown symbol "z"'),
        ("S.\0", "column 3: unknown symbol U[+]0000"),
        ("S..\n..F", 'line 2, column 3: "F" is ambiguous'),
        ("S. G\n....", "line 1, column 3: a blank"),
        ("S..\n.G\n...", "line 2: the map is ragged"),
        ("S..\n\n..G", "line 2: the map is ragged"),
        ("..G", "no start"),
        ("###", "no start"),
        (" \n", "empty"),
        (7, "must be text"),
    ],
)
def test_invalid_map_error_gives_the_position(text, message):
    with pytest.raises(GlieError, match=message):
        grid(text, name="maze.txt")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slip": 1.5}, "slip must be"),
        ({"step_reward": float("nan")}, "step_reward must be"),
        ({"legend": {"G": {"rewrd": 1}}}, 'symbol "G": unknown key "rewrd". Did you mean "reward"'),
        ({"legend": {"G": "gaol"}}, 'Did you mean "goal"'),
        ({"legend": {"GG": 1}}, "one visible character"),
        ({"legend": {"G": {"ends": "no"}}}, "true or false"),
        ({"legend": {"S": {"ends": True}}}, "a start cannot end"),
        ({"moves": "kings"}, 'Did you mean "king"'),
        ({"moves": ["up", "up"]}, "used twice"),
        ({"wind": [1]}, "each of the map's 4 columns"),
        ({"wind": [0, 0.5, 0, 0]}, "wind strength must be"),
        ({"teleports": [{"from": [0, 0]}]}, "teleports must be a list"),
        ({"teleports": [([0, 0], [0, 9])]}, "column must be .* from 0 to 3"),
        ({"teleports": [("S", "#")]}, "0,3 is a wall"),
        ({"teleports": [("S", "Z")]}, '"Z" is on the map 0 times'),
        ({"teleports": [("G", "S")]}, "column 3: the agent never acts here"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(GlieError, match=message):
        grid("S.G#", **options)


def test_rewards_of_steps_bumps_and_cells():
    legend = {"~": -5, "G": {"reward": 9}, "벽": "wall", "F": "goal"}
    world = grid("S~g\n.벽F", legend=legend, step_reward=-1, bump_reward=-2, moves="king+stay")
    assert get_outcomes(world, "0,0", "down") == {("1,0", -1, False): 1}
    assert get_outcomes(world, "0,0", "right") == {("0,1", -5, False): 1}
    assert get_outcomes(world, "0,1", "right") == {("0,2", 9, True): 1}
    assert get_outcomes(world, "0,1", "down") == {("0,1", -2, False): 1}
    assert get_outcomes(world, "0,1", "down-right") == {("1,2", 1, True): 1}
    assert get_outcomes(world, "0,0", "stay") == {("0,0", -1, False): 1}


def test_legend_can_be_case_sensitive():
    world = grid("GSg", legend={"g": {"kind": "floor", "reward": 3}})
    assert get_outcomes(world, "0,1", "left") == {("0,0", 1, True): 1}
    assert get_outcomes(world, "0,1", "right") == {("0,2", 3, False): 1}


def test_slip_is_perpendicular():
    expected = {("0,1", 0, False): 0.8, ("1,0", -1, True): 0.1, ("1,2", 1, True): 0.1}
    assert get_outcomes(grid("...\nXSG", slip=0.2), "1,1", "up") == pytest.approx(expected)


def test_wind_stops_at_walls_and_gusts_require_nonzero_wind():
    world = grid("...\n.#.\n...\n...\nSS.", wind=[0, 3, 1], gust=0.5)
    assert get_outcomes(world, "4,0", "up") == {("3,0", 0, False): 1}
    assert get_outcomes(world, "4,1", "up") == {("2,1", 0, False): 1}
    gusts = {("3,2", 0, False): 0.25, ("2,2", 0, False): 0.5, ("1,2", 0, False): 0.25}
    assert get_outcomes(world, "4,2", "up") == gusts


def test_restart_cell_leads_to_every_start():
    world = grid("S.C\nS.G", legend={"C": {"reward": -9, "restart": True}})
    assert get_outcomes(world, "0,1", "right") == {("0,0", -9, False): 0.5, ("1,0", -9, False): 0.5}
    assert get_outcomes(world, "1,1", "right") == {("1,2", 1, True): 1}
    assert world.layout.kinds[0, 2] == CellType.HAZARD


def test_teleport_applies_to_every_action_and_to_reachability():
    world = grid("SA#G", teleports=[{"from": "A", "to": "0,3", "reward": 4}], slip=0.5)
    assert get_outcomes(world, "0,1", "left") == {("0,3", 4, True): 1}
    assert world.layout.teleports == (Teleport((0, 1), (0, 3), 4),)
    assert world.notes == ()


@pytest.mark.parametrize("text", ["S#G", "SXG", "SGG"])
def test_unreachable_goal_adds_a_note(text):
    assert grid(text).notes == ("The goal at 0,2 cannot be reached from the start.",)


@pytest.mark.parametrize("seed", range(6))
def test_rotating_a_map_rotates_its_values(seed):
    rng = np.random.default_rng(seed)
    cells = rng.choice(list(".....#XGC"), (5, 8))
    cells[2, 3] = cells[0, 0] = "S"
    wind = rng.integers(-1, 3, 8)

    def solve_map(cells, wind):
        legend = {"C": {"reward": -2, "restart": True}}
        options = {
            "slip": 0.3,
            "gust": 0.2,
            "bump_reward": -0.1,
            "moves": ["four", "king"][seed % 2],
        }
        world = grid(["".join(row) for row in cells], legend=legend, wind=wind, **options)
        return world.layout.to_grid(solve(world, gamma=0.9).v)

    rotated_values = solve_map(np.rot90(cells), {"left": wind[::-1]})
    np.testing.assert_allclose(rotated_values, np.rot90(solve_map(cells, wind)), atol=2e-6)


def test_peak_memory_is_close_to_the_model_size():
    rows = ["S" + "." * 399] + ["." * 400] * 398 + ["." * 399 + "G"]
    tracemalloc.start()
    world = grid(rows, slip=0.2)
    final, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.25 * final < 1.25 * 330 * world.n_states
    expected = {("299,7", 0, False): 0.8, ("300,6", 0, False): 0.1, ("300,8", 0, False): 0.1}
    assert get_outcomes(world, "300,7", "up") == pytest.approx(expected)


def test_registry_and_grid_import_no_slow_dependencies():
    code = (
        "import sys; from glie.worlds.registry import make_builtin_world;"
        "make_builtin_world('cliff');"
        "assert not {'numba', 'scipy', 'gymnasium'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_memory_limit_counts_cells_and_outcomes(monkeypatch):
    monkeypatch.setenv("GLIE_MEMORY_GB", "0.005")  # its outcomes alone take 3.4 MB
    with pytest.raises(GlieError, match="a grid of 40,000 cells would need"):
        grid(["S" * 200] * 200)


def test_repr_does_not_round_gamma():
    assert repr(grid("SG", gamma=0.9999999)).endswith("γ = 0.9999999>")
