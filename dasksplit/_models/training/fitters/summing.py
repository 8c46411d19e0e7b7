"""One pass that sums something over the train rows, for many models at once."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any

from dasksplit._base.arrays import Array
from dasksplit._engine.futures import persist_each
from dasksplit._engine.running import add_merges, unique_name
from dasksplit._engine.tasks import List, TaskRef, add_task
from dasksplit._models.data.rows import TRAINING, Rows
from dasksplit._models.data.threads import one_thread_each
from dasksplit._models.model import Model, attempt, naming_nulls
from dasksplit._models.training.fitters.base import Job, Slot, caught, first_working, unless_caught

_ROWS_AT_ONCE = 25_000


def sum_and_update(
    job: Job,
    groups: list[list[Slot]],
    sums_of: Callable[[list[Model], Rows, int, dict[Any, Any]], list[Any]],
    update: Callable[[Model, Any], Model],
    *,
    reads_features: bool = True,
) -> None:
    """Sum over each group's train rows, and replace each model with ``update(model, total)``.

    ``sums_of(models, rows, split, cache)`` gets a group's models and a partition. It returns a sum
    for each model, or one for all. The groups share the cache.
    """
    for reader in job.folds.using(TRAINING):
        if not (own := [group for group in groups if group[0][1] in reader.splits]):
            continue
        entries = List(*(List(job.models_of(group), group[0][1]) for group in own))
        (bundle,) = persist_each("bundle", list, [(entries,)])
        graph, keys = (reader if reads_features else reader.without_features(True)).tasks()
        name = unique_name("sum")
        parts = [
            add_task(graph, name, _sum_partition, sums_of, bundle, TaskRef(key), job.tolerant).key
            for key in keys
        ]
        # A sum may be a large table, so merge few at a time.
        totals, name = add_merges(graph, parts, _merge, fan_in=3), unique_name("update")
        updated = []
        for at, group in enumerate(own):
            total = add_task(graph, f"total-{name}", getitem, totals, at)
            call = update, job.models_of(group), total, job.tolerant
            updated.append(add_task(graph, name, _update_all, *call))
        with one_thread_each(len(keys)):
            job.keep(graph, own, updated)


def converted(
    model: Model, rows: Rows, positions: Array, convert: Callable[..., Any]
) -> Iterator[Any]:
    """Yield ``convert(X, y, weights)`` for some rows, in batches, after the earlier stages."""
    for _, batch in rows.batches(positions, _ROWS_AT_ONCE):
        X = model.before_last.transform(batch.X)
        with naming_nulls(model.stages[-1], batch.X, X):
            result = convert(X, batch.y, batch.weights)
        yield result


def added(first: Any, second: Any) -> Any:
    """Add two sums, or two lists of them. None is no rows, and an error wins."""
    if first is None or isinstance(second, Exception):
        return second
    if second is None or isinstance(first, Exception):
        return first
    if isinstance(first, list):
        return [added(*pair) for pair in zip(first, second, strict=True)]
    return first + second


def _sum_partition(
    sums_of: Callable[..., list[Any]], bundle: list[Any], rows: Rows, tolerant: bool
) -> list[Any]:
    """Return the seconds and the sums of each group."""
    found: list[Any] = []
    cache: dict[Any, Any] = {}
    for models, split in bundle:
        start, model = time.perf_counter(), first_working(models)
        sums = model and caught(tolerant, model, sums_of, models, rows, split, cache)
        found.append([time.perf_counter() - start, sums])
    return found


def _merge(parts: Sequence[list[Any]]) -> Any:
    return reduce(added, parts)


def _update_all(
    update: Callable[[Model, Any], Model], models: list[Model], total: list[Any], tolerant: bool
) -> list[Model]:
    seconds, sums = total

    def timed(model: Model, at: int) -> Model:
        start, own = time.perf_counter(), unless_caught(sums)
        model = update(model, own[at % len(own)])
        spent = seconds / len(models) + time.perf_counter() - start
        return replace(model, seconds=model.seconds + spent)

    return [attempt(timed, tolerant, model, at) for at, model in enumerate(models)]
