"""Fits a stage in memory on a worker, using a seeded random sample of a split's train rows."""

from __future__ import annotations

import copy
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._base.errors import SplitError
from dasksplit._engine.running import unique_name
from dasksplit._engine.tasks import Graph, List, TaskRef, add_task
from dasksplit._models.adapters.in_memory import InMemory
from dasksplit._models.data.counts import Folds
from dasksplit._models.data.readers import SplitReader
from dasksplit._models.data.rows import TRAINING, Rows, joined
from dasksplit._models.model import Model, naming_nulls

_MOST_FOR_EXACT_DRAW = 10**9 - 1  # The largest total for NumPy's `multivariate_hypergeometric`.


@dataclass(frozen=True, eq=False)
class TrainSample:
    """The sampled rows, and their features after the stages that have been fitted so far."""

    rows: Rows
    X: Any


class Sampler:
    """Builds the sampling tasks of several splits in one graph, so that they share their reads."""

    def __init__(self, folds: Folds, most_rows: int, seed: int) -> None:
        self.graph: Graph = {}
        self._folds, self._most_rows, self._seed = folds, most_rows, seed
        self._keys: dict[SplitReader, list[Any]] = {}
        self._samples: dict[tuple[int, int], TaskRef] = {}

    def sample(self, split: int, use: int) -> TaskRef:
        """Return the task that samples a split's train rows or test rows."""
        if (split, use) not in self._samples:
            self._samples[split, use] = self._draw(split, use)
        return self._samples[split, use]

    def _draw(self, split: int, use: int) -> TaskRef:
        """Add the tasks for one sample. A classifier's train sample is stratified by class."""
        reader, seed, name = (
            self._folds.reader_of(split, use),
            [self._seed, split, use],
            unique_name("draw"),
        )
        if reader not in self._keys:
            reads, self._keys[reader] = reader.tasks()
            self.graph.update(reads)
        lengths, classes = self._folds.lengths(split, use)[None], None
        if use == TRAINING and self._folds.classes is not None and lengths.sum() > self._most_rows:
            lengths, classes = self._folds.class_lengths(split), self._folds.classes
        wanted, rng = (
            _class_shares(lengths.sum(axis=1), self._most_rows),
            np.random.default_rng(seed),
        )
        quotas = np.array([_quotas(*each, rng) for each in zip(lengths, wanted, strict=True)]).T
        pieces = [
            add_task(self.graph, name, _pick, TaskRef(key), split, use, classes, own, [*seed, at])
            for at, (key, own) in enumerate(zip(self._keys[reader], quotas, strict=True))
            if own.any()
        ]
        return add_task(self.graph, unique_name("sample"), joined, List(*pieces))


def _class_shares(rows: Array, most_rows: int) -> Array:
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


def _quotas(lengths: Array, most_rows: int, rng: np.random.Generator) -> Array:
    """Draw how many rows each partition contributes to a random sample of `most_rows` rows."""
    total = int(lengths.sum())
    if total <= most_rows:
        return lengths
    if total <= _MOST_FOR_EXACT_DRAW:
        return rng.multivariate_hypergeometric(lengths, most_rows)
    return np.asarray(np.minimum(rng.multinomial(most_rows, lengths / total), lengths))


def _pick(
    rows: Rows, split: int, use: int, classes: Array | None, quotas: Array, seed: list[int]
) -> Rows:
    """Sample each class's quota from a partition. If `classes` is None, there is one quota."""
    positions, rng = rows.positions(split, use), np.random.default_rng(seed)
    codes = np.zeros(len(positions), np.intp)
    if classes is not None:
        codes = pd.Index(classes).get_indexer(rows.y[positions])
    chosen = [
        rng.choice(members, quotas[code], replace=False) if quotas[code] < len(members) else members
        for code, members in rows_by_code(codes)
    ]
    return rows.take(positions[np.sort(np.concatenate(chosen))])


def fit_on_sample(model: Model, rows: Rows | None, held_out: Rows | None, last: bool) -> Model:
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
            validation = None if held_out is None else (before.transform(held_out.X), held_out.y)
            stage.fit(X, rows.y, rows.weights, validation)
        else:
            sample = TrainSample(rows, stage.fit_transform(X, rows.y))
    seconds = model.seconds + time.perf_counter() - start
    return replace(
        model, stages=(*before.stages, stage), seconds=seconds, fitted=True, sample=sample
    )
