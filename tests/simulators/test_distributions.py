import numpy as np
import pytest
from scipy import stats

import glie

pytestmark = pytest.mark.slow

SAMPLE_COUNT = 4000


@pytest.mark.parametrize(
    ("name", "arguments", "distribution"),
    [
        ("random", (), stats.uniform()),
        ("uniform", (-1, 3), stats.uniform(-1, 4)),
        ("integers", (7,), stats.randint(0, 7)),
        ("integers", (-2, 3), stats.randint(-2, 3)),
        ("choice", (3, [0.25, 0.5, 0.25]), stats.binom(2, 0.5)),
        ("normal", (1, 2), stats.norm(1, 2)),
        ("lognormal", (0, 0.5), stats.lognorm(0.5)),
        ("exponential", (3,), stats.expon(scale=3)),
        ("geometric", (0.2,), stats.geom(0.2)),
        ("gamma", (0.4, 2), stats.gamma(0.4, scale=2)),
        ("gamma", (5,), stats.gamma(5)),
        ("beta", (2, 0.5), stats.beta(2, 0.5)),
        ("binomial", (10, 0.3), stats.binom(10, 0.3)),
        ("binomial", (1000, 0.1), stats.binom(1000, 0.1)),
        ("poisson", (3,), stats.poisson(3)),
        ("poisson", (40,), stats.poisson(40)),
        ("poisson", (1e6,), stats.poisson(1e6)),
    ],
)
def test_samples_follow_their_distribution(name, arguments, distribution):
    sample = getattr(glie.Random(), name)
    samples = np.sort([sample(*arguments) for _ in range(SAMPLE_COUNT)])
    empirical_cdf = np.searchsorted(samples, samples, side="right") / SAMPLE_COUNT
    distance = np.abs(empirical_cdf - distribution.cdf(samples)).max()
    assert distance < 2.2 / np.sqrt(SAMPLE_COUNT)  # Kolmogorov–Smirnov, p ≈ 1e-4


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("integers", (3, 3)), ("choice", (2, [0.5, 0.6])), ("poisson", (np.nan,)), ("gamma", (0,))],
)
def test_invalid_parameters_are_rejected(name, arguments):
    with pytest.raises(ValueError, match=name):
        getattr(glie.Random(), name)(*arguments)


def test_compiled_samples_equal_python_samples():
    def step(state, action, rng):
        count = rng.poisson(100) + rng.binomial(100, p=0.3) + rng.geometric(0.3) + rng.choice(3)
        count += rng.choice((1, 2, 5), p=[0.2, 0.3, 0.5]) + rng.choice(range(2, 9, 2))
        return rng.integers(1, 5), count + rng.uniform() + rng.lognormal(sigma=0.5), False

    # A simulator counts as compiled only if it reproduces each of the checker's calls.
    assert glie.Simulator(lambda rng: 0, step, states=5, actions=2).notes == ()
