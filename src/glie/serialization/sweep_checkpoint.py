"""The checkpoint file that stores a sweep's completed results."""

import contextlib
import copy
import time
import warnings
from collections.abc import Callable
from pathlib import Path

from glie.experiments.digest import DIGEST_SCHEME
from glie.experiments.result_store import ResultStore
from glie.io.atomic import check_writable
from glie.io.text import PathLike
from glie.serialization.archive import SWEEP_ARCHIVE_KIND, open_archive, write_archive
from glie.serialization.checkpoints import get_checkpoint_period
from glie.utils.array_types import NamedArrays
from glie.utils.errors import GlieError
from glie.utils.state_validation import check_integrity

_MAX_ARRAY_COUNT = 64
_FILENAME_TEMPLATE = "glie-sweep-{}.checkpoint"


class SweepCheckpoint:
    """Stores the results of the sweep with this `digest`, and never replaces any other file.

    Args:
        path: The file, or a directory. In a directory the file is named after the digest, and a
            sweep that ends within half a checkpoint period writes none.
    """

    def __init__(self, path: PathLike, digest: str) -> None:
        self.path, self._digest, self._first_save_time = Path(path), digest, 0.0
        self.period = get_checkpoint_period()
        self._is_in_directory, self._has_warned = self.path.is_dir(), False
        if self._is_in_directory:
            self.path /= _FILENAME_TEMPLATE.format(digest[:12])
            self._first_save_time = time.monotonic() + self.period / 2
        check_writable(self.path, overwrite=True)

    def load(self, results: ResultStore, verify: Callable[[ResultStore], bool]) -> None:
        """Restore `results`. `verify` accepts or rejects a file with another digest scheme."""
        if self.path.exists():
            if not self._restore_results(self.path, results, verify):
                raise GlieError(
                    f"{self.path} is the checkpoint of another sweep: the world, rules, grid, "
                    "seeds, budget or metric differ. Name another file, or delete this one to "
                    "restart."
                )
        elif self._is_in_directory:
            # A file with another digest scheme has another name. It is never written, since it may
            # belong to a sweep that shares only its completed settings with this one.
            for path in sorted(self.path.parent.glob(_FILENAME_TEMPLATE.format("*"))):
                with contextlib.suppress(GlieError):
                    if self._restore_results(path, results, verify):
                        return

    def _restore_results(
        self, path: Path, results: ResultStore, verify: Callable[[ResultStore], bool]
    ) -> bool:
        """Restore `results` and return True if `path` holds results of this sweep."""
        from glie.serialization.header import SweepHeader

        candidate, shape = copy.copy(results), results.completed.shape
        with open_archive(path, SWEEP_ARCHIVE_KIND) as archive:
            header, names = SweepHeader.parse_header(archive.header), archive.list_arrays()
            has_same_digest = header.digest == self._digest
            if not has_same_digest and header.digest_scheme == DIGEST_SCHEME:
                return False
            is_compatible = (
                len(names) <= _MAX_ARRAY_COUNT
                and all(archive.read_shape(name) in (shape, shape[:1]) for name in names)
                and candidate.set_state({name: archive.read_array(name) for name in names})
            )
            check_integrity(
                is_compatible or not has_same_digest, "its arrays do not fit this sweep"
            )
        is_same_sweep = is_compatible and (has_same_digest or verify(candidate))
        return is_same_sweep and results.set_state(candidate.get_state())

    def save(self, arrays: NamedArrays) -> None:
        """Write a checkpoint. A failure, such as a full disk, warns once and keeps the last one."""
        if time.monotonic() < self._first_save_time:
            return
        header = {"digest": self._digest, "digest_scheme": DIGEST_SCHEME}
        try:
            write_archive(self.path, SWEEP_ARCHIVE_KIND, header, arrays, overwrite=True)
        except GlieError as error:
            if not self._has_warned:
                warnings.warn(f"{error} The sweep goes on, and will retry.", stacklevel=1)
            self._has_warned = True
