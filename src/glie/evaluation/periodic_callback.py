"""A callback that evaluates each seed when its step or episode count reaches a given value."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glie.training.trainer import Callback, Limits, Trainer
from glie.utils.array_types import IntArray
from glie.utils.errors import GlieError
from glie.utils.validation import MAX_COUNT
from glie.worlds.mdp.model import MDP

type Clock = Literal["steps", "episodes"]


class Monitor(Callback, ABC):
    """Stores its state in `trainer.callback_state`, under keys that start with `name`.

    A trainer that is copied or saved therefore keeps its monitors. The counts at which a seed is
    evaluated depend on that seed alone, never on other seeds or other callbacks.
    """

    name: ClassVar[str]

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def __getitem__(self, key: str) -> NDArray[Any]:
        return self.trainer.callback_state[f"{self.name}.{key}"]

    def store(self, **arrays: ArrayLike) -> None:
        for key, array in arrays.items():
            self.trainer.callback_state[f"{self.name}.{key}"] = np.array(array)

    def activate(self, **arrays: ArrayLike) -> None:
        """Store the initial state, on the clock of the trainer's budget."""
        self.store(by_episodes=self.trainer.episode_budget[0] < MAX_COUNT, **arrays)

    @property
    def active(self) -> bool:
        return f"{self.name}.by_episodes" in self.trainer.callback_state

    @property
    def clock(self) -> Clock:
        return "episodes" if self["by_episodes"] else "steps"

    @property
    def counts(self) -> IntArray:
        """(seeds,) each seed's count on `clock`."""
        return self.trainer.episodes if self["by_episodes"] else self.trainer.steps

    @property
    def model(self) -> MDP:
        world = self.trainer.world
        if world.model is None:
            raise GlieError(
                f"{self.name} needs exact values, and {world.name} has no model. run.curves holds "
                "the sampled returns, and stop_stable needs no model."
            )
        return world.model

    def get_limits(self) -> Limits:
        return (MAX_COUNT, self.due) if self["by_episodes"] else (self.due, MAX_COUNT)

    def on_start(self) -> None:
        self.on_pause()  # a run may have been saved just as some seeds became due

    def on_pause(self) -> None:
        if len(indices := np.flatnonzero(self.counts >= self.due)):
            self.evaluate_seeds(indices)

    @property
    @abstractmethod
    def due(self) -> IntArray:
        """(seeds,) the count of each seed's next evaluation."""

    @abstractmethod
    def evaluate_seeds(self, indices: IntArray) -> None:
        """Evaluate the seeds with these indices, and advance their `due` counts."""
