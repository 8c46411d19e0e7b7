"""Trains many models batch by batch, sharing one read of the rows in each pass."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from dasksplit._engine.futures import Persisted, persist
from dasksplit._engine.progress import Pass
from dasksplit._engine.running import unique_name
from dasksplit._engine.tasks import Graph, List, add_task
from dasksplit._models.adapters.stage import BatchStage, Stage
from dasksplit._models.data.rows import TRAINING, Rows, joined
from dasksplit._models.data.shuffling import Window
from dasksplit._models.data.threads import thread_count
from dasksplit._models.model import Model, attempt, naming_nulls

# The most memory that a task may use to cache transformed batches between epochs.
_PREPARED_BYTES = 2**27


@dataclass(frozen=True, eq=False)
class Batching:
    """Cuts one split's train rows into batches as they arrive, and tracks the rows left over."""

    split: int
    most_rows: int | None  # The largest batch size. None makes one batch of each arrival.
    # The number of train rows. If it is set, the batches have equal sizes and may span arrivals.
    total: int | None = None
    # A larger batch size for `converge`, for estimators that gain nothing from small batches.
    largest: int | None = None
    done: int = 0  # The number of rows in the batches completed so far.
    waiting: Rows | None = None  # The rows of the next batch that have already arrived.

    def cut(self, rows: Rows) -> tuple[Iterator[Rows], Batching]:
        """Return the batches that these rows complete, and the updated state."""
        positions = rows.positions(self.split, TRAINING)
        if not len(positions):
            return iter([]), self
        if self.total is None or self.most_rows is None:
            count = math.ceil(len(positions) / (self.most_rows or len(positions)))
            return map(rows.take, np.array_split(positions, count)), self

        count = math.ceil(self.total / self.most_rows)
        leftover = [self.waiting] if self.waiting else []
        arrived = self.done + sum(map(len, leftover))
        # The k-th batch ends at row total * k // count.
        first, last = (
            ((n + 1) * count - 1) // self.total for n in (arrived, arrived + len(positions))
        )
        ends = [self.total * k // count for k in range(first + 1, last + 1)]
        *whole, rest = np.split(positions, np.array(ends, np.intp) - arrived)
        batches = (
            joined([*leftover * (at == 0), rows.take(part)]) for at, part in enumerate(whole)
        )
        waiting = joined([*leftover * (not whole), rows.take(rest)])
        return batches, replace(self, done=ends[-1] if ends else self.done, waiting=waiting)


@dataclass(frozen=True, eq=False)
class ModelGroup:
    """Models of one split that differ only in their last stage.

    They share their batches, so the earlier stages transform each batch only once.
    """

    models: list[Model]
    batching: Batching
    weighted: bool
    tolerant: bool

    def learn(self, rows: Rows, _turn: object = None) -> ModelGroup:
        """Train the models on these rows, and return the updated group.

        `_turn` is unused. `stream` passes it as a dependency, to control the order of the tasks.
        """
        batches, batching = self.batching.cut(rows)
        return replace(self, models=self._fit_batches(batches), batching=batching)

    def converge(self, parts: list[Rows], epochs: int, seed: list[int] | None) -> list[Model]:
        """Train on in-memory rows until every model has converged or has had `epochs` epochs."""
        batches: list[Rows] = []
        batching = self.batching
        # Each `partial_fit` call has milliseconds of overhead, which adds up over many epochs. So
        # use larger batches if the estimators learn just as well from them.
        if batching.largest and all(model.stages[-1].walks_rows for model in self.models):
            batching = replace(batching, most_rows=batching.largest)
        for rows in parts:
            complete, batching = batching.cut(rows)
            batches += complete
        batches += [batching.waiting] if batching.waiting else []
        models, rng = self._copies(), np.random.default_rng(seed)
        prepared: list[list[Any]] = [[] for _ in batches]
        while going := [at for at, m in enumerate(models) if m.wants_more and m.epochs < epochs]:
            for number in range(len(batches)) if seed is None else rng.permutation(len(batches)):
                for at in going:
                    call = models[at], batches[number], prepared[number]
                    models[at] = attempt(self._fit_batch, self.tolerant, *call)
                # Keep the transformed batch for the next epoch, unless an estimator may have
                # modified it or the cache would be too large.
                is_changed = any(_modifies_input(model.stages[-1]) for model in models)
                if is_changed or sizeof(prepared[number]) * len(batches) > _PREPARED_BYTES:
                    prepared[number].clear()
            for at in going:
                models[at] = attempt(_end_pass, self.tolerant, models[at])
        return models

    def _copies(self) -> list[Model]:
        """Return the models with copies of their last stages, which training modifies."""
        # Dask may run a task again, so a task must not modify its input.
        return [
            replace(model, stages=(*model.stages[:-1], *copy.deepcopy(model.stages[-1:])))
            for model in self.models
        ]

    def finish(self) -> list[Model]:
        """Return the models at the end of a pass."""
        # Rows are left over only if this pass found a different number of rows than the counting
        # pass did.
        models = self._fit_batches([self.batching.waiting] if self.batching.waiting else [])
        return [attempt(_end_pass, self.tolerant, model) for model in models]

    def _fit_batches(self, batches: Iterable[Rows]) -> list[Model]:
        models = self._copies()
        for batch in batches:
            prepared: list[Any] = []
            models = [attempt(self._fit_batch, self.tolerant, m, batch, prepared) for m in models]
        return models

    def _fit_batch(self, model: Model, batch: Rows, prepared: list[Any]) -> Model:
        """Train one model on one batch.

        `prepared` is a cache that the group's models share. It is empty, or has the transformed
        batch as its only item.
        """
        start, stage = time.perf_counter(), model.stages[-1]
        assert isinstance(stage, BatchStage)
        if not prepared:
            prepared.append(model.before_last.transform(batch.X))
        # An estimator with copy=False may modify its input, which the other models also use.
        X = prepared[0].copy() if len(self.models) > 1 and _modifies_input(stage) else prepared[0]
        with naming_nulls(stage, batch.X, X):
            stage.learn(X, batch.y, batch.weights if self.weighted else None)
        return replace(model, seconds=model.seconds + time.perf_counter() - start)


def _modifies_input(stage: Stage) -> bool:
    return getattr(stage.estimator, "copy", True) is False


def _end_pass(model: Model) -> Model:
    stage = model.stages[-1]
    assert isinstance(stage, BatchStage)
    return replace(model, fitted=stage.end_pass(), epochs=model.epochs + 1)


@dataclass(frozen=True)
class ModelGroupSpec:
    """What is needed to build a `ModelGroup` on a worker, with the models as persisted values."""

    models: list[Persisted]
    batching: Batching
    weighted: bool


def stream(
    windows: Iterable[Window], specs: list[ModelGroupSpec], tolerant: bool, shown: Pass
) -> list[list[Persisted]]:
    """Run one pass, and return the models of each group. The models stay on the workers."""
    graph: Graph = {}
    name, threads = unique_name("start"), thread_count()
    groups = persist(
        graph,
        [
            add_task(
                graph, name, ModelGroup, List(*each.models), each.batching, each.weighted, tolerant
            )
            for each in specs
        ],
    )
    for window in windows:
        name = unique_name("learn")
        turns: list[Any] = []
        # In Dask 2025.2 a task keeps only a future's key. Work on a copy of the list, so that
        # `groups` keeps the futures alive.
        latest = list(groups)
        for part in window.parts:
            for at, group in enumerate(latest):
                # By default the scheduler finishes one group after another, so the last group would
                # run alone. Making each task wait for an earlier one keeps the groups in step and
                # all threads busy.
                turn = turns[-threads] if threads <= len(turns) else None
                latest[at] = add_task(window.graph, name, ModelGroup.learn, group, part, turn)
                if threads < len(groups):
                    turns.append(add_task(window.graph, f"turn-{name}", bool, latest[at]))
        groups = persist(window.graph, latest)
        shown.advance(window.rows)

    graph, name = {}, unique_name("finish")
    return _persist_models(
        graph, [add_task(graph, name, ModelGroup.finish, c) for c in groups], specs
    )


def converge(
    windows: Iterable[Window],
    specs: list[ModelGroupSpec],
    tolerant: bool,
    epochs: int,
    seed: list[int] | None,
) -> list[list[Persisted]]:
    """Run all remaining epochs on data that fits in memory, with one task for each model group."""
    graph: Graph = {}
    parts = []
    for window in windows:
        graph |= window.graph
        parts += window.parts
    name, finished = unique_name("learn"), []
    for each in specs:
        group = add_task(
            graph, name, ModelGroup, List(*each.models), each.batching, each.weighted, tolerant
        )
        finished.append(
            add_task(graph, name, ModelGroup.converge, group, List(*parts), epochs, seed)
        )
    return _persist_models(graph, finished, specs)


def _persist_models(
    graph: Graph, groups: list[Any], specs: list[ModelGroupSpec]
) -> list[list[Persisted]]:
    """Persist each model separately, given one task per group that returns its list of models."""
    name = unique_name("pick")
    picked = [
        add_task(graph, name, list.__getitem__, models, at)
        for models, each in zip(groups, specs, strict=True)
        for at in range(len(each.models))
    ]
    persisted = iter(persist(graph, picked))
    return [[next(persisted) for _ in each.models] for each in specs]
