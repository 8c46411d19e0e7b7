"""How many tasks run at once, and how many threads each of them may use."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import dask.config
import dask.local
from dask.base import get_scheduler
from dask.system import CPU_COUNT

from dasksplit._engine.running import active_client


def thread_count() -> int:
    """Return how many tasks can run at once."""
    client = active_client()
    if client:
        return max(sum(client.nthreads().values()), 1)
    is_serial = get_scheduler() is dask.local.get_sync
    return 1 if is_serial else int(dask.config.get("num_workers", None) or CPU_COUNT)


def one_thread_each(n_tasks: int) -> AbstractContextManager[Any]:
    """Keep BLAS to one thread while tasks in this process use all cores, as Dask's workers do."""
    if active_client() or min(n_tasks, thread_count()) < CPU_COUNT:
        return nullcontext()
    limit: AbstractContextManager[Any] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController  # It comes with scikit-learn.

    return ThreadpoolController()
