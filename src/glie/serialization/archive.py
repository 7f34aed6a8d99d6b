"""The container of every saved file: a ZIP of one JSON header and named .npy arrays.

A file is untrusted. An array's dtype and size are checked before it is decompressed.
"""

import contextlib
import json
import math
import os
import platform
import zipfile
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from glie.io.atomic import check_writable, write_atomically
from glie.io.text import PathLike, open_input_file, quote_value
from glie.utils.errors import GlieError
from glie.utils.memory import check_memory
from glie.utils.state_validation import CorruptFileError, check_integrity

FORMAT_VERSION = 1
HEADER_FILENAME = "glie.json"
SWEEP_ARCHIVE_KIND = "sweep checkpoint"
MAX_HEADER_BYTES = 500_000_000
_MEMORY_PER_JSON_BYTE = 10
_EXPORT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".html")
_ZIP_MAGIC = b"PK\x03\x04"
_ZIP_FIRST_NAME_OFFSET = 30

type ShapeSpec = tuple[int | None, ...]
"""An expected shape, in which None matches any length."""


def check_archive_path(path: PathLike, *, overwrite: bool = False) -> None:
    """Raise if `path` is not writable, or has the suffix of an export or report format."""
    path_object = Path(path)
    if path_object.suffix.lower() in _EXPORT_SUFFIXES:
        raise GlieError(
            f"a saved file is in glie's own format, not {path_object.suffix}. Name it "
            f"{path_object.stem}.glie: `glie export` then writes its policy as a table, and "
            "--report writes an HTML page."
        )
    check_writable(path, overwrite=overwrite)


def write_archive(
    path: PathLike,
    kind: str,
    header: Mapping[str, object],
    arrays: Mapping[str, NDArray[np.generic]],
    *,
    overwrite: bool = False,
) -> None:
    """Write an archive of this `kind` atomically. `header` must be serializable as strict JSON."""
    versions = {name: version(name) for name in ("glie", "numpy", "numba", "gymnasium")}
    versions["python"] = platform.python_version()
    text = json.dumps(
        {"format": "glie", "version": FORMAT_VERSION, "kind": kind, "versions": versions, **header},
        allow_nan=False,
        default=lambda array: array.tolist(),
    )
    with (
        write_atomically(path, overwrite=overwrite) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip_file,
    ):
        with zip_file.open(HEADER_FILENAME, "w") as member:
            member.write(text.encode())
        for name, array in arrays.items():
            with zip_file.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


@contextlib.contextmanager
def open_archive(path: PathLike, *kinds: str) -> Iterator[Archive]:
    """Open an archive of one of these `kinds`, or of any kind if none is given.

    `CorruptFileError` and lookup, type or value errors in the block become one `GlieError` that
    names the file.
    """
    is_input = kinds != (SWEEP_ARCHIVE_KIND,)  # a checkpoint is read in order to be updated
    with open_input_file(path, memory_per_byte=0, is_input=is_input) as stream:
        if stream.read(len(_ZIP_MAGIC)) != _ZIP_MAGIC:
            raise _create_format_error(path)
        try:
            with _report_decoding_errors("its ZIP directory"):
                zip_file = zipfile.ZipFile(stream)
            archive = Archive(str(path), zip_file)
            if kinds and archive.kind not in kinds:
                raise GlieError(
                    f"{path} holds a saved {quote_value(archive.kind)}, and this needs a saved "
                    f"{' or '.join(kinds)}."
                )
            yield archive
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            is_corrupt = isinstance(error, CorruptFileError)
            if isinstance(error, GlieError) and not is_corrupt:
                raise
            cause = (
                str(error).removesuffix(".") if is_corrupt else f"it is malformed ({error!r:.99})"
            )
            raise GlieError(f"{path} is damaged: {cause}. Use another copy of the file.") from error


def is_archive_path(source: object) -> bool:
    """Return whether `source` is the path of a file that glie saved."""
    return (
        isinstance(source, str | os.PathLike)
        and os.path.isfile(source)
        and has_archive_signature(source)
    )


def has_archive_signature(path: PathLike) -> bool:
    """Return whether `path` is a ZIP whose first member is the header, whatever its suffix."""
    with open_input_file(path, memory_per_byte=0, is_input=False) as stream:
        signature = stream.read(_ZIP_FIRST_NAME_OFFSET + len(HEADER_FILENAME))
    return signature.startswith(_ZIP_MAGIC) and signature.endswith(HEADER_FILENAME.encode())


