"""Fits a stage that takes Dask collections on the train rows of one split."""

from __future__ import annotations

import copy
import operator
import time
from dataclasses import replace
from typing import Any

import numpy as np

from dasksplit._engine.running import Broadcast, run, unique_name
from dasksplit._engine.tasks import Task, TaskRef
from dasksplit._frames.collections import graph_frame
from dasksplit._models.adapters.on_dask import OnDask
from dasksplit._models.data.counts import Folds
from dasksplit._models.data.features import stack_blocks
from dasksplit._models.data.rows import TESTING, TRAINING, Rows
from dasksplit._models.model import Model, naming_nulls


def fit_on_dask(model: Model, folds: Folds, split: int, last: bool, validate: bool) -> Model:
    """Fit a model's last stage. This runs on the client, as the estimator submits its own tasks.

    `last` says whether the stage ends the pipeline, because only that stage gets the weights. With
    `validate`, the stage also gets the test rows, as its evaluation set.
    """
    start, stage = time.perf_counter(), model.stages[-1]
    assert isinstance(stage, OnDask)
    unfitted = Broadcast(model)
    train = _collections(unfitted, folds, split, TRAINING, last)
    stage = copy.deepcopy(stage)
    stage.fit(train, _collections(unfitted, folds, split, TESTING, False) if validate else None)
    seconds = model.seconds + time.perf_counter() - start
    return replace(model, stages=(*model.stages[:-1], stage), seconds=seconds, fitted=True)


def _collections(model: Broadcast, folds: Folds, split: int, use: int, weighted: bool) -> list[Any]:
    """Return one side of a split as lazy collections: X, y, and the weights if there are any."""
    reader, lengths = folds.reader_of(split, use), folds.lengths(split, use)
    graph, keys = reader.tasks()
    shared, rows, filled = (
        model.add_to(graph),
        unique_name("rows"),
        np.flatnonzero(lengths).tolist(),
    )
    for at, partition in enumerate(filled):
        loaded = TaskRef(keys[partition])
        graph[rows, at] = Task((rows, at), _partition, loaded, split, use, weighted, shared)

    # The earlier stages decide the type and width of X, so compute one partition to find them.
    peek, collections = unique_name("peek"), []
    metas = run({**graph, peek: Task(peek, _no_rows, TaskRef((rows, 0)))}, [peek])[0]
    for item, meta in enumerate(metas):
        name, tasks = unique_name("argument"), dict(graph)
        for at in range(len(filled)):
            tasks[name, at] = Task((name, at), operator.getitem, TaskRef((rows, at)), item)
        if isinstance(meta, np.ndarray):
            sizes = {(name, at): lengths[partition] for at, partition in enumerate(filled)}
            width = meta.shape[1] if meta.ndim == 2 else None
            collections.append(stack_blocks(tasks, sizes, meta.dtype, width))
        else:
            collections.append(graph_frame(name, tasks, meta, len(filled)))
    return collections


def _partition(rows: Rows, split: int, use: int, weighted: bool, model: Model) -> list[Any]:
    """Select one side of a split from a partition, and transform it with the earlier stages."""
    rows, stage = rows.take(rows.positions(split, use)), model.stages[-1]
    assert isinstance(stage, OnDask)
    X = model.before_last.transform(rows.X)
    with naming_nulls(stage, rows.X, X):
        return stage.partition(X, rows.y, rows.weights if weighted else None, use == TRAINING)


def _no_rows(parts: list[Any]) -> list[Any]:
    return [part[:0].copy() for part in parts]
