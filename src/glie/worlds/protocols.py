"""The interfaces through which the Gymnasium export uses a world."""

from collections.abc import Mapping
from typing import Protocol

from glie.utils.array_types import BoolArray
from glie.utils.labels import Labels


class EpisodeSampler(Protocol):
    """Samples the transitions of a world from Python.

    States are valid indices and rewards are finite floats. An action mask has at least one True
    entry unless the episode is over, and is None in a world without masks. The caller applies the
    world's time limit: `truncated` reports only truncation by the environment itself.
    """

    def seed(self, seed: int) -> None:
        """Reseed the random generator."""

    def reset(self) -> tuple[int, BoolArray | None]:
        """Start an episode, and return (state, action mask)."""

    def step(self, action: int) -> tuple[int, float, bool, bool, BoolArray | None]:
        """Return (next state, reward, terminated, truncated, action mask of the next state)."""


class ExportableWorld(Protocol):
    """The members of `World` that `WorldEnv` needs."""

    name: str
    state_labels: Labels
    action_labels: Labels
    origin: tuple[str, Mapping[str, object]] | None

    @property
    def time_limit(self) -> int:
        """The step count at which an episode is truncated."""

    def create_isolated_stepper(self) -> EpisodeSampler:
        """Return a sampler that shares no state with any other."""
