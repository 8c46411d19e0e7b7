"""Fits all splits and candidates of a logistic regression in a few shared passes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import unique_name
from dasksplit._engine.tasks import add_task
from dasksplit._models.adapters.logistic import Logistic
from dasksplit._models.adapters.newton import Terms
from dasksplit._models.data.rows import TRAINING, Rows
from dasksplit._models.data.threads import one_thread_each
from dasksplit._models.model import Model, attempt
from dasksplit._models.training.fitters.base import (
    Fitter,
    Slot,
    caught,
    first_working,
    sharing_input,
    unless_caught,
)
from dasksplit._models.training.fitters.sampling import Sampler
from dasksplit._models.training.fitters.summing import added, converted, sum_and_update

_SAMPLE_ROWS, _SAMPLE_BYTES = 50_000, 2**26


class LogisticFitter(Fitter):
    """Starts each model on a sample, and then takes a Newton step in each pass."""

    fits = Logistic

    def fit(self, slots: list[Slot], title: str) -> None:
        job, passes = self.job, 0
        with named_pass(f"{title}, start"):
            stages: list[Any] = [step.stage for step, _ in slots]
            if job.folds.columns.weight is not None and any(s.balances_by_weight for s in stages):
                groups = sharing_input(slots)
                sum_and_update(job, groups, _class_totals, _with_totals, reads_features=False)
            self._begin(sharing_input(slots))
        while slots := job.unfinished(slots):
            passes += 1
            with named_pass(f"{title}, pass {passes}"):
                sum_and_update(job, sharing_input(slots), _loss_terms, _stepped)

    def _begin(self, groups: list[list[Slot]]) -> None:
        job, name = self.job, unique_name("start")
        most = min(_SAMPLE_ROWS, _SAMPLE_BYTES // job.folds.using(TRAINING)[0].row_bytes)
        sampler = Sampler(job.folds, partial(_even_shares, most), job.options.seed)
        calls = [(job.models_of(group), sampler.sample(group[0][1], TRAINING)) for group in groups]
        begun = [add_task(sampler.graph, name, _begun, *call, job.tolerant) for call in calls]
        with one_thread_each(len(groups)):
            job.keep(sampler.graph, groups, begun)


def _even_shares(most_rows: int, rows: Array) -> Array:
    """Sample as many rows of a rare class as of a common one, since they tell more."""
    return rows if rows.sum() <= most_rows else np.minimum(rows, max(most_rows // len(rows), 1))


def _last(models: list[Model]) -> tuple[Model, Any]:
    model = first_working(models)
    assert model is not None
    return model, model.stages[-1]


def _class_totals(models: list[Model], rows: Rows, split: int, cache: Any) -> list[Any]:
    train = rows.take(rows.positions(split, TRAINING))
    return [_last(models)[1].class_totals(train.y, train.weights)]


def _with_totals(model: Model, totals: Array) -> Model:
    return replace(model.changed(lambda stage: stage.balance_by(totals)), fitted=False)


def _begun(models: list[Model], rows: Rows, tolerant: bool) -> list[Model]:
    if not first_working(models):
        return models
    model, stage = _last(models)
    batches = caught(
        tolerant, model, list, converted(model, rows, np.arange(len(rows)), stage.batch)
    )

    def begin(model: Model) -> Model:
        return _progressed(model.changed(lambda own: own.begin(unless_caught(batches))))

    return [attempt(begin, tolerant, model) for model in models]


def _loss_terms(models: list[Model], rows: Rows, split: int, cache: Any) -> Any:
    (model, stage), total = _last(models), None
    stages: list[Any] = [each.stages[-1] for each in models]
    for batch in converted(model, rows, rows.positions(split, TRAINING), stage.batch):
        total = added(total, [each.loss.on(batch) for each in stages])
    return total


def _stepped(model: Model, terms: Terms) -> Model:
    return _progressed(model.changed(lambda stage: stage.update(terms)))


def _progressed(model: Model) -> Model:
    stage: Any = model.stages[-1]
    return replace(model, fitted=stage.is_fitted)
