"""The random number generator that a simulator receives when it runs in Python."""

from collections.abc import Sequence
from typing import Any, Never

import numpy as np

from glie.kernels.distributions import Distributions
from glie.kernels.random import RandomStream, advance_rng_state, derive_rng_states


class Random(Distributions):
    """The `rng` argument of a simulator's functions: the random stream of one seed.

    The methods have the names and parameters of `numpy.random.Generator`, but each call returns one
    sample. A seed gives the same samples in Python and in compiled code.

    - Uniform: `random()`, `uniform(low, high)`, `integers(low, high)`, `choice(items, p)`
    - Discrete: `poisson(lam)`, `binomial(n, p)`, `geometric(p)`
    - Continuous: `normal(loc, scale)`, `lognormal(mean, sigma)`, `exponential(scale)`,
      `gamma(shape, scale)`, `beta(a, b)`

    Training creates the generators. Create one yourself to call `reset` or `step` directly.

    Args:
        seed: A non-negative integer.

    Examples:
        >>> rng = Random(seed=0)
        >>> 1 <= rng.integers(1, 7) <= 6, rng.choice(["never", "always"], p=[0, 1])
        (True, 'always')
    """

    def __init__(self, seed: int = 0) -> None:
        self.rng = int(derive_rng_states(seed, RandomStream.WORLD)[0])

    def random(self) -> float:
        """Sample a uniform float.

        Returns:
            A number in [0, 1).
        """
        self.rng, bits = advance_rng_state(self.rng)
        return (bits >> 11) * 2.0**-53

    def _sample_below(self, n: int) -> int:
        self.rng, bits = advance_rng_state(self.rng)
        return bits * int(n) >> 64

    def choice(self, items: Sequence[object] | int, p: Sequence[float] | None = None) -> Any:
        """Sample one item.

        Args:
            items: A sequence, or an integer n for `range(n)`.
            p: The probability of each item, summing to 1 within 1e-6. By default, uniform.

        Returns:
            The item.

        Raises:
            ValueError: If `items` is empty, or `p` is not a distribution over `items`.
        """
        population = range(items) if isinstance(items, int | np.integer) else items
        return population[self._sample_index(len(population), p)]

    def __getattr__(self, name: str) -> Never:
        methods = ", ".join(method for method in dir(Random) if not method.startswith("_"))
        raise AttributeError(f"rng has no {name}. It has {methods}")
