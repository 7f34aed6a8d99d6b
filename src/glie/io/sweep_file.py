"""TOML sweep files, whose keys are the parameters of `glie.sweep`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from glie.io.module_loader import is_python_reference
from glie.io.text import PathLike, quote_value, read_text
from glie.io.toml_parsing import parse_toml
from glie.io.worlds.world_file import MAX_WORLD_FILE_BYTES
from glie.utils.errors import GlieError


def is_sweep_file(source: object) -> bool:
    """Return whether `source` is the path of a sweep file, as opposed to a TOML world file."""
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() != ".toml":
        return False
    keys = _read_entries(source).keys()
    return "map" not in keys and not keys.isdisjoint({"world", "rules", "grid"})


def read_sweep_file(path: PathLike, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of a sweep: `overrides`, and the file's values for the others.

    Raises:
        GlieError: If the file is invalid, or refers to Python code. Reading it must run no code.
    """
    from glie.io.toml_schemas import SweepFile

    entries = _read_entries(path)
    file = SweepFile.validate_file(path, entries)
    arguments = {key: getattr(file, key) for key in entries}
    if isinstance(world_options := file.grid.pop("world", None), dict):
        file.options.update(world_options)
    if "steps" in overrides or "episodes" in overrides:
        arguments = {key: arguments[key] for key in arguments if key not in ("steps", "episodes")}
    for key, table in (("grid", file.grid), ("options", file.options)):
        if "gamma" in overrides:
            table.pop("gamma", None)
        table.update(overrides.get(key, {}))
    if "world" not in overrides:
        arguments["world"] = _resolve_world(path, file.world)
    if "rules" not in overrides:
        _check_rules_are_not_code(path, file.rules)
    return {**arguments, **overrides, "grid": file.grid, "options": file.options}


def _read_entries(path: PathLike) -> dict[str, object]:
    """Parse the file, and normalise the spelling of its top-level keys."""
    entries: dict[str, object] = {}
    for spelling, value in parse_toml(read_text(path, MAX_WORLD_FILE_BYTES)[0], str(path)).items():
        key = "rules" if spelling.lower() == "rule" else spelling.lower().replace("-", "_")
        if key in entries:
            raise GlieError(f"{path} sets {key} twice. Remove one.")
        entries[key] = value
    return entries


def _resolve_world(path: PathLike, name: str | None) -> str | Path:
    """Return the path `name` relative to the sweep file if it exists, and otherwise `name`."""
    if name is None:
        raise GlieError(f'{path} names no world. Add world = "cliff", above any [table].')
    if not is_python_reference(name) and os.path.isfile(world_path := Path(path).parent / name):
        return world_path
    # Gymnasium imports the module in "module:id".
    if is_python_reference(name) or (":" in name and not Path(name).drive):
        raise _build_code_error(path, name, f"glie sweep WORLD --file {path}")
    return name


def _check_rules_are_not_code(path: PathLike, rules: str | list[str] | dict[str, str]) -> None:
    names = [rules] if isinstance(rules, str) else rules
    for name in names.values() if isinstance(names, dict) else names:
        if ".py" in name.lower():
            raise _build_code_error(path, name, "--rule RULE")


def _build_code_error(path: PathLike, reference: str, usage: str) -> GlieError:
    return GlieError(
        f"{path} refers to the code {quote_value(reference)}, and a sweep file is never allowed to "
        f"run code. If you trust it, pass it on the command line: {usage}"
    )
