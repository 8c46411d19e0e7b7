"""Fits xgboost on all train rows of a split, which one worker keeps on its disk."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from dask.tokenize import tokenize
from scipy import sparse

from dasksplit._base.errors import SplitError
from dasksplit._engine.buckets import Buckets, Outbox, Words, even_buckets, loaded_values
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import active_client, unique_name
from dasksplit._engine.scratch import scratch_folder
from dasksplit._engine.tasks import Graph, List, TaskRef, add_task
from dasksplit._models.adapters.external_memory import ExternalMemory, Page
from dasksplit._models.data.readers import SharedReads
from dasksplit._models.data.rows import TESTING, TRAINING, Rows
from dasksplit._models.model import Model, attempt
from dasksplit._models.training.fitters.base import (
    Fitter,
    Slot,
    caught,
    first_working,
    sharing_input,
    unless_caught,
)

_MOST_PAGE_ROWS = 100_000
_LEAST_PAGE_BYTES = 2**24  # Each page costs xgboost time in every round.


class ExternalMemoryFitter(Fitter):
    """Gives each worker one split at a time. Its candidates share the binned rows."""

    fits = ExternalMemory

    def fit(self, slots: list[Slot], title: str) -> None:
        job, client, groups = self.job, active_client(), sharing_input(slots)
        at_once = max(len(client.nthreads()), 1) if client else 1  # xgboost has its own threads.
        with named_pass(title, len(groups)) as shown:
            for start in range(0, len(groups), at_once):
                some, reads, name = (
                    groups[start : start + at_once],
                    SharedReads(),
                    unique_name("fit"),
                )
                fits = []
                for group in some:
                    uses = [TRAINING, TESTING] if job.validate else [TRAINING]
                    sides = List(*(self._pages(reads, group, use) for use in uses))
                    call = job.models_of(group), sides, job.tolerant
                    fits.append(add_task(reads.graph, name, _fit_all, *call))
                job.keep(reads.graph, some, fits)
                shown.advance(len(some))

    def _pages(self, reads: SharedReads, group: list[Slot], use: int) -> List:
        job, split, name = self.job, group[0][1], unique_name("page")
        graph: Graph = reads.graph
        keys = reads.keys(job.folds.reader_of(split, use))
        filled = np.flatnonzero(job.folds.lengths(split, use))
        model = add_task(graph, f"model-{name}", first_working, job.models_of(group))
        shared = split, use, even_buckets(1, len(filled)), job.tolerant
        return List(
            *(add_task(graph, name, _stored, model, TaskRef(keys[at]), *shared) for at in filled)
        )


@dataclass(frozen=True)
class _Pages:
    """The pages of one partition, in memory or on disk."""

    pieces: list[Words]

    def __sizeof__(self) -> int:
        # All of them go to one worker, and Dask limits each transfer by this size.
        return sum(piece.nbytes for piece in self.pieces)


def _stored(
    model: Model | None, rows: Rows, split: int, use: int, buckets: Buckets, tolerant: bool
) -> Any:
    def store(model: Model) -> _Pages:
        outbox, stage = Outbox(buckets), model.stages[-1]
        assert isinstance(stage, ExternalMemory)
        for _, batch in rows.batches(rows.positions(split, use), _MOST_PAGE_ROWS):
            X, weights = (
                model.before_last.transform(batch.X),
                batch.weights if use == TRAINING else None,
            )
            try:
                outbox.send_values({0: stage.page(X, batch.y, weights, batch.queries)})
            except OSError as error:
                raise SplitError(
                    f"{stage.name} needs disk space in {scratch_folder()} ({error.strerror}). Set "
                    "Dask's temporary-directory, or pass max_train_rows=N."
                ) from None
        return _Pages(outbox.pieces[0])

    return model and caught(tolerant, model, store, model)


def _read(pieces: list[Words]) -> Iterator[Page]:
    """Yield the pages, with small ones joined."""
    waiting: list[Words] = []
    size = 0
    for at, piece in enumerate(pieces, 1):
        waiting, size = [*waiting, piece], size + piece.nbytes
        if size >= _LEAST_PAGE_BYTES or at == len(pieces):
            yield Page(*map(_joined, zip(*loaded_values(waiting), strict=True)))
            waiting, size = [], 0


def _joined(parts: tuple[Any, ...]) -> Any:
    if len(parts) == 1 or parts[0] is None:
        return parts[0]
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def _fit_all(models: list[Model], sides: list[list[Any]], tolerant: bool) -> list[Model]:
    """Fit the models in turn, and bin the rows once for all that bin them alike."""
    models, alike = list(models), dict[str, list[int]]()
    for at, model in enumerate(models):
        if not model.failure and isinstance(stage := model.stages[-1], ExternalMemory):
            alike.setdefault(tokenize(stage.matrix_parameters), []).append(at)
    for members in alike.values():
        with ExitStack() as folders:
            start, first = time.perf_counter(), models[members[0]]
            matrices = caught(tolerant, first, _matrices, first.stages[-1], sides, folders)
            seconds = (time.perf_counter() - start) / len(members)
            for at in members:
                models[at] = attempt(_fitted, tolerant, models[at], matrices, seconds)
            del matrices  # They remove their files, which must still be there.
    return models


def _matrices(stage: Any, sides: list[list[Any]], folders: ExitStack) -> list[Any]:
    stored = [[piece for each in side for piece in unless_caught(each).pieces] for side in sides]
    folder = None
    if any(piece.is_spilled for piece in stored[0]):
        folder = folders.enter_context(TemporaryDirectory("", "dasksplit-trees-", scratch_folder()))
    matrices: list[Any] = []
    for at, pieces in enumerate(stored):
        cache = folder and f"{folder}/{at}"
        matrices.append(stage.matrix(partial(_read, pieces), cache, next(iter(matrices), None)))
    return matrices


def _fitted(model: Model, matrices: Any, seconds: float) -> Model:
    start = time.perf_counter()
    model = model.changed(lambda stage: stage.fit(unless_caught(matrices)))
    return replace(model, seconds=model.seconds + seconds + time.perf_counter() - start)
