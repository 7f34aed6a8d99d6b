"""Plots are read back from their artists or pixels, and checked against hand arithmetic."""

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.quiver import Quiver
from PIL import Image

import glie
from glie import plot

pytestmark = pytest.mark.filterwarnings("error")
UP, DOWN, LEFT, RIGHT = range(4)
TABLE_PLOTS = [plot.values, plot.policy, plot.q_values, plot.loss, plot.episode]


@pytest.fixture(scope="module")
def corner_world():
    """A 3×5 grid with one path to the goal: along the bottom row, then up."""
    return glie.grid("####G\n###X.\nS....", gamma=0.5)


def get_cell_texts(ax):
    """Return the text at the centre of each cell, by (row, column)."""
    entries = ((*text.get_position(), text.get_text()) for text in ax.texts)
    return {(y, x): text for x, y, text in entries if x % 1 == 0 and y % 1 == 0}


def get_arrows(ax):
    directions = set()
    for quiver in ax.findobj(Quiver):
        for x, y, right, down in zip(quiver.X, quiver.Y, quiver.U, quiver.V, strict=True):
            directions.add((round(y), round(x), int(np.sign(down)), int(np.sign(right))))
    return directions


def get_pixel(ax, x, y):
    ax.figure.canvas.draw()
    image = np.asarray(ax.figure.canvas.buffer_rgba()).astype(int)
    pixel_x, pixel_y = ax.transData.transform((x, y))
    return image[int(len(image) - pixel_y), int(pixel_x), :3]


def test_values_and_arrows_are_in_correct_cells(corner_world):
    ax = plot.values(glie.solve(corner_world))
    row = {(2, 0): "0.031", (2, 1): "0.062", (2, 2): "0.125", (2, 3): "0.25", (2, 4): "0.5"}
    assert get_cell_texts(ax) == row | {(1, 4): "1"}
    assert get_arrows(ax) == {(2, c, 0, 1) for c in range(4)} | {(2, 4, -1, 0), (1, 4, -1, 0)}


def test_q_value_triangles_match_action_directions(corner_world):
    q = np.zeros((corner_world.n_states, 4))
    q[corner_world.state_labels.find("2,2")] = [-100, 100, -1e-12, 0]
    ax = plot.q_values(corner_world, q=q)
    offsets = [(0.2, -0.42), (0.2, 0.42), (-0.42, 0.2), (0.42, 0.2)]
    up, down, left, right = (get_pixel(ax, 2 + dx, 2 + dy) for dx, dy in offsets)
    red, blue = 0, 2
    assert up[red] - up[blue] > 150
    assert down[blue] - down[red] > 100
    assert left[red] - left[blue] > 60, "the least negative value must be visibly orange"
    assert right.min() > 250
    assert [t.get_text() for t in ax.texts if t.get_weight() == "bold"][-1] == "100"


def test_losses_sum_to_gap(corner_world):
    policy = glie.solve(corner_world).policy.copy()
    policy[corner_world.state_labels.find("2,3")] = (
        UP  # into the hazard: −1 for 0.25, three steps in
    )
    ax = plot.loss(corner_world, policy=policy)
    assert get_cell_texts(ax) == {(2, 3): "0.156"}
    assert "gap of 0.1562" in ax.get_title("left")
    assert "Nothing is lost" in plot.loss(glie.solve(corner_world)).get_title("left")


def test_infinite_cost_is_displayed():
    evaluation = glie.evaluate("cliff", np.full(48, LEFT))
    assert get_cell_texts(plot.loss(evaluation)) == {(3, 0): "∞"}
    assert get_cell_texts(plot.values(evaluation))[3, 0] == "−∞"


def test_run_plots_median_or_requested_seed(trapped_run):
    ax = plot.visits(trapped_run, seed=7)
    assert get_cell_texts(ax)[0, 1] == str(trapped_run.visits[7, 1].sum())
    seed = int(trapped_run.plot().get_title("left").partition("seed ")[2].split()[0])
    values = trapped_run.grade().greedy_value
    assert values[seed] == np.median(values)


@pytest.mark.parametrize("plot_function", [plot.world, *TABLE_PLOTS])
def test_given_axes_are_used_and_returned(plot_function, corner_world):
    figure, (left, right) = pyplot.subplots(1, 2)
    assert (
        plot_function(
            corner_world if plot_function is plot.world else glie.solve(corner_world), right
        )
        is right
    )
    assert right.images
    assert not left.has_data()
    assert pyplot.get_fignums() == [figure.number]


