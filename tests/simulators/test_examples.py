import runpy
from pathlib import Path

import pytest

import glie

pytestmark = pytest.mark.slow


def load_example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_cartpole_balances_longer_than_a_random_policy():
    example = load_example("cartpole")
    run = glie.train(example["pole"], example["rule"], steps=60_000)
    assert run.grade(episodes=10).score[0] > 4 * 22


def test_mountain_car_reaches_the_goal():
    example = load_example("mountain_car")
    run = glie.train(example["car"], example["rule"], steps=120_000)
    # A random policy never reaches the goal, so all of its episodes would be truncated.
    assert run.episodes[0] - run.cut_episodes[0] > 50


def test_icu_sepsis_reference_values_and_learned_policy():
    example = load_example("icu_sepsis")
    expected = {"optimal": 0.875142, "clinicians": 0.781845, "random": 0.780071}
    assert example["compute_references"]() == pytest.approx(expected, abs=1e-6)
    assert 0.8 < example["compute_learned_value"]("q-learning", 2 * 10**5) < expected["optimal"]
