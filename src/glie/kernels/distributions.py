"""Samplers for the standard distributions. One definition serves both Python and compiled code."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

_MAX_DIRECT_TRIALS = 16  # up to this count, simulating each trial is faster than bisection
_MAX_INVERSION_MEAN = 32


class Distributions(ABC):
    """Samplers that are built on two uniform generators.

    `glie.Random` implements the generators in Python. A backend compiles the other methods as the
    kernels of a struct, so they must keep to the subset of Python that Numba supports.
    """

    @abstractmethod
    def random(self) -> float:
        """Return a uniform float in [0, 1)."""

    @abstractmethod
    def _sample_below(self, n: int) -> int:
        """Return a uniform integer in [0, n)."""

    def integers(self, low: int, high: int | None = None) -> int:
        """Sample a uniform integer.

        Args:
            low: The inclusive lower bound, or the exclusive upper bound if `high` is omitted.
            high: The exclusive upper bound.

        Returns:
            An integer in [low, high), or in [0, low).

        Raises:
            ValueError: If a bound is not an integer, or the range is empty.
        """
        if high is None:
            start, stop = 0, low
        else:
            start, stop = low, high
        if stop <= start or start != int(start) or stop != int(stop):
            raise ValueError("integers needs integer bounds with low < high")
        return int(start) + self._sample_below(int(stop - start))

    def _sample_index(self, n: int, p: Sequence[float] | None) -> int:
        """Return an index below `n`, with the probabilities `p` or else uniformly."""
        if p is None:
            return self.integers(0, n)
        uniform, total, min_probability, index = self.random(), 0.0, 0.0, 0
        for probability in p:
            total += probability
            min_probability = min(min_probability, probability)
            index += total <= uniform
        if len(p) != n or min_probability < 0 or not abs(total - 1) < 1e-6:
            raise ValueError("choice needs one probability per item in p, and they must sum to 1")
        if index == len(p):  # rounding left the sum below 1
            index -= 1
            while p[index] == 0:
                index -= 1
        return int(index)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        """Sample a uniform float.

        Args:
            low: The inclusive lower bound.
            high: The exclusive upper bound.

        Returns:
            The sample.
        """
        return low + (high - low) * self.random()

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        """Sample a normal distribution by Marsaglia's polar method.

        Args:
            loc: The mean.
            scale: The standard deviation.

        Returns:
            The sample.

        Raises:
            ValueError: If `scale` is negative or NaN.
        """
        if not scale >= 0:
            raise ValueError("normal needs scale >= 0")
        while True:
            x, y = 2 * self.random() - 1, 2 * self.random() - 1
            squared_norm = x * x + y * y
            if 0 < squared_norm < 1:
                return loc + scale * x * math.sqrt(-2 * math.log(squared_norm) / squared_norm)

    def lognormal(self, mean: float = 0.0, sigma: float = 1.0) -> float:
        """Sample a log-normal distribution.

        Args:
            mean: The mean of the logarithm.
            sigma: The standard deviation of the logarithm.

        Returns:
            The sample.

        Raises:
            ValueError: If `sigma` is negative or NaN.
        """
        return math.exp(self.normal(mean, sigma))

    def exponential(self, scale: float = 1.0) -> float:
        """Sample an exponential distribution.

        Args:
            scale: The mean, which is the inverse of the rate.

        Returns:
            The sample.

        Raises:
            ValueError: If `scale` is negative or NaN.
        """
        if not scale >= 0:
            raise ValueError("exponential needs scale >= 0")
        return -scale * math.log(1 - self.random())

    def geometric(self, p: float) -> int:
        """Sample a geometric distribution.

        Args:
            p: The success probability of each trial, from 1e-15 to 1.

        Returns:
            The number of trials up to and including the first success.

        Raises:
            ValueError: If `p` is out of range.
        """
        if not 1e-15 <= p <= 1:
            raise ValueError("geometric needs p from 1e-15 to 1")
        return 1 if p == 1 else 1 + int(self.exponential(1.0) / -math.log1p(-p))

    def gamma(self, shape: float, scale: float = 1.0) -> float:
        """Sample a gamma distribution by the method of Marsaglia and Tsang (2000).

        Args:
            shape: The shape parameter, finite and above 0.
            scale: The scale parameter, at least 0.

        Returns:
            The sample.

        Raises:
            ValueError: If a parameter is out of range.
        """
        if not (0 < shape < math.inf and scale >= 0):
            raise ValueError("gamma and beta need finite shape parameters > 0, and scale >= 0")
        # For shape < 1, Gamma(shape) is distributed as Gamma(shape + 1) · U^(1 / shape).
        correction = 1.0 if shape >= 1 else math.exp(-self.exponential(1.0) / shape)
        d = shape - 1 / 3 if shape >= 1 else shape + 2 / 3
        while True:
            x = self.normal(0.0, 1.0)
            v = 1 + x / math.sqrt(9 * d)
            v = v * v * v
            if v > 0 and -self.exponential(1.0) < x * x / 2 + d * (1 - v + math.log(v)):
                return scale * correction * d * v

    def beta(self, a: float, b: float) -> float:
        """Sample a beta distribution.

        Args:
            a: The first shape parameter, finite and above 0.
            b: The second shape parameter, finite and above 0.

        Returns:
            A number from 0 to 1.

        Raises:
            ValueError: If a parameter is out of range.
        """
        x, y = self.gamma(a, 1.0), self.gamma(b, 1.0)
        if x + y == 0:  # both underflowed: a and b are so small that the mass is at 0 and 1
            return 1.0 if self.random() * (a + b) < a else 0.0
        return x / (x + y)

    def binomial(self, n: int, p: float) -> int:
        """Sample a binomial distribution in O(log n) time.

        Args:
            n: The number of trials, at least 0.
            p: The success probability of each trial.

        Returns:
            The number of successes.

        Raises:
            ValueError: If a parameter is out of range.
        """
        if n < 0 or n != int(n) or not 0 <= p <= 1:
            raise ValueError("binomial needs an integer n >= 0, and p from 0 to 1")
        successes, trials, probability = 0, int(n), float(p)
        # Bisect the trials at the median of their uniform variates, which has a beta distribution.
        while trials > _MAX_DIRECT_TRIALS:
            rank = 1 + trials // 2
            median = self.beta(float(rank), float(trials + 1 - rank))
            if median >= probability:
                trials, probability = rank - 1, probability / median
            else:
                successes, trials = successes + rank, trials - rank
                probability = (probability - median) / (1 - median)
        for _ in range(trials):
            successes += self.random() < probability
        return successes

    def poisson(self, lam: float = 1.0) -> int:
        """Sample a Poisson distribution.

        Args:
            lam: The mean, from 0 to 1e15.

        Returns:
            The number of events.

        Raises:
            ValueError: If `lam` is out of range.
        """
        if not 0 <= lam <= 1e15:
            raise ValueError("poisson needs lam from 0 to 1e15")
        skipped_count, mean = 0, float(lam)
        # Reduce a large mean by the arrival time of a later event, which has a gamma distribution.
        while mean > _MAX_INVERSION_MEAN:
            event_count = int(mean * 7 / 8)
            arrival_time = self.gamma(float(event_count), 1.0)
            if arrival_time >= mean:
                return skipped_count + self.binomial(event_count - 1, mean / arrival_time)
            skipped_count, mean = skipped_count + event_count, mean - arrival_time
        count, probability = 0, math.exp(-mean)
        residual = self.random() - probability
        while residual >= 0 and probability > 0:
            count += 1
            probability *= mean / count
            residual -= probability
        return skipped_count + count
