import numpy as np
import pytest
from scipy import stats

import glie
from glie import plot

pytestmark = pytest.mark.filterwarnings("error")


def get_lines(ax):
    return {line.get_label(): line for line in ax.lines}


def get_band(ax, x):
    vertices = np.concatenate([path.vertices for path in ax.collections[0].get_paths()])
    heights = vertices[vertices[:, 0] == x, 1]
    return heights.min(), heights.max()


@pytest.fixture(scope="module")
def sweep_result():
    axes = {"alpha": [0.1, 0.5, 0.9], "epsilon": [0.05, 0.3]}
    return glie.sweep("cliff", ["sarsa", "q-learning"], axes, episodes=30, seeds=6, metric="online")


def get_best_mean(sweep_result, **where):
    return max(
        result.scores["online_return"].mean()
        for setting, result in zip(sweep_result.settings, sweep_result.results, strict=True)
        if where.items() <= setting.items()
    )


def test_curves_show_t_interval_and_optimum(trapped_run):
    ax, final_values = plot.curves(trapped_run), trapped_run.exact_curves.greedy_value[:, -1]
    assert get_lines(ax)["sarsa"].get_xydata()[-1] == pytest.approx([100, final_values.mean()])
    assert get_band(ax, 100) == pytest.approx(
        stats.ttest_1samp(final_values, 0).confidence_interval()
    )
    assert get_lines(ax)["optimum 59.05"].get_ydata()[0] == pytest.approx(59.049)


def test_return_curve_optimum_is_undiscounted(trapped_run):
    lines = get_lines(plot.curves(trapped_run, what="returns", smooth=50))
    expected_means = trapped_run.curves.returns.reshape(21, 2, 50).mean(axis=(0, 2))
    assert pytest.approx(np.array([[50, 100], expected_means])) == lines["sarsa"].get_xydata().T
    assert "optimum 100" in lines


def test_infinite_values_are_marked():
    rule = glie.QLearning(alpha=0.5, epsilon=0.1)
    run = glie.train("cliff", rule, episodes=300, seeds=9, track=30)
    ax = plot.curves({"_custom": run})
    assert "median" in ax.get_title("left")
    assert ax.get_legend().texts[0].get_text() == "_custom"
    is_infinite = np.isinf(run.exact_curves.greedy_value).sum(axis=0) >= 5
    assert is_infinite.any()
    assert ax.lines[1].get_xdata().tolist() == run.exact_curves.at[is_infinite].tolist()
    short_run = glie.train("cliff", rule, episodes=2, seeds=9)
    assert plot.seeds(short_run).get_yticklabels()[0].get_text() == "q-learning\n9 seeds at −∞"


def test_seeds_plots_one_point_per_seed(trapped_run):
    points = plot.seeds(trapped_run).collections[0].get_offsets()[:, 0]
    assert sorted(points) == sorted(trapped_run.grade().greedy_value)


def test_sweep_heat_map_shows_means_and_outlines_best(sweep_result):
    ax = plot.sweep(sweep_result, where={"rule": "sarsa"})
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("alpha", "epsilon")
    means = {}
    for text in ax.texts:
        x, y = text.get_position()
        means[x, y] = get_best_mean(
            sweep_result, rule="sarsa", alpha=[0.1, 0.5, 0.9][x], epsilon=[0.05, 0.3][y]
        )
        assert float(text.get_text().replace("−", "-")) == pytest.approx(means[x, y], rel=1e-3)
    assert len(means) == 6
    assert tuple(ax.patches[0].get_center()) == max(means, key=means.get)


def test_sweep_lines_maximize_over_hidden_axes(sweep_result):
    ax = plot.sweep(sweep_result, x="alpha", lines="rule")
    assert "the best over epsilon" in ax.get_title("left")
    expected = [
        get_best_mean(sweep_result, rule="q-learning", alpha=alpha) for alpha in (0.1, 0.5, 0.9)
    ]
    assert get_lines(ax)["q-learning"].get_ydata() == pytest.approx(expected)


def test_invalid_options_raise_clear_errors(sweep_result, trapped_run):
    with pytest.raises(glie.GlieError, match='Did you mean "alpha"'):
        plot.sweep(sweep_result, x="alpah")
    with pytest.raises(glie.GlieError, match="no setting has alpha=7"):
        plot.sweep(sweep_result, where={"alpha": 7})
    with pytest.raises(glie.GlieError, match='Did you mean "returns"'):
        plot.curves(trapped_run, what="return")
    with pytest.raises(glie.GlieError, match="track=50"):
        plot.curves(glie.train("cliff", "sarsa", steps=5), what="regret")
