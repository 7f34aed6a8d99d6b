"""Numba's disk cache, made tolerant of corrupt files and concurrent writers."""

import logging
import pickle
import zlib

from numba.core import caching, serialize
from numba.core.base import BaseContext
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

_logger = logging.getLogger("glie")


class _ChecksummedCacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Compresses machine code with zlib, whose checksum keeps a corrupt file from being run."""

    def reduce(self, result: CompileResult) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(result)), 1)

    def rebuild(self, context: BaseContext, payload: bytes) -> CompileResult:
        return super().rebuild(context, pickle.loads(zlib.decompress(payload)))

    def check_cachable(self, result: CompileResult) -> bool:
        return not result.library.has_dynamic_globals


class DiskCache(caching.FunctionCache):  # type: ignore[misc]
    """The cache of one function. Every fault is logged and treated as a cache miss."""

    _impl_class = _ChecksummedCacheImpl

    def _index_key(self, signature: tuple[object, ...], codegen: Codegen) -> object:
        return signature, codegen.magic_tuple()  # the fingerprint is in the file's name

    def load_overload(
        self, signature: tuple[object, ...], context: BaseContext
    ) -> CompileResult | None:
        try:
            # The base class would import Numba's whole compiler; loading needs only the runtime.
            rtsys.initialize(context)
            result = self._load_overload(signature, context)
        except Exception as error:  # unpickling corrupt data can raise any exception
            _logger.info("cannot load %s from %s: %r", self._name, self.cache_path, error)
            try:
                self.flush()
            except OSError as flush_error:
                _logger.info("cannot reset the cache index of %s: %r", self._name, flush_error)
            return None
        # Two processes that save different signatures concurrently can swap their data files.
        if result and result.signature.args != tuple(signature):
            _logger.info("the cached code of %s lacks the signature %s", self._name, signature)
            return None
        return result

    def save_overload(self, signature: tuple[object, ...], result: CompileResult) -> None:
        try:
            super().save_overload(signature, result)
        except Exception as error:  # a full disk, or an index that is still corrupt
            _logger.info("cannot save %s to %s: %r", self._name, self.cache_path, error)
