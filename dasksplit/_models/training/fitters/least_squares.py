"""Fits all splits and candidates of a least-squares model from one pass."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._engine.progress import named_pass
from dasksplit._models.adapters.least_squares import LeastSquares
from dasksplit._models.data.rows import TESTING, TRAINING, Rows
from dasksplit._models.model import Model
from dasksplit._models.training.fitters.base import Fitter, Slot, first_working, sharing_input
from dasksplit._models.training.fitters.summing import added, converted, sum_and_update
from dasksplit._rules.schemes import TEST, TRAIN

_MOST_SPLITS = 39  # Whose roles fit in 64 bits, as digits in base 3.


class LeastSquaresFitter(Fitter):
    """Sums the products of each split's features, from which every candidate is solved."""

    fits = LeastSquares

    def fit(self, slots: list[Slot], title: str) -> None:
        with named_pass(title):
            sum_and_update(self.job, sharing_input(slots), _split_sums, _fitted)


def _split_sums(models: list[Model], rows: Rows, split: int, cache: dict[Any, Any]) -> list[Any]:
    """Return the sums of the train rows and, where they cost little more, of the test rows."""
    model = first_working(models)
    assert model is not None
    if len(model.stages) > 1:
        return [[_sums(model, rows, rows.positions(split, TRAINING)), None]]
    # All splits see the same features, so each fold's rows are summed only once.
    if "folds" not in cache:
        folds = _folds(rows.roles)
        cache["folds"] = [(rows.roles[each[0]], _sums(model, rows, each)) for each in folds]
    if not cache["folds"]:
        return [[_sums(model, rows, rows.positions(split, use)) for use in (TRAINING, TESTING)]]
    own = [(roles[split - rows.first_split], sums) for roles, sums in cache["folds"]]
    return [[reduce(added, (s for r, s in own if r == role), None) for role in (TRAIN, TEST)]]


def _folds(roles: Array) -> list[Array]:
    """Return the positions of the rows that have the same roles, if such sets are few."""
    if roles.max(initial=0) > TRAIN or roles.shape[1] > _MOST_SPLITS:
        return []
    digits = np.zeros(len(roles), np.int64)
    for column in roles.T:
        digits *= 3
        digits += column
    codes, distinct = pd.factorize(digits)
    return [] if len(distinct) > 2 * roles.shape[1] else [at for _, at in rows_by_code(codes)]


def _sums(model: Model, rows: Rows, positions: Array) -> Any:
    stage: Any = model.stages[-1]
    return reduce(added, converted(model, rows, positions, stage.sums), None)


def _fitted(model: Model, sums: list[Any]) -> Model:
    train, test = sums
    model = model.changed(lambda stage: stage.fit(train))
    stage: Any = model.stages[-1]
    return replace(model, test_errors=test and stage.errors_on(test))
