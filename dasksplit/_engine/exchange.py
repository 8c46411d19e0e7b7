"""Regroup the output of many tasks by bucket, as a shuffle does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any

from dasksplit._engine.running import unique_name
from dasksplit._engine.tasks import Graph, List, TaskRef, add_task

# The most inputs that one task joins, and the most ranges of buckets in one stage.
_FAN = 16


def by_bucket(
    graph: Graph,
    keys: Sequence[Any],
    n_buckets: int,
    then: Callable[[list[Any]], Any],
    combine: Callable[[list[Any]], Any] | None = None,
) -> list[Any]:
    """Add a task for each bucket that calls `then` on all its pieces. Return the tasks' keys.

    The result of each task in `keys` must hold one list of pieces for each bucket. When there are
    many buckets, the pieces are routed in stages, because one task for every pair of key and bucket
    would overload the scheduler. If `combine` is given, it merges pieces at each stage, so that no
    task holds many of them.
    """
    cut, join = unique_name("cut"), unique_name("bucket")

    def joined(cuts: list[Any]) -> list[Any]:
        runs = (map(TaskRef, cuts[at : at + _FAN]) for at in range(0, len(cuts), _FAN))
        return [add_task(graph, join, _join, List(*run), combine).key for run in runs]

    width = -(-n_buckets // _FAN)
    results = []
    for start in range(0, n_buckets, width):
        chosen = slice(start, min(start + width, n_buckets))
        cuts = [add_task(graph, cut, getitem, TaskRef(key), chosen).key for key in keys]
        if chosen.stop - start > 1:
            results += by_bucket(graph, joined(cuts), chosen.stop - start, then, combine)
            continue
        while combine and len(cuts) > _FAN:
            cuts = joined(cuts)
        results.append(add_task(graph, join, _finish, then, List(*map(TaskRef, cuts))).key)
    return results


def _join(
    cuts: list[list[list[Any]]], combine: Callable[[list[Any]], Any] | None
) -> list[list[Any]]:
    """Concatenate the pieces of several tasks bucket by bucket, and combine them if asked to."""
    buckets = [[piece for pieces in same for piece in pieces] for same in zip(*cuts, strict=True)]
    return [[combine(pieces)] for pieces in buckets] if combine else buckets


def _finish(then: Callable[[list[Any]], Any], cuts: list[list[list[Any]]]) -> Any:
    return then(_join(cuts, None)[0])
