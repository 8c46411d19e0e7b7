"""Fits all splits and candidates of a least-squares model from one pass."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._engine.progress import named_pass
from dasksplit._models.adapters.least_squares import LeastSquares, RowSums
from dasksplit._models.data.rows import TRAINING, Rows
from dasksplit._models.model import Model
from dasksplit._models.training.fitters.base import Fitter, Slot, first_working, sharing_input
from dasksplit._models.training.fitters.summing import added, converted, sum_and_update


class LeastSquaresFitter(Fitter):
    """Sums the products of each split's features, from which every candidate is solved."""

    fits = LeastSquares

    def fit(self, slots: list[Slot], title: str) -> None:
        with named_pass(title):
            sum_and_update(self.job, sharing_input(slots), _split_sums, _fitted)


def _split_sums(models: list[Model], rows: Rows, split: int, cache: dict[Any, Any]) -> list[Any]:
    model = first_working(models)
    assert model is not None
    if len(model.stages) == 1:
        # All splits see the same features, so each fold's rows are summed only once.
        if "folds" not in cache:
            folds = _folds(rows.roles)
            cache["folds"] = [(rows.roles[each[0]], _sums(model, rows, each)) for each in folds]
        if cache["folds"]:
            at = split - rows.first_split
            return [reduce(added, (sums for roles, sums in cache["folds"] if roles[at] > 0), None)]
    return [_sums(model, rows, rows.positions(split, TRAINING))]


def _folds(roles: Array) -> list[Array]:
    """Return the positions of the rows that train in the same splits, if such sets are few."""
    if roles.max(initial=0) > 1:
        return []
    bits = np.zeros(len(roles), np.uint64)
    for at, column in enumerate(roles.T):
        bits |= (column > 0).astype(np.uint64) << np.uint64(at)
    codes, distinct = pd.factorize(bits)
    if len(distinct) > 2 * roles.shape[1]:
        return []
    return [positions for code, positions in rows_by_code(codes) if distinct[code]]


def _sums(model: Model, rows: Rows, positions: Array) -> Any:
    stage: Any = model.stages[-1]
    return reduce(added, converted(model, rows, positions, stage.sums), None)


def _fitted(model: Model, sums: RowSums) -> Model:
    return model.changed(lambda stage: stage.fit(sums))
