"""Fit a model for every split, stage by stage, on train rows alone."""

from __future__ import annotations

import copy
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.optimization import cull
from dask.system import CPU_COUNT

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._engine.running import active_client, run, unique_name
from dasksplit._engine.tasks import Task, TaskRef
from dasksplit._models.batches import Batch, Batches
from dasksplit._models.dask_estimators import fit_on_dask
from dasksplit._models.estimators import Fitting, Model, Stage
from dasksplit._rules.rule import Rule

_MOST_PARTITIONS_AHEAD = 16


def fit_all(
    batches: Batches, stages: list[Stage], classes: Array | None, epochs: int
) -> list[Model]:
    """Return the fitted model of each split."""
    models = [Model([]) for _ in range(batches.n_splits)]
    on_dask = any(stage.fitting is Fitting.ON_DASK for stage in stages)
    lengths = batches.train_lengths() if on_dask else np.zeros(0)
    for stage in stages:
        last = stage is stages[-1]
        if stage.fitting is Fitting.ON_DASK:
            for split, model in enumerate(models):
                start = time.perf_counter()
                if not lengths[:, split].any():
                    raise _nothing_to_train_on(split)
                fitted = fit_on_dask(batches, split, lengths[:, split], model, stage, classes)
                model.stages.append(fitted)
                model.seconds += time.perf_counter() - start
            continue
        learners = [
            _Learner(m, stage.fresh(), classes if last or stage.wraps_classifier else None)
            for m in models
        ]
        for order in _partition_orders(stage, batches.source.npartitions, epochs if last else 1):
            learners = _stream(batches, learners, order)
        for split, (model, learner) in enumerate(zip(models, learners, strict=True)):
            if not learner.rows:
                raise _nothing_to_train_on(split)
            model.stages.append(learner.stage)
            model.seconds += learner.seconds
    return models


def _nothing_to_train_on(split: int) -> SplitError:
    return SplitError(f"Split {split} has no rows to train on. Use fewer splits, or more data.")


@dataclass
class _Learner:
    before: Model
    stage: Stage
    classes: Array | None
    rows: int = 0
    seconds: float = 0.0


def _partition_orders(stage: Stage, npartitions: int, epochs: int) -> list[list[int]]:
    if not getattr(stage.wrapper, "shuffle_blocks", False):
        return [list(range(npartitions))] * epochs
    from sklearn.utils import check_random_state

    rng = check_random_state(copy.deepcopy(stage.wrapper.random_state))
    return [rng.permutation(npartitions).tolist() for _ in range(epochs)]


def _stream(batches: Batches, learners: list[_Learner], order: list[int]) -> list[_Learner]:
    """Run one epoch: the splits' models learn side by side from each partition as it is read.

    Inputs is faster than learning, and a scheduler would read everything ahead. So the epoch is
    computed a few partitions at a time.
    """
    graph, keys = batches.tasks()
    rule = batches.rule.add_to(graph)
    client = active_client()
    threads = sum(client.nthreads().values()) if client else CPU_COUNT
    ahead = min(max(threads, 2), _MOST_PARTITIONS_AHEAD)
    # Partitions that share their tasks, as after a shuffle, would repeat them in every window.
    if len(cull(graph, keys[:1])[0]) > max(len(graph) // 2, 8):
        ahead = len(order)

    for start in range(0, len(order), ahead):
        partitions, name = order[start : start + ahead], unique_name("learn")
        window = cull(graph, [keys[partition] for partition in partitions])[0]
        states: list[Any] = list(learners)
        turns: list[Any] = []
        for step, partition in enumerate(partitions):
            for split, state in enumerate(states):
                # Left alone, a scheduler finishes model after model, and the last one runs alone.
                # Waiting for an earlier turn keeps them abreast, and every thread busy.
                after = turns[-threads] if 0 < threads <= len(turns) else None
                key, batch = (name, split, step), TaskRef(keys[partition])
                window[key] = Task(key, _learn, state, batch, rule, split, after)
                states[split] = TaskRef(key)
                turns.append(states[split])
        learners = run(window, [state.key for state in states])
        if learners[0].stage.fitting is Fitting.STATELESS and all(each.rows for each in learners):
            break
    return learners


def _learn(learner: _Learner, batch: Batch, rule: Rule, split: int, _after: object) -> _Learner:
    start = time.perf_counter()
    X, y = batch.side(rule, split, 0)
    if not len(y):
        return learner
    # A task that is tried again must find its input as it was.
    learner = copy.deepcopy(learner)
    X, estimator = learner.stage.prepare(learner.before.transform(X)), learner.stage.estimator
    if learner.stage.fitting is Fitting.STATELESS:
        estimator.fit(X, y)
    elif learner.classes is None or learner.rows:
        estimator.partial_fit(X, y)
    else:
        estimator.partial_fit(X, y, classes=learner.classes)
    learner.rows += len(y)
    learner.seconds += time.perf_counter() - start
    return learner
