"""Run graphs that must each stay on one worker, because their results are files on its disk."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from dasksplit._base.errors import SplitError
from dasksplit._engine.running import active_client, run
from dasksplit._engine.tasks import Graph, TaskRef

_MOST_LOSSES = 3
_WATCH_SECONDS = 1


def worker_count() -> int:
    """Return the number of workers, which is 1 without a cluster."""
    client = active_client()
    return max(len(client.nthreads()), 1) if client else 1


def run_on_one_worker_each(builders: Sequence[Callable[[], tuple[Graph, TaskRef]]]) -> list[Any]:
    """Compute the result of each builder's graph, spread over the workers.

    Dask would wait for ever for a worker that is lost. Its graph is therefore built again, and run
    on another.
    """
    client = active_client()
    if client is None:
        return [run(graph, [result.key])[0] for graph, result in (build() for build in builders)]
    from distributed import wait

    running: dict[int, tuple[str, Any]] = {}
    results: dict[int, Any] = {}
    starts: Counter[int] = Counter()
    try:
        while len(results) < len(builders):
            client.wait_for_workers(1)
            workers = sorted(client.nthreads())
            for at in sorted(set(range(len(builders))) - set(results)) if workers else ():
                if at in running and running[at][0] not in workers:
                    running.pop(at)[1].release()
                if at not in running:
                    starts[at] += 1
                    _refuse_many_losses(starts[at] - 1)
                    busy, (graph, result) = [each for each, _ in running.values()], builders[at]()
                    worker = min(workers, key=busy.count)
                    running[at] = worker, client.get(graph, [result.key], [worker], sync=False)[0]
                elif running[at][1].done():
                    with suppress(TimeoutError):  # The worker may be lost just now.
                        results[at] = running[at][1].result(60 * _WATCH_SECONDS)
                        del running[at]
            with suppress(TimeoutError):
                if futures := [future for _, future in running.values()]:
                    wait(futures, _WATCH_SECONDS, "FIRST_COMPLETED")
    finally:
        for _, future in running.values():
            future.release()
    return [results[at] for at in range(len(builders))]


def _refuse_many_losses(count: int) -> None:
    if count == _MOST_LOSSES:
        raise SplitError(
            f"{count} workers were lost on the same job, probably for lack of memory. Give them "
            "more, or use smaller partitions or fewer rows."
        )
