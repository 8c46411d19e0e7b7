"""Predict the test rows of all splits in one pass, for scores or as a lazy column."""

from __future__ import annotations

import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._base.errors import SplitError
from dasksplit._engine.running import Broadcast, run_merged, unique_name
from dasksplit._engine.tasks import Task, TaskRef
from dasksplit._frames.views import View
from dasksplit._models.batches import Batch, Batches
from dasksplit._models.estimators import Model
from dasksplit._models.metrics import STATISTICS
from dasksplit._rules.rule import LocatedRows, Rule


@dataclass
class Tested:
    """One split's statistics, which are missing while it has had no test rows."""

    statistics: dict[str, Any]
    seconds: float


def gather_statistics(
    batches: Batches, models: list[Model], classes: Array | None, methods: dict[str, str]
) -> list[Tested]:
    """Compute each named statistic, with its method, for each split."""
    graph, keys = batches.tasks()
    shared = batches.rule.add_to(graph), Broadcast([m.for_workers() for m in models]).add_to(graph)
    name = unique_name("score")
    for at, key in enumerate(keys):
        graph[name, at] = Task((name, at), _test, TaskRef(key), classes, methods, *shared)
    tested: list[Tested] = run_merged(graph, [(name, at) for at in range(len(keys))], _merge)
    for split, result in enumerate(tested):
        if not result.statistics:
            raise SplitError(f"Split {split} has no rows to test on. Use fewer splits.")
    return tested


def _test(
    batch: Batch, classes: Any, methods: dict[str, str], rule: Rule, models: list[Model]
) -> list[Tested]:
    results = []
    for split, model in enumerate(models):
        start, statistics = time.perf_counter(), {}
        X, y = batch.side(rule, split, 1)
        if len(y):
            answers = {
                method: model.predict(method, X, classes) for method in set(methods.values())
            }
            statistics = {n: STATISTICS[n].of(y, answers[m], classes) for n, m in methods.items()}
        results.append(Tested(statistics, time.perf_counter() - start))
    return results


def _merge(parts: Sequence[list[Tested]]) -> list[Tested]:
    merged = []
    for results in zip(*parts, strict=True):
        found = [result.statistics for result in results if result.statistics]
        names = found[0] if found else ()
        statistics = {
            name: STATISTICS[name].merge([each[name] for each in found]) for name in names
        }
        merged.append(Tested(statistics, sum(result.seconds for result in results)))
    return merged


@dataclass(frozen=True)
class OutOfFold(View):
    """Each row's prediction by the model of the split in which it tests."""

    row_wise = fills_dropped = True

    token: str
    method: str
    features: list[Hashable]
    models: Broadcast = field(repr=False)
    classes: Array | None = field(repr=False)

    def meta(self, frame: pd.DataFrame, rule: Rule) -> pd.DataFrame | pd.Series:
        return self._labelled(self._blank(0), frame.index, None, rule)

    def made_from(self, columns: list[Hashable]) -> list[Hashable]:
        return self.features

    def broadcasts(self) -> list[Broadcast]:
        return [self.models]

    def apply(
        self, frame: pd.DataFrame, located: LocatedRows, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame | pd.Series:
        rule, models = shared
        X = (
            frame[self.features]
            if located.kept is None
            else frame[self.features].take(located.kept)
        )
        answers = self._blank(len(X))
        for split, rows in rows_by_code(rule.fold_codes(located.units)):
            tested = X.take(rows).reset_index(drop=True)
            answers[rows] = models[split].predict(self.method, tested, self.classes)
        result = self._labelled(answers, frame.index, located.kept, rule)
        return result if result.ndim == 1 else result[columns]

    def _blank(self, rows: int) -> Array:
        if self.classes is None:
            return np.empty(rows)
        if self.method == "predict":
            return np.empty(rows, self.classes.dtype)
        one_score = self.method == "decision_function" and len(self.classes) == 2
        return np.empty(rows if one_score else (rows, len(self.classes)))

    def _labelled(
        self, answers: Array, index: pd.Index, kept: Array | None, rule: Rule
    ) -> pd.DataFrame | pd.Series:
        if answers.ndim == 2:
            result = pd.DataFrame(answers, kept, self.classes)
        else:
            result = pd.Series(answers, kept, answers.dtype, "prediction")
            if rule.drops_nulls and answers.dtype.kind in "biu":
                result = result.convert_dtypes()
        return (result if kept is None else result.reindex(range(len(index)))).set_axis(index)
