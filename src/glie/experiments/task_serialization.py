"""Serializes worlds and rules for a cluster's workers, which may lack the user's files.

Deserializing runs code, as all work sent to Dask does. Payloads are never written to a file.
"""

import io
import pickle
import site
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from glie.kernels.decorators import kernel
from glie.utils.errors import GlieError


class _KernelPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Collects the kernels that are pickled by value, which the worker must register with Numba."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.kernels: list[FunctionType] = []

    def reducer_override(self, value: object) -> object:
        reduction = super().reducer_override(value)
        is_by_value = reduction is not NotImplemented
        if is_by_value and isinstance(value, FunctionType) and hasattr(value, "is_kernel"):
            self.kernels.append(value)
        return reduction


def serialize_payload(payload: object, name: str) -> bytes:
    """Pickle `payload` with the code that it needs from scripts, notebooks and single .py files."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in _find_standalone_modules() if module.__name__ not in registered]
    pickler = _KernelPickler(file := io.BytesIO())
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        pickler.dump(payload)
        pickler.dump(pickler.kernels)
    except (pickle.PicklingError, TypeError) as error:
        raise GlieError(
            f"{name} cannot be sent to the cluster: {error}. Keep open files, locks and windows "
            "out of it, or sweep on this machine."
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def deserialize_payload(data: bytes) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    try:
        payload = unpickler.load()
    except ImportError as error:
        raise GlieError(
            f"a worker of the cluster lacks {error.name}. Install it on every worker."
        ) from error
    for function in unpickler.load():
        kernel(function)
    return payload


def _find_standalone_modules() -> list[ModuleType]:
    """Return the imported single files that are neither installed nor part of a package."""
    prefixes = [sys.prefix, sys.base_prefix, site.getusersitepackages(), *site.getsitepackages()]
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and "." not in name
        and "__path__" not in (attributes := vars(module))
        and attributes.get("__name__") == name
        and (file := str(attributes.get("__file__"))).endswith(".py")
        and (name.startswith("_glie_") or not any(map(Path(file).is_relative_to, prefixes)))
    ]
