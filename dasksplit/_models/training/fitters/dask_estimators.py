"""Fits a stage that takes Dask collections on the train rows of one split."""

from __future__ import annotations

import operator
import time
from dataclasses import replace
from typing import Any

import numpy as np

from dasksplit._engine.futures import fetch, persist_each
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import Broadcast, run, unique_name
from dasksplit._engine.tasks import Task, TaskRef
from dasksplit._frames.collections import graph_frame
from dasksplit._models.adapters.on_dask import OnDask
from dasksplit._models.data.counts import Folds
from dasksplit._models.data.features import stack_blocks
from dasksplit._models.data.rows import TESTING, TRAINING, Rows
from dasksplit._models.model import Model, attempt, naming_nulls
from dasksplit._models.training.fitters.base import Fitter, Slot


class DaskFitter(Fitter):
    """Fits one model after another, since each uses the whole cluster."""

    fits = OnDask

    def fit(self, slots: list[Slot], title: str) -> None:
        job = self.job
        with named_pass(title, len(slots)) as shown:
            for step, split in slots:
                (model,) = fetch([job.models[step, split]])
                arguments = job.folds, split, step.last, job.validate and step.last
                model = attempt(_fit_on_dask, job.tolerant, model, *arguments)
                (job.models[step, split],) = persist_each("keep", replace, [(model,)])
                shown.advance()


def _fit_on_dask(model: Model, folds: Folds, split: int, last: bool, validate: bool) -> Model:
    """Fit a model's last stage. This runs on the client, as the estimator submits its own tasks.

    `last` says whether the stage ends the pipeline, because only that stage gets the weights. With
    `validate`, the stage also gets the test rows, as its evaluation set.
    """
    start, unfitted = time.perf_counter(), Broadcast(model)
    train = _collections(unfitted, folds, split, TRAINING, last)
    held_out = _collections(unfitted, folds, split, TESTING, False) if validate else None
    model = model.changed(lambda stage: stage.fit(train, held_out))
    return replace(model, seconds=model.seconds + time.perf_counter() - start)


def _collections(
    model: Broadcast, folds: Folds, split: int, use: int, weighted: bool
) -> dict[str, Any]:
    """Return one side of a split as lazy collections, by the name of their argument of `fit`."""
    reader, lengths = folds.reader_of(split, use), folds.lengths(split, use)
    (graph, keys), starts = reader.tasks(), lengths.cumsum() - lengths
    shared, rows, filled = (
        model.add_to(graph),
        unique_name("rows"),
        np.flatnonzero(lengths).tolist(),
    )
    for at, partition in enumerate(filled):
        loaded, start = TaskRef(keys[partition]), int(starts[partition])
        graph[rows, at] = Task((rows, at), _partition, loaded, split, use, weighted, start, shared)

    # The earlier stages decide the type and width of X, so compute one partition to find them.
    peek, collections = unique_name("peek"), {}
    metas = run({**graph, peek: Task(peek, _no_rows, TaskRef((rows, 0)))}, [peek])[0]
    for item, meta in metas.items():
        name, tasks = unique_name("argument"), dict(graph)
        for at in range(len(filled)):
            tasks[name, at] = Task((name, at), operator.getitem, TaskRef((rows, at)), item)
        if isinstance(meta, np.ndarray):
            sizes = {(name, at): lengths[partition] for at, partition in enumerate(filled)}
            width = meta.shape[1] if meta.ndim == 2 else None
            collections[item] = stack_blocks(tasks, sizes, meta.dtype, width)
        else:
            collections[item] = graph_frame(name, tasks, meta, len(filled))
    return collections


def _partition(
    rows: Rows, split: int, use: int, weighted: bool, start: int, model: Model
) -> dict[str, Any]:
    """Select one side of a split from a partition, and transform it with the earlier stages."""
    rows, stage = rows.take(rows.positions(split, use)), model.stages[-1]
    assert isinstance(stage, OnDask)
    X = model.before_last.transform(rows.X)
    weights, queries = rows.weights if weighted else None, rows.queries if stage.is_ranker else None
    with naming_nulls(stage, rows.X, X):
        return stage.partition(X, rows.y, weights, queries, start, use == TRAINING)


def _no_rows(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: part[:0].copy() for name, part in parts.items()}
