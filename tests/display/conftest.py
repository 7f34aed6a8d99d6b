import matplotlib
import pytest
from matplotlib import pyplot

import glie

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def trapped_run():
    """SARSA on the 5×5 grid, stopped while most seeds are trapped."""
    rule = glie.Sarsa(alpha=0.01, epsilon=0.1)
    return glie.train("gridworld", rule, episodes=100, seeds=21, track=10)


@pytest.fixture(scope="session")
def special_labels(tmp_path_factory):
    """A transition table whose name and labels resemble markup, math or shell, or are Korean."""
    states = ["출발", "$x$", "<b>&amp;</b>", r"$\nope{$"]
    actions = ["왼쪽", "_under", "</svg><i>", "$a_1$"]
    rows = [
        f"{state},{action},{states[(s + a) % 4]},1,{a - s}"
        for s, state in enumerate(states)
        for a, action in enumerate(actions)
    ]
    path = tmp_path_factory.mktemp("special_labels") / "it's $HOME & 지도.csv"
    path.write_text("\n".join(["state,action,next_state,probability,reward", *rows]), "utf-8")
    return path, states, actions
