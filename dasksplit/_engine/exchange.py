"""Bring together the pieces that many tasks have cut for the same bucket."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any

from dasksplit._engine.running import unique_name
from dasksplit._engine.tasks import Graph, List, Task, TaskRef

_FAN = 16


def add_task(graph: Graph, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Add a task to a graph, and return its key."""
    key = name, len(graph)
    graph[key] = Task(key, function, *arguments)
    return key


def by_bucket(
    graph: Graph, keys: Sequence[Any], n_buckets: int, then: Callable[[list[Any]], Any]
) -> list[Any]:
    """Add a task for each bucket, which calls `then` with all its pieces, and return their keys.

    Each of `keys` gives a list of pieces for each bucket. Many buckets are reached in stages,
    since a task for each key and bucket would swamp the scheduler.
    """
    cut, join = unique_name("cut"), unique_name("bucket")
    width = -(-n_buckets // _FAN)
    results = []
    for start in range(0, n_buckets, width):
        chosen = slice(start, min(start + width, n_buckets))
        cuts = [TaskRef(add_task(graph, cut, getitem, TaskRef(key), chosen)) for key in keys]
        if chosen.stop - start == 1:
            results.append(add_task(graph, join, _finish, then, List(*cuts)))
        else:
            runs = (cuts[at : at + _FAN] for at in range(0, len(cuts), _FAN))
            joined = [add_task(graph, join, _join, List(*run)) for run in runs]
            results += by_bucket(graph, joined, chosen.stop - start, then)
    return results


def _join(cuts: list[list[list[Any]]]) -> list[list[Any]]:
    return [[piece for pieces in same for piece in pieces] for same in zip(*cuts, strict=True)]


def _finish(then: Callable[[list[Any]], Any], cuts: list[list[list[Any]]]) -> Any:
    return then(_join(cuts)[0])
