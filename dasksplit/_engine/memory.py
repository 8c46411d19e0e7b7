"""Estimate what fits in the memory of the workers and the client, and refuse larger jobs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import pyarrow as pa
from dask.utils import format_bytes

from dasksplit._base.errors import NO_TABLE, SplitError
from dasksplit._counting.keyed import Extent
from dasksplit._engine.running import active_client, current_worker

if TYPE_CHECKING:
    from distributed import Worker

_IDLE_BYTES = 250 * 10**6  # A process with Dask, pandas and Arrow loaded.
_WORKING_BYTES = 150 * 10**6  # One block of rows, and its copies.
# A thread's memory must hold this many partial results: the inputs of a merge, its output, and
# those that are waiting for the next merge.
_PARTS_PER_THREAD = 24
# Sizes in bytes that are assumed to fit without asking how much memory there is.
_ANY_MACHINE_HOLDS = 2**25
_ANY_CLIENT_HOLDS = 2**27


@cache
def client_memory() -> int:
    """Return the memory of this machine, or of its container."""
    from distributed.system import memory_limit

    return int(memory_limit())


@dataclass(frozen=True)
class Memory:
    """The memory limits of a cluster in bytes, or 0 where they are unknown.

    `worker` is the smallest limit of any worker. `thread` is the smallest limit per thread.
    """

    worker: int = 0
    thread: int = 0

    @staticmethod
    def of_cluster() -> Memory:
        """Ask the active cluster, if there is one."""
        client = active_client()
        found = client.run(_limit_and_threads, on_error="ignore") if client else {}
        limited = [(limit, limit // threads) for limit, threads in found.values() if limit]
        return Memory(*map(min, zip(*limited, strict=True)))

    @property
    def largest_part(self) -> int:
        """The size in bytes of the largest partial result that one task may return."""
        return max((self.thread or client_memory()) // _PARTS_PER_THREAD, 2**20)

    def fits(self, size: int) -> bool:
        """Tell whether one task may return a result of `size` bytes."""
        # Asking for the client's memory imports `distributed`. Small jobs avoid that cost.
        return (not self.thread and size <= _ANY_CLIENT_HOLDS) or size <= self.largest_part

    def refuse_groups(self, estimate: Extent) -> None:
        """Raise if there are too many groups to plan on the client or to look up on a worker."""
        what = f"There are about {estimate.keys:,} groups"
        # The client holds the counts twice, as they arrive and after merging. The solver then adds
        # an order, a weight and a fold for each group.
        needed = _IDLE_BYTES + 2 * estimate.bytes + 8 * estimate.keys
        if needed > client_memory():
            raise SplitError(
                f"{what}. Planning them needs {format_bytes(needed)} on the client, which has "
                f"{format_bytes(client_memory())}. Plan on a larger machine, {NO_TABLE}."
            )
        self.refuse_table(estimate.key_bytes + estimate.keys, f"{what}. Their table")

    def refuse_table(self, size: int, what: str) -> None:
        """Refuse a table that a worker cannot receive and use."""
        needed = _IDLE_BYTES + _WORKING_BYTES + 2 * size
        if size > _ANY_MACHINE_HOLDS and 0 < self.worker < needed:
            raise SplitError(
                f"{what} takes {format_bytes(size)}, so each worker needs {format_bytes(needed)}, "
                f"and the smallest has {format_bytes(self.worker)}. Give the workers more memory "
                f"(--memory-limit), {NO_TABLE}."
            )


def refuse_large_broadcast(size: int) -> None:
    """Refuse a plan that the workers of the active cluster cannot hold."""
    if size > _ANY_MACHINE_HOLDS:
        Memory.of_cluster().refuse_table(size, "The plan")


def release_if_short() -> None:
    """On a worker that has used half its memory, return what Arrow has freed to the system.

    Arrow keeps freed memory for its next use. Dask counts it as taken, and so spills every result.
    """
    if (worker := current_worker()) is None or not worker.memory_manager.memory_limit:
        return
    if 2 * worker.monitor.get_process_memory() > worker.memory_manager.memory_limit:
        pa.default_memory_pool().release_unused()


def _limit_and_threads(dask_worker: Worker) -> tuple[int, int]:
    return dask_worker.memory_manager.memory_limit or 0, dask_worker.state.nthreads
