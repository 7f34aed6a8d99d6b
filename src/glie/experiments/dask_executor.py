"""Runs blocks on a Dask cluster. Dask reschedules the blocks of a worker that dies."""

import operator
import pickle
import pkgutil
import sys
import threading
import time
import warnings
from concurrent.futures import CancelledError
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Any, NamedTuple

import cloudpickle
import distributed
from dask.task_spec import Task

from glie.experiments.plan import BlockResult, SeedBlock, SweepPlan, TrainingJob
from glie.experiments.task_serialization import deserialize_payload, serialize_payload
from glie.utils.array_types import IntArray
from glie.utils.errors import GlieError

CONNECT_TIMEOUT_SECONDS = 10
_REFRESH_INTERVAL_SECONDS = 2
_CONNECTION_LOST = "the connection to the Dask scheduler was lost. Restart it, and run this again."

_deserialization_lock = threading.Lock()
# Cached so that a worker solves each world and compiles each rule once.
_deserialize_cached = lru_cache(maxsize=4)(deserialize_payload)

type _Future = distributed.Future[BlockResult]


class DaskExecutor:
    """Uses a scheduler's address, or a `distributed.Client`, which it leaves open."""

    def __init__(self, plan: SweepPlan, scheduler: str | distributed.Client) -> None:
        self._plan, self._owns_client = plan, isinstance(scheduler, str)
        self._pending: set[_Future] = set()
        self._checked_addresses: set[str] = set()
        self._thread_count, self._refresh_time = 0, -float("inf")
        self._rule_classes = list(dict.fromkeys(type(setting.rule) for setting in plan.settings))
        self._client = _connect(scheduler)
        self._get_job_future = cache(lambda: self._send((plan.job, self._rule_classes), "the rule"))
        self._get_world_future = lru_cache(maxsize=2)(
            lambda index: self._send(plan.get_world(index), plan.world_metadata[index].name)
        )

    def get_capacity(self) -> int:
        if time.monotonic() > self._refresh_time + _REFRESH_INTERVAL_SECONDS:  # clusters rescale
            self._refresh_workers()
            if not self._thread_count:
                warnings.warn("the cluster has no workers, so the sweep is waiting.", stacklevel=1)
        return 4 * self._thread_count + 4

    def submit_block(self, block: SeedBlock, block_count: int) -> _Future:
        _, rule, world_index, gamma = self._plan.settings[block.setting_index]
        request = _BlockRequest(
            self._rule_classes.index(type(rule)),
            rule.settings,
            gamma,
            self._plan.world_metadata[world_index].is_thread_safe,
            self._plan.seeds[block.start : block.stop],
        )
        # A task that cannot be unpickled kills its worker and reports nothing. So it holds only
        # bytes and names from the standard library, and imports glie once it is running.
        future: _Future = self._client.submit(
            operator.call,
            Task(None, pkgutil.resolve_name, f"{__name__}:{run_block.__name__}"),
            *_get_local_versions(),
            self._get_job_future(),
            self._get_world_future(world_index),
            cloudpickle.dumps(request),
            pure=False,
        )
        self._pending.add(future)
        return future

    def get_result(self, future: _Future) -> BlockResult:
        self._pending.discard(future)
        try:
            return future.result()
        except distributed.KilledWorker as error:
            self._refresh_workers()
            raise GlieError(
                "several workers in a row died on the same seeds. They may need more memory, or "
                "the world's code may crash: see the workers' logs."
            ) from error
        except CancelledError as error:
            raise GlieError(_CONNECTION_LOST) from error
        except Exception:
            self._refresh_workers()  # an incompatible worker that has just joined may be the cause
            raise

    def close(self) -> None:
        self._get_job_future.cache_clear()
        self._get_world_future.cache_clear()
        if self._owns_client:
            self._client.close()
        elif self._client.status == "running":
            self._client.cancel(list(self._pending))

    def _refresh_workers(self) -> None:
        """Count the cluster's threads, and check the versions of new workers."""
        try:
            thread_counts, reports = self._client.nthreads(), {}
            if thread_counts.keys() - self._checked_addresses:
                reports = self._client.get_versions(packages=["glie"])["workers"]
        except (OSError, AttributeError) as error:  # a closed client has no scheduler
            raise GlieError(_CONNECTION_LOST) from error
        for address, report in reports.items():
            python_version = ".".join(report["packages"]["python"].split(".")[:2])
            _check_versions(
                f"the Dask worker at {address}",
                _Versions(python_version, report["packages"]["glie"]),
                _get_local_versions(),
            )
        self._checked_addresses.update(reports)
        self._thread_count, self._refresh_time = sum(thread_counts.values()), time.monotonic()

    def _send(self, payload: object, name: str) -> object:
        """Return a future of the serialized `payload`."""
        # A task, not `scatter`: Dask can recompute a task's result when its worker dies.
        return self._client.submit(bytes, serialize_payload(payload, name), pure=False)


class _Versions(NamedTuple):
    """What a worker must share with the client. Bytecode differs between minor Python versions."""

    python: str
    glie: str | None


class _BlockRequest(NamedTuple):
    """A block's rule, as an index into the classes that were sent and its settings, and seeds."""

    rule_class_index: int
    settings: dict[str, object]
    gamma: float | None
    is_thread_safe: bool
    seeds: IntArray


def run_block(
    python_version: str, glie_version: str, job_data: bytes, world_data: bytes, request_data: bytes
) -> BlockResult:
    """Run a block on a worker. Nothing is unpickled unless the worker has the client's versions."""
    _check_versions("a Dask worker", _get_local_versions(), _Versions(python_version, glie_version))
    with _deserialization_lock:
        request: _BlockRequest = pickle.loads(request_data)
        job, rule_classes = _deserialize_cached(job_data)
        # Threads must not step the same environment.
        world = (_deserialize_cached if request.is_thread_safe else deserialize_payload)(world_data)
    rule = rule_classes[request.rule_class_index](**request.settings)
    return TrainingJob.run_seeds(job, world, rule, request.seeds, gamma=request.gamma, workers=1)


def _connect(scheduler: object) -> Any:
    """Return a `distributed.Client`, whose methods have no type annotations."""
    if isinstance(scheduler, distributed.Client):
        return scheduler
    if not (isinstance(scheduler, str) and scheduler.strip()):
        raise GlieError(
            "scheduler must be an address such as tcp://127.0.0.1:8786, or a distributed.Client, "
            f"not {scheduler!r}."
        )
    client_class: Any = distributed.Client
    try:
        return client_class(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GlieError(
            f"cannot reach a Dask scheduler at {scheduler} ({error}). Start one with "
            "`dask scheduler`, and give its address as tcp://HOST:PORT."
        ) from error


@cache
def _get_local_versions() -> _Versions:
    return _Versions(f"{sys.version_info.major}.{sys.version_info.minor}", version("glie"))


def _check_versions(worker_name: str, actual: _Versions, expected: _Versions) -> None:
    if actual != expected:
        installed = "no glie" if actual.glie is None else f"glie {actual.glie}"
        raise GlieError(
            f"{worker_name} has Python {actual.python} and {installed}, but this client has "
            f"Python {expected.python} and glie {expected.glie}. Install the client's versions on "
            "every worker, or stop that worker."
        )
