"""A function that draws random numbers does not define a model."""

import functools
import random

import numpy as np
import pytest
from scipy import stats

import glie

GENERATOR = np.random.default_rng(0)


class Sampler:
    def __init__(self, generator):
        self.generators = {"demand": generator}

    def draw(self):
        return self.generators["demand"].random()


SAMPLERS = {
    "random": lambda: random.random(),
    "np.random": lambda: np.random.rand(),
    "scipy": lambda: stats.uniform.rvs(),
    "global Generator": lambda: GENERATOR.random(),
    "bound method": np.random.default_rng(1).random,
    "partial": functools.partial(np.random.default_rng(2).uniform, 0, 1),
    "Random attribute": Sampler(random.Random(0)).draw,
    "RandomState attribute": Sampler(np.random.RandomState(0)).draw,
}


@pytest.mark.parametrize("draw", SAMPLERS.values(), ids=SAMPLERS)
def test_single_draw_without_effect_on_results_raises(draw):
    def step(state, action):
        failed = state == 77 and draw() < 1e-12
        yield 1, state + 1, -1000 * failed, state == 99

    with pytest.raises(glie.GlieError, match=r"outcomes\(\) draws random numbers.*Simulator"):
        glie.MDP.from_function(step, 0, ["go"])
    with pytest.raises(glie.GlieError, match=r"payoffs\(\) draws random numbers.*Simulator"):
        glie.Game(lambda a, b: (a, b - (a == b == 1 and draw() < 1e-12)), actions=3)


@pytest.mark.parametrize(
    "draw", [lambda: np.random.default_rng().random(), random.SystemRandom().random]
)
def test_draws_from_os_entropy_raise(draw):
    with pytest.raises(glie.GlieError, match=r"different results.*Simulator"):
        glie.MDP.from_function(lambda *_: [(1, 0, draw(), False)], 0, ["go"])
    with pytest.raises(glie.GlieError, match="different results"):
        glie.Game(lambda a, b: (a, draw()), actions=2)


def test_draw_is_reported_instead_of_the_error_that_it_causes():
    with pytest.raises(glie.GlieError, match="draws random numbers"):
        glie.MDP.from_function(lambda *_: [(1, random.random(), 0, False)], 0, [0], max_states=50)


def test_random_legal_actions_raise():
    with pytest.raises(glie.GlieError, match=r"actions\(\) draws"):
        glie.MDP.from_function(lambda *_: [(1, 0, 1, True)], 0, lambda _: [random.randrange(2)])


def test_deterministic_functions_may_use_seeded_or_precomputed_numbers():
    sampler = Sampler(np.random.default_rng(3))
    sampler.reward = sampler.draw()

    def step(state, action):
        yield 0.5, object(), sampler.reward, True
        yield 0.5, 0, np.random.default_rng(action).random(), False

    world = glie.MDP.from_function(step, 0, [4])
    assert world.outcomes.reward.tolist() == [sampler.reward, np.random.default_rng(4).random()]
