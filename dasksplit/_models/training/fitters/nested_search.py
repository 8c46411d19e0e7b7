"""Runs a search on the train rows of each split, which is nested cross-validation."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from dasksplit._engine.futures import fetch, persist_each
from dasksplit._frames.collections import with_columns
from dasksplit._frames.source import FrameSource
from dasksplit._frames.views import Side, lazy_view
from dasksplit._models.adapters.nested_search import NestedSearch
from dasksplit._models.data.readers import SplitReader
from dasksplit._models.data.rows import TRAINING
from dasksplit._models.model import Model, attempt
from dasksplit._models.training.fitters.base import Fitter, Slot


class NestedSearchFitter(Fitter):
    """Runs the searches in turn on the client, since each submits its own tasks."""

    fits = NestedSearch

    def fit(self, slots: list[Slot], title: str) -> None:
        job = self.job
        for step, split in slots:
            (model,) = fetch([job.models[step, split]])
            reader = job.folds.reader_of(split, TRAINING)
            model = attempt(_searched, job.tolerant, model, reader, split)
            (job.models[step, split],) = persist_each("keep", replace, [(model,)])


def _searched(model: Model, reader: SplitReader, split: int) -> Model:
    start, columns, source = time.perf_counter(), reader.columns, reader.source
    train: Any = with_columns(source.frame, source.attached)
    if reader.role is None:
        whole = FrameSource(train) if source.attached else source
        train = lazy_view(whole, reader.rule, Side(split, TRAINING), "error")
    model = model.changed(
        lambda stage: stage.estimator.fit(
            train,
            columns.labels or None,
            features=columns.features,
            groups=columns.fit_groups or None,
            sample_weight=columns.weight,
            missing=columns.missing,
        )
    )
    return replace(model, seconds=model.seconds + time.perf_counter() - start)
