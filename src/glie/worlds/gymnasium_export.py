"""Exposes a world as a Gymnasium environment. `glie.worlds.gym` is the opposite direction."""

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from glie.utils.array_types import BoolArray
from glie.utils.errors import GlieError, create_unknown_name_error
from glie.worlds.dynamic_labels import DynamicStateLabels
from glie.worlds.protocols import ExportableWorld


class WorldEnv(gymnasium.Env[Any, Any]):
    """A world as an environment whose observations and actions are state and action indices.

    Episodes are truncated at the world's time limit. `info["action_mask"]` marks the legal actions.
    Gymnasium expects every action to be accepted, so an illegal action is replaced by the legal
    action with the nearest index, and `info["action"]` is the action that was executed. After
    `reset` it is −1, because recorders need the same keys in every `info`.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, world: ExportableWorld, render_mode: str | None = None) -> None:
        if render_mode not in (None, "ansi"):
            raise create_unknown_name_error("render mode", render_mode, ["ansi"])
        self.world, self.render_mode = world, render_mode
        labels, self._n_actions = world.state_labels, len(world.action_labels)
        self.observation_space = gymnasium.spaces.Discrete(
            labels.max_states if isinstance(labels, DynamicStateLabels) else len(labels)
        )
        self.action_space = gymnasium.spaces.Discrete(self._n_actions)
        self.spec = _build_spec(world, render_mode)
        self._stepper = world.create_isolated_stepper()
        self._is_seeded = self._in_episode = False
        self._state = self._elapsed_steps = 0
        self._action_mask: BoolArray | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[int, dict[str, object]]:
        """Start an episode, and return (state, info)."""
        super().reset(seed=seed)
        if seed is not None or not self._is_seeded:
            self._stepper.seed(int(self.np_random.integers(2**31)))
        self._is_seeded = self._in_episode = True
        self._elapsed_steps = 0
        self._state, self._action_mask = self._stepper.reset()
        return self._state, self._build_info(-1)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, object]]:
        """Execute `action`, and return (next state, reward, terminated, truncated, info)."""
        if not self._in_episode:
            raise gymnasium.error.ResetNeeded("No episode is in progress. Call reset first.")
        if not self.action_space.contains(action):
            raise GlieError(
                f"action must be an integer from 0 to {self._n_actions - 1}, not {action!r}."
            )
        action = int(action)
        if self._action_mask is not None and not self._action_mask[action]:
            legal_actions = np.flatnonzero(self._action_mask)
            action = int(legal_actions[np.abs(legal_actions - action).argmin()])
        self._state, reward, terminated, truncated, self._action_mask = self._stepper.step(action)
        self._elapsed_steps += 1
        self._in_episode = not terminated
        truncated = not terminated and (truncated or self._elapsed_steps >= self.world.time_limit)
        return self._state, reward, terminated, truncated, self._build_info(action)

    def render(self) -> Any:
        """Return the map with the agent as @, or the state label if the world has no map."""
        if self.render_mode is None:
            return None
        if (layout := getattr(self.world, "layout", None)) is None:
            return self.world.state_labels[self._state]
        symbols = np.where(layout.state_indices == self._state, "@", layout.symbols)
        return "\n".join(map("".join, symbols))

    def _build_info(self, action: int) -> dict[str, object]:
        mask = np.ones(self._n_actions) if self._action_mask is None else self._action_mask
        return {"action_mask": mask.astype(np.int8), "action": action}


@dataclass(eq=False, repr=False)
class WorldReference:
    """Prevents Gymnasium, which deep-copies the `kwargs` of a spec, from copying the world."""

    world: ExportableWorld

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


def make_from_reference(reference: WorldReference, render_mode: str | None = None) -> WorldEnv:
    """Export the referenced world. This is the `spec` entry point if the world has no `origin`."""
    return WorldEnv(reference.world, render_mode)


def _build_spec(world: ExportableWorld, render_mode: str | None) -> EnvSpec:
    """Return a spec that recreates the environment, and is JSON-serializable if `origin` is."""
    entry_point = f"{__name__}:make_from_reference"
    kwargs: dict[str, object] = {"reference": WorldReference(world)}
    if world.origin is not None:
        with contextlib.suppress(TypeError, ValueError):
            json.dumps(world.origin)
            entry_point = "glie.api.worlds:make_environment"
            kwargs = {"source": world.origin[0], "options": dict(world.origin[1])}
    name = re.sub(r"\W+", "_", world.name) or "world"
    return EnvSpec(
        f"glie/{name}-v0",
        entry_point,
        max_episode_steps=world.time_limit,
        kwargs=kwargs | {"render_mode": render_mode},
    )
