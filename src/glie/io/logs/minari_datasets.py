"""Read a local Minari dataset as a table."""

import os
import sys
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl
from gymnasium import spaces
from numpy.typing import ArrayLike

from glie.io.access import register_input
from glie.io.text import quote_value
from glie.utils.array_types import IntArray
from glie.utils.errors import GlieError, import_optional_dependency
from glie.utils.memory import check_memory

MINARI_PREFIX = "minari:"


@runtime_checkable
class MinariDatasetLike(Protocol):
    """A `minari.MinariDataset`, recognised without importing the optional package."""

    def iterate_episodes(self) -> object: ...


def is_minari_path(source: object) -> bool:
    """Return whether `source` is the directory of a dataset, or "minari:" and a dataset id."""
    return isinstance(source, str | os.PathLike) and (
        str(source).startswith(MINARI_PREFIX) or _find_data_directory(Path(source)) is not None
    )


def read_minari_dataset(source: Any) -> tuple[str, pl.DataFrame]:
    """Return the name and the steps of a dataset or its path. Nothing is downloaded."""
    is_path = isinstance(source, str | os.PathLike)
    name = str(source if is_path else source.id)
    try:
        dataset = _open_dataset(str(source)) if is_path else source
        register_input(dataset.storage.data_path)
        _check_space(dataset.observation_space, f"{name}: its observations")
        _check_space(dataset.action_space, f"{name}: its actions")
        check_memory(100 * int(dataset.total_steps), f"reading {name}")
        episodes = [_extract_columns(episode) for episode in dataset.iterate_episodes()]
    except GlieError:
        raise
    except ImportError as error:
        raise _explain_import_error(name, error) from error
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise GlieError(
            f"{name} is not a readable Minari dataset: {quote_value(error)}."
        ) from error
    if not episodes:
        raise GlieError(f"{name} has no episodes.")
    return name, pl.DataFrame(
        {key: np.concatenate([episode[key] for episode in episodes]) for key in episodes[0]}
    )


def _explain_import_error(name: str, error: ImportError) -> GlieError:
    """Explain a missing storage library, which Minari imports only on opening a dataset."""
    if "h5py" in str(error) and sys.version_info >= (3, 15):
        return GlieError(
            f"{name} is in Minari's hdf5 format, which needs h5py, and h5py has no wheel for "
            f"Python {sys.version_info[0]}.{sys.version_info[1]}. Use Python 3.14, or a dataset "
            'created with data_format="arrow".'
        )
    return GlieError(
        f"{name} needs a library that is not installed: {error}. The extra glie[minari] has it."
    )


def _find_data_directory(path: Path) -> Path | None:
    candidates = (path / "data", path)
    return next((path for path in candidates if os.path.isfile(path / "metadata.json")), None)


def _open_dataset(source: str) -> Any:
    minari = import_optional_dependency("minari", "minari")
    if source.startswith(MINARI_PREFIX):
        root = import_optional_dependency("minari.storage", "minari").get_dataset_path()
        if (
            directory := _find_data_directory(Path(root, source.removeprefix(MINARI_PREFIX)))
        ) is None:
            raise GlieError(f"{source} is not in {root}. `minari list local` lists the datasets.")
        return minari.MinariDataset(directory)
    return minari.MinariDataset(_find_data_directory(Path(source)))


def _check_space(space: spaces.Space[Any], description: str) -> None:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _check_space(part, description)
    elif space.dtype is None or space.dtype.kind not in "biu" or np.prod(space.shape or ()) > 1000:
        raise GlieError(
            f"{description} are {space}, not an integer space with at most 1,000 components. "
            "Discretise them."
        )


def _extract_columns(episode: Any) -> dict[str, ArrayLike]:
    observations = _flatten_values(episode.observations)  # one more than the step count
    return {
        "episode": np.full(len(episode.rewards), episode.id, np.int64),
        "state": observations[:-1],
        "action": _flatten_values(episode.actions),
        "reward": np.asarray(episode.rewards, np.float64),
        "next_state": observations[1:],
        "terminated": np.asarray(episode.terminations, np.bool_),
        "truncated": np.asarray(episode.truncations, np.bool_),
    }


def _flatten_values(values: object) -> IntArray:
    """Return one integer, or one row of integers, for each step."""
    if isinstance(values, dict):
        values = tuple(values[key] for key in sorted(values))
    if isinstance(values, tuple):
        return np.column_stack([_flatten_values(part) for part in values])
    array = np.asarray(values, np.int64)
    return array if array.ndim == 1 else array.reshape(len(array), -1)