class Archive:
    """An open saved file.

    Attributes:
        name: Its path, for error messages.
        kind: What it holds, such as "run".
        header: Its decoded JSON header, to be validated by a model in `header.py`.
    """

    def __init__(self, name: str, zip_file: zipfile.ZipFile) -> None:
        from glie.serialization.header import ArchiveHeader

        self.name, self._zip_file = name, zip_file
        if HEADER_FILENAME not in zip_file.namelist():
            raise _create_format_error(name)
        n_bytes = zip_file.getinfo(HEADER_FILENAME).file_size
        check_integrity(n_bytes <= MAX_HEADER_BYTES, f"its header is oversized ({n_bytes:,} bytes)")
        check_memory(n_bytes * _MEMORY_PER_JSON_BYTE, f"reading {name}", "Use a larger machine")
        with _report_decoding_errors("its header"), zip_file.open(HEADER_FILENAME) as member:
            self.header: dict[str, object] = json.loads(member.read(n_bytes))
        if not isinstance(self.header, dict) or self.header.get("format") != "glie":
            raise _create_format_error(name)
        header = ArchiveHeader.parse_header(self.header)
        if header.version > FORMAT_VERSION:
            raise GlieError(
                f"{name} was saved by a newer glie, in version {header.version} of the file "
                f"format. This one reads up to version {FORMAT_VERSION}. Upgrade glie."
            )
        self.kind = header.kind

    def list_arrays(self, prefix: str = "") -> list[str]:
        """Return the names of the arrays that start with `prefix`."""
        return [
            name.removesuffix(".npy")
            for name in self._zip_file.namelist()
            if name.startswith(prefix) and name.endswith(".npy")
        ]

    def read_shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of an array without decompressing its data."""
        return self._read_array_header(name)[0]

    def read_array(
        self, name: str, dtype: DTypeLike | None = None, shape: ShapeSpec | None = None
    ) -> NDArray[Any]:
        """Return an array, which must have `dtype` (in any byte order) and `shape` if given."""
        file_shape, file_dtype = self._read_array_header(name)
        subject = f"the array {quote_value(name)}"
        dtype = file_dtype if dtype is None else np.dtype(dtype)
        check_integrity(np.can_cast(file_dtype, dtype, "equiv"), f"{subject} has the wrong dtype")
        if shape is not None:
            check_integrity(
                len(file_shape) == len(shape)
                and all(n in (length, None) for length, n in zip(file_shape, shape, strict=True)),
                f"{subject} has shape {file_shape}, not {str(shape).replace('None', 'n')}",
            )
        n_bytes = math.prod(file_shape) * dtype.itemsize
        check_memory(2 * n_bytes, f"{subject} in {self.name}", "Use a larger machine")
        with _report_decoding_errors(subject), self._zip_file.open(f"{name}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
        for column in [array[key] for key in file_dtype.names] if file_dtype.names else [array]:
            if column.dtype == np.bool_:  # compiled code uses a bool's byte as an integer
                check_integrity(
                    column.view(np.uint8) <= 1, f"{subject} has a bool that is neither 0 nor 1"
                )
        return np.asarray(array, order="C").astype(dtype, copy=False).view(dtype)

    def _read_array_header(self, name: str) -> tuple[tuple[int, ...], np.dtype]:
        subject = f"the array {quote_value(name)}"
        try:
            member_info = self._zip_file.getinfo(f"{name}.npy")
        except KeyError:
            raise CorruptFileError(f"{subject} is missing") from None
        with _report_decoding_errors(subject), self._zip_file.open(member_info) as member:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            actual_bytes = member_info.file_size - member.tell()
        check_integrity(
            not dtype.hasobject, f"{subject} holds Python objects, which are never loaded"
        )
        declared_bytes = math.prod(shape) * dtype.itemsize
        check_integrity(
            declared_bytes == actual_bytes,
            f"{subject} declares {declared_bytes:,} bytes and has {actual_bytes:,}",
        )
        return shape, dtype


@contextlib.contextmanager
def treat_errors_as_corruption() -> Iterator[None]:
    """Convert a plain `GlieError`, as from a constructor given file values, to corruption."""
    try:
        yield
    except GlieError as error:
        if type(error) is not GlieError:
            raise
        raise CorruptFileError(str(error)) from error


@contextlib.contextmanager
def _report_decoding_errors(subject: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy's parser raise a dozen exception types
        raise CorruptFileError(f"{subject} is truncated or corrupt") from error


def _create_format_error(path: PathLike) -> GlieError:
    return GlieError(f"{path} is not a file that glie saved. Name one that --save or .save wrote.")
