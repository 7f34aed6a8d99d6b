"""The seeded distributions that kernels can sample."""

import numpy as np
import pytest
from scipy import stats

import glie
from glie.backends.cpu.compiler import compiled_with_options
from glie.kernels.struct_array import StructArray
from glie.kernels.structs import get_struct

STRUCTS = StructArray(1, state={"padding": 0, "rng": 0}, settings={}, constants={}, kernels={})
STRUCT_TYPE = STRUCTS.struct_type


@compiled_with_options(_nrt=False)
def write_scalar_samples(buffer, std, shape, scale, samples):
    learner = get_struct(STRUCT_TYPE, buffer, 0)
    for row in samples:
        row[0], row[1] = glie.random_normal(learner), glie.random_normal(learner, 2, std)
        row[2], row[3] = glie.random_gamma(learner, 3), glie.random_gamma(learner, shape, scale)


@compiled_with_options(_nrt=False)
def write_dirichlet_samples(buffer, concentrations, samples):
    learner = get_struct(STRUCT_TYPE, buffer, 0)
    for i in range(len(samples)):
        glie.random_dirichlet(learner, concentrations[i], samples[i])


def sample_dirichlet(concentrations):
    """Return 4,000 samples, each of which overwrites its concentrations."""
    STRUCTS["rng"][0] = 1
    samples = np.tile(np.array(concentrations, float), (4000, 1))
    write_dirichlet_samples(STRUCTS.buffer, samples, samples)
    return samples


def test_samples_equal_those_of_the_python_generator():
    rng, samples = glie.Random(7), np.empty((200, 4))
    STRUCTS["rng"][0] = rng.rng
    write_scalar_samples(STRUCTS.buffer, 3.0, 0.4, 5.0, samples)
    expected = [[rng.normal(), rng.normal(2, 3), rng.gamma(3), rng.gamma(0.4, 5)] for _ in samples]
    np.testing.assert_allclose(samples, expected, rtol=1e-12)
    assert (STRUCTS["rng"][0], STRUCTS["padding"][0]) == (rng.rng, 0)


def test_dirichlet_has_beta_marginals():
    samples = sample_dirichlet([0.2, 0, 1, 6])
    np.testing.assert_allclose(samples.sum(axis=1), 1)
    assert not samples[:, 1].any()
    for index, concentration in (0, 0.2), (2, 1), (3, 6):
        marginal = stats.beta(concentration, 7.2 - concentration)
        assert stats.kstest(samples[:, index], marginal.cdf).pvalue > 0.001


def test_dirichlet_with_tiny_concentrations_selects_a_vertex():
    samples = sample_dirichlet([1e-12, 3e-12])
    assert np.isin(samples, [0, 1]).all()
    assert stats.binomtest(int(samples[:, 1].sum()), len(samples), 0.75).pvalue > 0.001


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ((-1, 1, 1), "random_normal"),
        ((np.nan, 1, 1), "random_normal"),
        ((1, 0, 1), "random_gamma"),
        ((1, np.inf, 1), "random_gamma"),
        ((1, 1, -1), "random_gamma"),
    ],
)
def test_invalid_parameter_is_rejected(parameters, message):
    with pytest.raises(glie.GlieError, match=message):
        write_scalar_samples(STRUCTS.buffer, *map(float, parameters), np.empty((1, 4)))


@pytest.mark.parametrize("concentrations", [[0, 0], [1, -1], [1, np.nan], [1, np.inf], []])
def test_invalid_concentrations_are_rejected(concentrations):
    with pytest.raises(glie.GlieError, match="invalid concentrations"):
        sample_dirichlet(concentrations)


@pytest.mark.parametrize("out", [np.empty((1, 3)), np.empty((1, 2), np.int64)])
def test_dirichlet_output_must_fit(out):
    with pytest.raises(glie.GlieError, match="one float per concentration"):
        write_dirichlet_samples(STRUCTS.buffer, np.ones((1, 2)), out)
