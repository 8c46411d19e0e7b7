"""Persist values: compute them and leave them on the workers for later graphs to use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from dask.optimization import cull

from dasksplit._engine.progress import watching
from dasksplit._engine.running import active_client, run, unique_name
from dasksplit._engine.tasks import Graph, TaskRef, add_task

# A computed value that can be passed to tasks. On a cluster it is a future, and otherwise it is the
# value itself. The scheduler remembers the tasks behind a future, and runs them again if the worker
# that holds it is lost.
Persisted: TypeAlias = Any


def persist(graph: Graph, results: Sequence[TaskRef]) -> list[Persisted]:
    """Compute results, without bringing them to the client."""
    keys, client = [result.key for result in results], active_client()
    if client is None or not keys:
        return run(graph, keys) if keys else []
    from distributed import as_completed

    graph = cull(graph, keys)[0]
    with watching(graph, client):
        futures = client.get(graph, keys, sync=False)
        try:
            for future in as_completed(futures, loop=client.loop):
                if future.status in ("error", "cancelled"):
                    future.result()
        except BaseException:
            # The traceback would keep the futures alive, and the cluster would go on working on a
            # job that has failed.
            for future in futures:
                future.release()
            raise
    return list(futures)


def persist_each(
    label: str, function: Callable[..., Any], calls: Sequence[Sequence[Any]]
) -> list[Persisted]:
    """Call a function once for each list of arguments, and persist the results."""
    graph: Graph = {}
    name = unique_name(label)
    return persist(graph, [add_task(graph, name, function, *call) for call in calls])


def fetch(persisted: Sequence[Persisted]) -> list[Any]:
    """Bring persisted values to the client."""
    client = active_client()
    return list(persisted) if client is None else list(client.gather(list(persisted)))
