"""TOML world files, whose keys are `map` and the options of `glie.grid`."""

import inspect
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from glie.io.text import PathLike, read_text
from glie.io.toml_parsing import parse_toml
from glie.utils.errors import GlieError, create_unknown_name_error
from glie.worlds.grid.builder import grid
from glie.worlds.mdp.model import MDP

MAX_WORLD_FILE_BYTES = 50_000_000
GRID_OPTIONS = tuple(inspect.signature(grid).parameters)[1:]
_HINT_BY_SYNONYM = {
    "time_limit": "The time limit is max_steps.",
    "discount": "The discount factor is gamma.",
    "reward": "Rewards are set by step_reward, bump_reward and the legend.",
    "rewards": "Rewards are set by step_reward, bump_reward and the legend.",
}


def read_world_file(
    path: PathLike, overrides: Mapping[str, object], encoding: str | None = None
) -> MDP:
    """Return the grid world of a TOML file, with `overrides` in place of the file's options."""
    from glie.io.toml_schemas import WorldFile

    text, assumptions = read_text(path, MAX_WORLD_FILE_BYTES, encoding)
    entries = parse_toml(text, str(path), ', and a map between lines of """')
    _check_option_names([key for key in entries if key in _HINT_BY_SYNONYM], str(path))
    options = WorldFile.validate_file(path, entries).model_dump(exclude_unset=True)
    map_text = options.pop("map")
    if isinstance(legend := overrides.get("legend"), Mapping):
        overrides = {**overrides, "legend": {**options.get("legend", {}), **legend}}
    if isinstance(map_text, str) and (match := re.search(r"(?m)^[ \t]*map\s*=.*", text)):
        # Pad the map with blank lines, so that line numbers in errors are those of the file.
        starts_on_next_line = match[0].rstrip().endswith(('= """', "= '''", '="""', "='''"))
        map_text = "\n" * (text.count("\n", 0, match.start()) + starts_on_next_line) + map_text
    return build_grid(map_text, str(path), {**options, **overrides}, assumptions)


def build_grid(
    map_text: str | Iterable[str], path: str, options: Mapping[str, Any], assumptions: Iterable[str]
) -> MDP:
    """Call `grid`, naming `path` in every error and adding `assumptions` to the world's notes."""
    _check_option_names(options, path)
    try:
        world = grid(map_text, **{**options, "name": path})
    except GlieError as error:
        raise GlieError(error if str(error).startswith(path) else f"{path}: {error}") from None
    world.name = str(options.get("name", Path(path).name))
    world.notes = (*assumptions, *world.notes)
    return world


def format_world_toml(map_text: str | Iterable[str], **grid_options: object) -> str:
    """Return the text of a world file that is equivalent to `grid(map_text, **grid_options)`.

    >>> print(format_world_toml("S.\\n.G", slip=0.2), end="")
    map = \"\"\"
    S.
    .G
    \"\"\"
    slip = 0.2
    """
    layout = build_grid(map_text, "the map", grid_options, ()).layout
    assert layout is not None
    entries = _to_toml_table({"map": f"{layout.text}\n", **grid_options})
    return tomli_w.dumps(entries, multiline_strings=True)


def _to_toml_table(mapping: Mapping[str, object]) -> dict[str, object]:
    """Convert to TOML's types. TOML has no None, and omitting the key is equivalent."""
    return {key: _to_toml_value(value) for key, value in mapping.items() if value is not None}


def _to_toml_value(value: object) -> object:
    if isinstance(value, Mapping):
        return _to_toml_table(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(map(_to_toml_value, value)) if isinstance(value, list | tuple) else value


def _check_option_names(names: Iterable[str], path: str) -> None:
    for name in names:
        if name in _HINT_BY_SYNONYM:
            raise GlieError(f'{path}: unknown option "{name}". {_HINT_BY_SYNONYM[name]}')
        if name not in GRID_OPTIONS:
            raise GlieError(f"{path}: {create_unknown_name_error('option', name, GRID_OPTIONS)}")
