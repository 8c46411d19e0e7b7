"""Run task graphs on whichever scheduler is active, and send large values to its workers."""

from __future__ import annotations

import pickle
import sys
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import cloudpickle
import dask.config
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.optimization import cull
from dask.system import CPU_COUNT

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitWarning
from dasksplit._engine.progress import watching
from dasksplit._engine.tasks import DataNode, Graph, List, Task, TaskRef

if TYPE_CHECKING:
    from distributed import Client, Future, Worker

_FAN_IN = 8
_ALIGNMENT = 8
_MAX_BYTES_IN_GRAPH = 2**20  # A larger value is sent to the cluster separately.


def active_client() -> Client | None:
    """Return the `distributed` client that a compute would use now, or None."""
    distributed = sys.modules.get("distributed")
    try:
        owner = getattr(get_scheduler(), "__self__", None)
    except RuntimeError:  # Raised inside a client's event loop, where xgboost optimizes graphs.
        return None
    return owner if distributed and isinstance(owner, distributed.Client) else None


def current_worker() -> Worker | None:
    """Return the `distributed` worker that runs this task, or None."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return cast("Worker", distributed.get_worker())
    return None


def warn_from_task(message: str) -> None:
    """Warn the user, also from a worker of a cluster."""
    from distributed import warn

    warn(message, SplitWarning)


def unique_name(label: str) -> str:
    """Return a task name that no other run uses, so that Dask never reuses a result."""
    return f"{label}-{uuid.uuid4().hex}"


def run(graph: Graph, keys: Sequence[Any]) -> list[Any]:
    """Compute keys of a graph."""
    graph, client = cull(graph, list(keys))[0], active_client()
    get = get_scheduler() or dask.threaded.get
    with watching(graph, client):
        if get is not dask.threaded.get or dask.config.get("pool", None):
            return list(get(graph, list(keys)))
        # Use a pool of our own, because closing it waits for its tasks. No task is then still
        # writing while a failed run is cleaned up.
        with ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT) as pool:
            return list(get(graph, list(keys), pool=pool))


def run_each(label: str, function: Callable[..., Any], calls: Sequence[Sequence[Any]]) -> list[Any]:
    """Call a function once for each list of arguments, as tasks."""
    name = unique_name(label)
    graph = {(name, at): Task((name, at), function, *call) for at, call in enumerate(calls)}
    return run(graph, list(graph)) if graph else []


def run_merged(graph: Graph, keys: Sequence[Any], merge: Callable[..., Any], *shared: Any) -> Any:
    """Merge the results of keys in a tree on the workers, keeping their order."""
    return run(graph, [add_merges(graph, keys, merge, *shared).key])[0]


def add_merges(
    graph: Graph,
    keys: Sequence[Any],
    merge: Callable[..., Any],
    *shared: Any,
    fan_in: int = _FAN_IN,
) -> TaskRef:
    """Add the tasks of `run_merged` to a graph, and return the argument for their result."""
    while len(keys) > 1:
        name = unique_name("merge")
        level = {
            (name, at): Task(
                (name, at), merge, List(*map(TaskRef, keys[at : at + fan_in])), *shared
            )
            for at in range(0, len(keys), fan_in)
        }
        graph.update(level)
        keys = list(level)
    return TaskRef(keys[0])


class Broadcast:
    """A value that many tasks read, and that is sent to a cluster only once.

    A small value is embedded in each graph. A large one is submitted as a task of its own and
    persisted, so later graphs only refer to its key. The scheduler keeps that task and can recreate
    the value if workers are lost, which it cannot do for scattered data. Workers copy the value
    from each other. They copy it again if Dask's active memory manager drops their copies between
    computes.
    """

    def __init__(self, value: Any) -> None:
        self.value = value
        self.token = unique_name("table")
        self._future: Future[Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_future": None}

    @cached_property
    def _size(self) -> int:
        return sum(memoryview(buffer).nbytes for buffer in _pickled(self.value))

    def add_to(self, graph: Graph) -> Any:
        """Make the value available in a graph, and return the argument that stands for it."""
        client = active_client()
        if client is None or self._size <= _MAX_BYTES_IN_GRAPH:
            graph[self.token] = DataNode(self.token, self.value)
            return TaskRef(self.token)
        parcel = _Parcel(self.value)
        if not _is_alive(self._future, client):
            # Dask warns about graphs that contain large data, but this one has to.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                self._future = client.submit(_same, parcel, key=unique_name("table"))
        assert self._future is not None
        key = self._future.key
        graph[key] = _PersistedNode(self._future, parcel)
        return Task(f"open-{key}", _Parcel.open, TaskRef(key))


class _Parcel:
    """Carries a value between processes, and aligns its arrays in memory when it arrives.

    Dask receives all arrays into one buffer, at any offset. NumPy copies an unaligned array whole
    for each lookup in it.
    """

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        frame, *buffers = _pickled(self._value)
        return _unpickled, (frame, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])


def _pickled(value: Any) -> list[Any]:
    """Return a value's pickle, followed by the buffers of its arrays, which are not copied."""
    buffers: list[pickle.PickleBuffer] = []
    return [cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append), *buffers]


def _unpickled(frame: bytes, buffers: list[Array]) -> _Parcel:
    # A buffer that is not copied would keep all the received bytes in memory.
    if any(buffer.ctypes.data % _ALIGNMENT for buffer in buffers):
        buffers = [buffer.copy() for buffer in buffers]
    return _Parcel(pickle.loads(frame, buffers=buffers))


class _PersistedNode(DataNode):
    """A graph node for a value that is persisted on a cluster.

    A lazy frame's graph is built before it is known which scheduler will run it, so the node must
    work with any. A local scheduler reads the value from the node. When the node is pickled for a
    cluster, only its key is sent.
    """

    def __init__(self, future: Future[Any], value: Any) -> None:
        super().__init__(future.key, value)
        self.future = future

    def copy(self) -> _PersistedNode:
        return _PersistedNode(self.future, self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return TaskRef, (self.key,)

    def __dask_tokenize__(self) -> object:
        return self.key


def _is_alive(future: Future[Any] | None, client: Client | None) -> bool:
    """Tell whether a future belongs to this client and has neither failed nor been cancelled."""
    if future is None or future.client is not client:
        return False
    return future.status not in ("cancelled", "error")


def is_current(graph: Graph) -> bool:
    """Tell whether the persisted values that a cached graph refers to are still on the cluster."""
    futures = [node.future for node in graph.values() if isinstance(node, _PersistedNode)]
    return all(_is_alive(future, active_client() or future.client) for future in futures)


def _same(value: Any) -> Any:
    return value
