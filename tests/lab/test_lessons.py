"""The lessons' claims, the seed histogram and the planners agree with the library."""

import numpy as np
import pytest
from lab.setups import make_config

import glie
from glie.lab.lessons import get_lessons
from glie.lab.planning import build_planning_frame
from glie.lab.presets import get_presets
from glie.lab.seed_histogram import SeedHistogram
from glie.lab.session import Session

pytestmark = pytest.mark.slow


def grade_lesson(name, page=0, seeds=200, **settings):
    """Grade each learner of a lesson after the episodes that `page` runs to."""
    lesson = next(lesson for lesson in get_lessons() if lesson.name == name)
    world, episodes = lesson.setup.world.build_world(), lesson.pages[page].until
    rules = [learner.build_rule().replace(**settings) for learner in lesson.setup.learners]
    return [glie.train(world, rule, episodes=episodes, seeds=seeds).grade() for rule in rules]


def test_trap_lesson_traps_sarsa_temporarily():
    sarsa, q_learning = grade_lesson("trap")
    assert 0.55 < sarsa.trapped.mean() < 0.8
    assert not q_learning.trapped.any()
    assert all(grade.optimal.mean() > 0.85 for grade in grade_lesson("trap", page=2))


def test_cliff_lesson_gives_sarsa_higher_behaviour_value():
    sarsa, q_learning = grade_lesson("cliff")
    assert q_learning.optimal.all()
    assert sarsa.optimal.mean() < 0.05
    assert np.median(sarsa.behaviour_value) > np.median(q_learning.behaviour_value) + 15


def test_exploration_lesson_needs_high_epsilon_or_optimistic_values():
    zero_epsilon, low_epsilon, high_epsilon = grade_lesson("exploration")
    assert zero_epsilon.optimal.mean() < low_epsilon.optimal.mean() < 0.35
    assert high_epsilon.optimal.mean() > 0.95
    assert high_epsilon.behaviour_value.mean() < high_epsilon.optimal_value / 2
    assert grade_lesson("exploration", initial_q=10)[0].optimal.all()


def test_improvement_lesson_approaches_epsilon_soft_optimum():
    soft_optimum = glie.solve("gridworld", epsilon=0.1).start_value
    assert round(soft_optimum, 1) == 48.6
    assert (
        soft_optimum - 2
        < np.median(grade_lesson("improvement", page=1, seeds=20)[0].behaviour_value)
        <= soft_optimum
    )


def test_glie_lesson_stalls_only_with_fast_decay():
    fixed, fast, slow = grade_lesson("glie", seeds=100)
    assert fixed.behaviour_value.max() < 30
    assert 0.3 < fast.optimal.mean() < 0.6
    assert slow.optimal.mean() > 0.8


@pytest.mark.parametrize(
    ("world", "budget"),
    [("gridworld", {"episodes": 40}), ("cliff", {"episodes": 60}), ("gridworld", {"steps": 2})],
)
def test_histogram_matches_train(world, budget):
    session = Session(make_config({"rule": "sarsa", "alpha": "0.5"}, world=world, seed=5))
    session.advance(**budget)
    histogram = SeedHistogram(session)
    while not (result := histogram.run_time_slice(0.001))["done"]:
        pass
    grade = glie.train(
        world, session.panel_runs[0].trainer.rule, seeds=1000, seed=5, **budget
    ).grade()
    (batch,), values = result["panels"], grade.greedy_value
    assert (batch["budget"], batch["panel_value"]) == (budget, pytest.approx(values[0]))
    assert (batch["optimal_count"], batch["trapped_count"]) == (
        grade.optimal.sum(),
        grade.trapped.sum(),
    )
    assert batch["worse_count"] == (values < values[0] - 1e-4).sum()
    assert batch["better_count"] == (values > values[0] + 1e-4).sum()
    assert batch["worse_count"] + batch["equal_count"] + batch["better_count"] == 1000
    assert sum(batch["bin_counts"]) == np.isfinite(values).sum() == 1000 - batch["infinite_count"]


def test_histogram_budget_ignores_unfinished_episode():
    session = Session(make_config())
    session.advance(episodes=10)
    session.advance(steps=1)
    assert SeedHistogram(session).run_time_slice(0.001)["panels"][0]["budget"] == {"episodes": 10}


def test_first_planning_step_matches_textbook():
    world = get_presets()["corner-grid"].build_world()
    value_iteration, policy_iteration = build_planning_frame(world, 1, 1)["methods"]
    assert value_iteration["v"][:4] == [0, -1, -1, -1]
    assert policy_iteration["v"][:4] == pytest.approx([0, -14, -20, -22])


@pytest.mark.parametrize("name", get_presets())
def test_planners_converge_with_consistent_backups(name):
    world = get_presets()[name].build_world()
    state = int(world.start.argmax())
    for step in range(1, build_planning_frame(world, 0, state)["last_step"] + 1):
        methods = build_planning_frame(world, step, state)["methods"]
        for action in (action for method in methods for action in method["backup"]):
            terms = action["outcomes"]
            expected = sum(
                term["probability"] * (term["reward"] + world.gamma * term["value"])
                for term in terms
            )
            assert action["q"] == pytest.approx(expected)
        assert methods[0]["v"][state] == max(action["q"] for action in methods[0]["backup"])
    for method in methods:
        assert method["finished"]
        np.testing.assert_allclose(method["v"], glie.solve(name).v, atol=2e-6)
