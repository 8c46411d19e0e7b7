"""Fits a stage in memory on a worker, using a seeded random sample of a split's train rows."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._engine.futures import persist
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import unique_name
from dasksplit._engine.tasks import List, TaskRef, add_task
from dasksplit._models.adapters.in_memory import InMemory
from dasksplit._models.data.counts import Folds
from dasksplit._models.data.narrowing import drawn, partition_quotas
from dasksplit._models.data.queries import query_sizes
from dasksplit._models.data.readers import SharedReads
from dasksplit._models.data.rows import TESTING, TRAINING, Rows, joined
from dasksplit._models.model import Model, attempt, naming_nulls
from dasksplit._models.training.fitters.base import Fitter, Slot


class SampleFitter(Fitter):
    """Draws one sample for each split, which its candidates and their later steps share."""

    fits = InMemory

    def fit(self, slots: list[Slot], title: str) -> None:
        job, name, fits = self.job, unique_name("fit"), []
        most_rows = job.options.max_train_rows or int(job.folds.sizes[:, TRAINING].max())
        sampler = Sampler(job.folds, partial(_class_shares, most_rows), job.options.seed)
        for step, split in slots:
            inherits = step.before is not None and step.before.stage.takes_sample
            rows = None if inherits else sampler.sample(split, TRAINING)
            held_out = sampler.sample(split, TESTING) if job.validate and step.last else None
            call = _fit_on_sample, job.tolerant, job.models[step, split], rows, held_out, step.last
            fits.append(add_task(sampler.graph, name, attempt, *call))
        with named_pass(title):
            job.models.update(zip(slots, persist(sampler.graph, fits), strict=True))


@dataclass(frozen=True, eq=False)
class TrainSample:
    """The sampled rows, and their features after the stages that have been fitted so far."""

    rows: Rows
    X: Any


class Sampler(SharedReads):
    """Builds the sampling tasks of several splits in one graph, so that they share their reads."""

    def __init__(self, folds: Folds, shares: Callable[[Array], Array], seed: int) -> None:
        """`shares` turns the rows of each class into the number to draw."""
        super().__init__()
        self._folds, self._shares, self._seed = folds, shares, seed
        self._samples: dict[tuple[int, int], TaskRef] = {}

    def sample(self, split: int, use: int) -> TaskRef:
        """Return the task that samples a split's train rows or test rows."""
        if (split, use) not in self._samples:
            self._samples[split, use] = self._draw(split, use)
        return self._samples[split, use]

    def _draw(self, split: int, use: int) -> TaskRef:
        """Add the tasks for one sample. A classifier's train sample is stratified by class."""
        folds, seed, name = self._folds, [self._seed, split, use], unique_name("draw")
        lengths, classes = folds.lengths(split, use)[None], None
        takes_all = self._shares(lengths.sum(axis=1)) == lengths.sum()
        if use == TRAINING and folds.classes is not None and not takes_all:
            lengths, classes = folds.class_lengths(split), folds.classes
        wanted = self._shares(lengths.sum(axis=1))
        quotas = partition_quotas(lengths, wanted, np.random.default_rng(seed))
        keys = self.keys(folds.reader_of(split, use))
        pieces = [
            add_task(self.graph, name, _pick, TaskRef(key), split, use, classes, own, [*seed, at])
            for at, (key, own) in enumerate(zip(keys, quotas, strict=True))
            if own.any()
        ]
        return add_task(self.graph, unique_name("sample"), joined, List(*pieces))


def _class_shares(most_rows: int, rows: Array) -> Array:
    """Divide the sample size among the classes in proportion to their row counts.

    Every class that has rows gets at least one.
    """
    if rows.sum() <= most_rows:
        return rows
    if np.count_nonzero(rows) > most_rows:
        raise SplitError(
            f"max_train_rows={most_rows:,} cannot hold a row of each of the "
            f"{np.count_nonzero(rows):,} classes. Raise it."
        )
    rare = np.zeros(len(rows), bool)
    while True:
        exact = np.where(rare, 1, rows * (most_rows - rare.sum()) / rows[~rare].sum())
        if not (more := (exact < 1) & (rows > 0)).any():
            break
        rare |= more
    shares = exact.astype(np.int64)
    shares[np.argsort(shares - exact, kind="stable")[: most_rows - shares.sum()]] += 1
    return shares


def _pick(
    rows: Rows, split: int, use: int, classes: Array | None, quotas: Array, seed: list[int]
) -> Rows:
    """Sample each class's quota from a partition. If `classes` is None, there is one quota."""
    positions = rows.positions(split, use)
    if rows.queries is not None and classes is None:
        # The queries are in the order of their hashes, so the first ones are a random choice.
        ends = query_sizes(rows.queries[positions]).cumsum()
        return rows.take(positions[: ends[max(ends.searchsorted(quotas[0], "right") - 1, 0)]])
    codes = np.zeros(len(positions), np.intp)
    if classes is not None:
        codes = pd.Index(classes).get_indexer(rows.y[positions])
    return rows.take(positions[drawn(codes, quotas, seed)])


def _fit_on_sample(model: Model, rows: Rows | None, held_out: Rows | None, last: bool) -> Model:
    """Fit a model's last stage on `rows`. If that is None, reuse the previous stage's sample."""
    start, stage, before = time.perf_counter(), copy.deepcopy(model.stages[-1]), model.before_last
    assert isinstance(stage, InMemory)
    # Copy the input, because other candidates share it and an estimator may modify it.
    if rows is None:
        rows, X = model.sample.rows, copy.deepcopy(model.sample.X)
    else:
        X = before.transform(rows.X.copy())
    sample = None
    stage.keep_whole(rows.groups, X, rows.y)
    with naming_nulls(stage, rows.X, X):
        if last:
            validation = None if held_out is None else (before.transform(held_out.X), held_out)
            stage.fit(X, rows, validation)
        else:
            sample = TrainSample(rows, stage.fit_transform(X, rows.y))
    seconds = model.seconds + time.perf_counter() - start
    return replace(
        model, stages=(*before.stages, stage), seconds=seconds, fitted=True, sample=sample
    )