def test_large_map_has_few_artists_and_supports_window():
    rows = ["S" + "." * 199, *["." * 200] * 198, "." * 199 + "G"]
    solution = glie.solve(glie.grid(rows, gamma=0.99))
    for plot_function in TABLE_PLOTS:
        ax = plot_function(solution)
        assert len(ax.get_children()) < 40
        assert ax.get_xlim() == (-0.5, 199.5)
    path = plot.values(solution).lines[0].get_xydata()
    assert (len(path), path[-1].tolist()) == (399, [199, 199])
    window_texts = get_cell_texts(plot.values(solution, window=np.s_[-2:, 198:]))
    assert window_texts == {(198, 198): "0.99", (198, 199): "1", (199, 198): "1"}


def test_blackjack_chart_matches_textbook():
    ax = plot.strategy(glie.solve("blackjack"))
    letters, sums = get_cell_texts(ax), [label.get_text() for label in ax.get_yticklabels()]

    def get_row(total, first_column):
        return "".join(letters[sums.index(str(total)), first_column + card] for card in range(10))

    assert (get_row(12, 0), get_row(16, 0), get_row(17, 0)) == (
        "HHHSSSHHHH",
        "HSSSSSHHHH",
        "S" * 10,
    )
    assert (get_row(17, 11), get_row(18, 11)) == ("H" * 10, "HSSSSSSSHH")


def test_non_grid_worlds_get_bars_line_or_chart():
    bars = plot.values(glie.solve("riverswim"))
    assert bars.patches[0].get_width() == pytest.approx(6137.9315)
    assert bars.texts[0].get_text() == "6138  → right"
    curve = dict(plot.values(glie.solve("gambler")).lines[0].get_xydata())
    assert [curve[25], curve[50], curve[75]] == pytest.approx([0.16, 0.4, 0.64], abs=1e-5)
    solution = glie.solve(glie.make("jacks-car-rental", max_cars=5, max_move=2))
    action = solution.world.action_labels[
        solution.policy[solution.world.state_labels.find("(5, 0)")]
    ]
    assert get_cell_texts(plot.policy(solution))[0, 0] == action != "0"


def test_labels_are_not_parsed_as_math(special_labels):
    path, states, actions = special_labels
    solution = glie.solve(path)
    for ax in plot.world(path), *(plot_function(solution) for plot_function in TABLE_PLOTS):
        dollar_texts = [t for t in ax.findobj(pyplot.Text) if "$" in t.get_text()]
        assert not any(text.get_parse_math() for text in dollar_texts)
    table = plot.q_values(solution)
    assert {label.get_text() for label in table.get_yticklabels()} == set(states)
    assert [text.get_text() for text in plot.world(path).get_legend().texts] == actions


def test_illegal_action_is_blank():
    ax = plot.q_values(glie.solve(glie.make("gambler", goal=4)))
    assert get_pixel(ax, 1, 0).min() > 250, "a stake of 2 with one coin"
    assert get_pixel(ax, 1.3, 1).min() < 250


def test_gif_has_one_frame_per_step(corner_world, tmp_path):
    path = plot.gif(glie.solve(corner_world), tmp_path / "episode.gif")
    with Image.open(path) as animation:
        assert animation.n_frames == 7
        positions = []
        for frame in range(7):
            animation.seek(frame)
            is_agent = (
                np.abs(np.asarray(animation.convert("RGB"), int) - [230, 159, 0]).sum(axis=2) < 30
            )
            positions.append(np.median(np.argwhere(is_agent), axis=0))
    moves = np.round(np.diff(positions, axis=0) / np.abs(np.diff(positions, axis=0)).max())
    assert moves.tolist() == [[0, 1]] * 4 + [[-1, 0]] * 2
    with pytest.raises(glie.GlieError, match="already exists"):
        plot.gif(glie.solve(corner_world), path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda solution: plot.values(3), "takes a run"),
        (lambda solution: plot.values(solution.world), "no values to draw"),
        (lambda solution: plot.values(solution, v=[1, 2]), r"shape \(8,\)"),
        (lambda solution: plot.values(solution, seed=1), "only a run has seeds"),
        (lambda solution: plot.values(solution, window=np.s_[9:, :]), "some of the 3 rows"),
        (lambda solution: plot.visits(solution), "no visits"),
        (lambda solution: plot.strategy(solution), "not Blackjack"),
        (lambda solution: plot.curves(solution), "takes a run"),
        (lambda solution: plot.gif(solution, "episode.png"), r"\.gif"),
    ],
)
def test_invalid_input_raises_clear_error(call, message, corner_world):
    with pytest.raises(glie.GlieError, match=message):
        call(glie.solve(corner_world))
