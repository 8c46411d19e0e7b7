"""Fit an estimator that takes Dask collections, on one split's train rows."""

from __future__ import annotations

import operator
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.base import is_dask_collection

from dasksplit._base.arrays import Array
from dasksplit._engine.running import Broadcast, run, unique_name
from dasksplit._engine.tasks import Task, TaskRef
from dasksplit._frames.collections import graph_frame
from dasksplit._models.arrays import dense, stack_blocks
from dasksplit._models.batches import Batch, Batches
from dasksplit._models.estimators import Model, Stage
from dasksplit._rules.rule import Rule


def fit_on_dask(
    batches: Batches, split: int, lengths: Array, before: Model, stage: Stage, classes: Array | None
) -> Stage:
    """Return a fitted copy of the stage. `lengths` has the train rows of each partition."""
    batches.source.require_steady_order()
    graph, keys = batches.tasks()
    stage = stage.fresh()
    shared = batches.rule.add_to(graph), Broadcast((before, stage.fresh(), classes)).add_to(graph)
    arguments = ["X", "y", "sample_weight"] if stage.needs_every_class else ["X", "y"]
    train, names = unique_name("train"), [unique_name(argument) for argument in arguments]
    filled = np.flatnonzero(lengths).tolist()
    for at, partition in enumerate(filled):
        graph[train, at] = Task((train, at), _train_rows, TaskRef(keys[partition]), split, *shared)
        for item, name in enumerate(names):
            graph[name, at] = Task((name, at), operator.getitem, TaskRef((train, at)), item)

    peek = unique_name("peek")
    metas = run({**graph, peek: Task(peek, _no_rows, TaskRef((train, 0)))}, [peek])[0]
    collections = []
    for name, meta in zip(names, metas, strict=True):
        if isinstance(meta, np.ndarray):
            sizes = {(name, at): lengths[partition] for at, partition in enumerate(filled)}
            width = meta.shape[1] if meta.ndim == 2 else None
            collections.append(stack_blocks(dict(graph), sizes, meta.dtype, width))
        else:
            collections.append(graph_frame(name, graph, meta, len(filled)))
    stage.estimator.fit(*collections[:2], **dict(zip(arguments[2:], collections[2:], strict=True)))
    # dask-ml leaves some of what it learns lazy, such as PCA's mean, which each task would redo.
    learned = vars(stage.estimator)
    learned.update(
        dask.compute({name: v for name, v in learned.items() if is_dask_collection(v)})[0]
    )
    return stage.localised()


def _train_rows(
    batch: Batch, split: int, rule: Rule, shared: tuple[Model, Stage, Any]
) -> tuple[Any, ...]:
    before, stage, classes = shared
    X, y = batch.side(rule, split, 0)
    X = stage.prepare(before.transform(X))
    if stage.needs_every_class:
        return _with_every_class(X, y, classes)
    if isinstance(X, pd.DataFrame):
        return X, pd.Series(y, X.index)
    return np.asarray(dense(X)), y


def _with_every_class(X: pd.DataFrame, y: Array, classes: Array) -> tuple[Any, ...]:
    """Return features, labels and weights, with a row of no weight for each absent class."""
    absent = np.setdiff1d(classes, pd.unique(y)).astype(y.dtype)
    if len(absent):
        X = pd.concat([X, X.iloc[np.arange(len(absent)) % len(X)]], ignore_index=True)
    weights = np.repeat([1.0, 0.0], [len(y), len(absent)])
    return X, pd.Series(np.concatenate([y, absent]), X.index), pd.Series(weights, X.index)


def _no_rows(parts: tuple[Any, ...]) -> list[Any]:
    return [part[:0].copy() for part in parts]
