"""Fits xgboost on all train rows of a split, which one worker keeps on its disk."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.tokenize import tokenize
from scipy import sparse

from dasksplit._base.arrays import rows_by_code
from dasksplit._base.errors import SplitError
from dasksplit._engine.buckets import Buckets, Outbox, Words, even_buckets, loaded_values
from dasksplit._engine.futures import Persisted, persist, persist_each
from dasksplit._engine.placing import run_on_one_worker_each, worker_count
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import unique_name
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
_TRANSFER_BYTES = 2**26
_LEAST_PAGE_BYTES = 2**24  # Each page costs xgboost time in every round.


class ExternalMemoryFitter(Fitter):
    """Gives each worker one split at a time. Its candidates share the binned rows."""

    fits = ExternalMemory

    def fit(self, slots: list[Slot], title: str) -> None:
        job, groups = self.job, sharing_input(slots)
        at_once = worker_count()  # Within a worker, xgboost has its own threads.
        with named_pass(title, len(groups)) as shown:
            for start in range(0, len(groups), at_once):
                some = groups[start : start + at_once]
                uses = [TRAINING, TESTING] if job.validate else [TRAINING]
                reads = SharedReads()
                runs = [[self._pages(reads, group, use) for use in uses] for group in some]
                pages = [page for own in runs for side in own for run in side for page in run]
                stored = dict(zip(pages, persist(reads.graph, pages), strict=True))
                builders = [
                    partial(self._fit_graph, group, own, stored)
                    for group, own in zip(some, runs, strict=True)
                ]
                for group, models in zip(some, run_on_one_worker_each(builders), strict=True):
                    kept = persist_each("keep", replace, [(model,) for model in models])
                    job.models.update(zip(group, kept, strict=True))
                shown.advance(len(some))

    def _pages(self, reads: SharedReads, group: list[Slot], use: int) -> list[list[TaskRef]]:
        """Add a task that stores each partition's rows. Return them in runs of a bounded size."""
        job, split, name = self.job, group[0][1], unique_name("page")
        reader, lengths = job.folds.reader_of(split, use), job.folds.lengths(split, use)
        keys, filled = reads.keys(reader), np.flatnonzero(lengths)
        model = add_task(reads.graph, f"model-{name}", first_working, job.models_of(group))
        # Pages in memory get half of the usual allowance, since the binned rows join them there.
        shared = split, use, even_buckets(1, 2 * len(filled)), job.tolerant
        tasks = [
            add_task(reads.graph, name, _stored, model, TaskRef(keys[at]), *shared) for at in filled
        ]
        runs = rows_by_code(lengths[filled].cumsum() * reader.row_bytes // _TRANSFER_BYTES)
        return [[tasks[at] for at in members] for _, members in runs]

    def _fit_graph(
        self, group: list[Slot], sides: list[list[list[TaskRef]]], stored: dict[TaskRef, Persisted]
    ) -> tuple[Graph, TaskRef]:
        """Return tasks that collect the pages and fit on them.

        Pages pass through memory when Dask moves or spills them. So they come one run at a time,
        and no result has more than a run.
        """
        graph: Graph = {}
        name, previous, collected = unique_name("collect"), None, []
        for runs in sides:
            arrived = []
            for run in runs:
                pages = List(*(stored[page] for page in run))
                arrived.append(previous := add_task(graph, name, _after, previous, pages))
            collected.append(List(*arrived))
        call = self.job.models_of(group), List(*collected), self.job.tolerant
        return graph, add_task(graph, unique_name("fit"), _fit_all, *call)


def _after(_previous: Any, pages: list[Any]) -> list[Any]:
    return pages


def _stored(
    model: Model | None, rows: Rows, split: int, use: int, buckets: Buckets, tolerant: bool
) -> Any:
    def store(model: Model) -> tuple[Words, ...]:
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
        return tuple(outbox.pieces[0])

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
        pa.default_memory_pool().release_unused()  # What the reads have left behind.
        with ExitStack() as folders:
            start, first = time.perf_counter(), models[members[0]]
            matrices = caught(tolerant, first, _matrices, first.stages[-1], sides, folders)
            seconds = (time.perf_counter() - start) / len(members)
            for at in members:
                models[at] = attempt(_fitted, tolerant, models[at], matrices, seconds)
            del matrices  # They remove their files, which must still be there.
    return models


def _matrices(stage: Any, sides: list[list[Any]], folders: ExitStack) -> list[Any]:
    stored = [[piece for each in chain(*side) for piece in unless_caught(each)] for side in sides]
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
