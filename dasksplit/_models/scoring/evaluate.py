"""Summarises the predictions of many models in one pass over the data."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import warn
from dasksplit._base.settings import setting
from dasksplit._columns.key import learned
from dasksplit._engine.futures import Persisted, persist_each
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import add_merges, run, unique_name
from dasksplit._engine.tasks import List, TaskRef, add_task
from dasksplit._models.data.counts import Folds
from dasksplit._models.data.readers import SplitReader
from dasksplit._models.data.rows import Rows
from dasksplit._models.data.threads import one_thread_each
from dasksplit._models.model import Model, described
from dasksplit._models.scoring.gathered import refuse_large_gather
from dasksplit._models.scoring.scorer import Scorer
from dasksplit._models.scoring.summaries import Predictions, Residuals, Summary

_ROWS_AT_ONCE = 100_000
_MOST_REFINEMENTS = 4


@dataclass(frozen=True)
class ScoreRequest:
    """The rows on which to score one model, and the scorers to use."""

    split: int
    use: int
    scorers: Mapping[str, Scorer]
    steps_before: int  # Equal for models that differ only in their last stage.
    features: list[Hashable] | None = None  # None means all features that the reader loads.
    gathered_bytes: int = 0  # About how much its scorers gather, if that is known.

    @classmethod
    def of(
        cls, folds: Folds, split: int, use: int, scorers: Mapping[str, Scorer], steps_before: int
    ) -> ScoreRequest:
        """Make a request for counted rows. Refuse it if a scorer would gather too many."""
        outputs, total = len(folds.columns.outputs) or 1, 0
        for scorer in (each for each in scorers.values() if each.statistic.gathers):
            has_one = folds.classes is None or scorer.statistic.methods == ("predict",)
            width = outputs + (outputs if has_one else len(np.asarray(folds.classes)))
            size = 8 * width * int(folds.sizes[split, use])
            refuse_large_gather(size, setting("max-gathered-size"), scorer.name)
            total += size
        return cls(split, use, scorers, steps_before, gathered_bytes=total)


@dataclass(frozen=True)
class ScoreOptions:
    """The options that apply to all requests in a pass."""

    # Whether an error marks only that model as failed, instead of being raised.
    tolerant: bool = False
    weighted: bool = False
    n_buckets: int = 1
    seed: int = 0


@dataclass
class Outcome:
    """The result of one request.

    `summaries` is keyed by the name of the statistic. It is empty until the model has seen a row.
    """

    summaries: dict[str, Summary] = field(default_factory=dict)
    bucket_rows: Any = 0  # The number of rows in each bucket, or their weight if they have one.
    # Row counts with shape (buckets, classes), if there are several buckets.
    bucket_classes: Any = 0
    weight: float = 0.0
    fit_seconds: float = 0.0
    seconds: float = 0.0
    failure: str | None = None
    squared_weight: float = 0.0

    def score(self, scorer: Scorer, error_score: float = math.nan) -> float:
        """Return a score, `error_score` if the model failed, or NaN if the rows have no weight."""
        if self.failure:
            return error_score
        if not self.weight:
            warn("The sample_weight of every row of a test set is 0, so its score is NaN.")
            return math.nan
        return scorer.score(self.summaries[scorer.statistic.name])


def evaluate(
    readers: Sequence[SplitReader],
    requests: Sequence[ScoreRequest],
    models: Sequence[Persisted],
    options: ScoreOptions,
) -> list[Outcome]:
    """Score each model as the request at the same position says, and return the outcomes.

    It takes one pass, and another for each key that names queries.
    """
    keys = dict.fromkeys(s.statistic.within for each in requests for s in each.scorers.values())
    outcomes: list[Outcome] = []
    for key in sorted(keys, key=len):
        own = [
            replace(
                each, scorers={n: s for n, s in each.scorers.items() if s.statistic.within == key}
            )
            for each in requests
        ]
        found = _evaluate_finely([_by_query(each, key) for each in readers], own, models, options)
        for earlier, outcome in zip(outcomes, found, strict=False):
            earlier.summaries |= outcome.summaries
            earlier.failure = earlier.failure or outcome.failure
        outcomes = outcomes or found
    return outcomes


def from_fit(model: Model) -> Outcome | None:
    """Return the outcome for the scorers in `OF_SQUARED_ERRORS`, if the fit has found it."""
    if model.failure or model.test_errors is None:
        return None
    weight, away, squares, errors, squared_errors = model.test_errors
    summary = Residuals(np.array([[weight, away, squares, squared_errors, np.nan, errors]]))
    return Outcome({"residuals": summary}, weight=weight, fit_seconds=model.seconds)


def _by_query(reader: SplitReader, key: tuple[Hashable, ...]) -> SplitReader:
    if not key or list(key) == reader.columns.queries:
        return reader
    reader.source.require(key)
    return reader.by_query(learned(key, reader.source))


def _evaluate_finely(
    readers: Sequence[SplitReader],
    requests: Sequence[ScoreRequest],
    models: Sequence[Persisted],
    options: ScoreOptions,
) -> list[Outcome]:
    """Make one pass, and further ones for the summaries that turn out too coarse."""
    outcomes, requests = _evaluate_once(readers, requests, models, options), list(requests)
    for _ in range(_MOST_REFINEMENTS):
        finer = {at: _refined(requests[at], outcome) for at, outcome in enumerate(outcomes)}
        if not (again := {at: request for at, request in finer.items() if request.scorers}):
            break
        found = _evaluate_once(readers, list(again.values()), [models[at] for at in again], options)
        for (at, request), outcome in zip(again.items(), found, strict=True):
            requests[at] = request
            outcomes[at].summaries |= outcome.summaries
    return outcomes


def _refined(request: ScoreRequest, outcome: Outcome) -> ScoreRequest:
    """Return a request for just the scorers whose summaries were too coarse, with finer ones."""
    scorers = {}
    for key, scorer in request.scorers.items() if outcome.summaries and not outcome.failure else ():
        if finer := outcome.summaries[scorer.statistic.name].refined(scorer.statistic.of):
            scorers[key] = replace(scorer, statistic=replace(scorer.statistic, of=finer))
    return replace(request, scorers=scorers)


def _evaluate_once(
    readers: Sequence[SplitReader],
    requests: Sequence[ScoreRequest],
    models: Sequence[Persisted],
    options: ScoreOptions,
) -> list[Outcome]:
    outcomes = [Outcome() for _ in requests]
    for reader, taken in _passes(readers, requests):
        with named_pass("scoring"), one_thread_each(reader.source.npartitions):
            # Bundle all models into one value, so that the size of the graph depends on the number
            # of partitions and not on the number of models.
            pairs = List(*(List(requests[at], models[at]) for at in taken)), options
            (bundle,) = persist_each("bundle", _Bundle, [pairs])
            graph, keys = reader.tasks()
            name = unique_name("score")
            parts = [
                add_task(graph, name, _Bundle.evaluate, bundle, TaskRef(key), at).key
                for at, key in enumerate(keys)
            ]
            merged = add_merges(graph, parts, _merge_all)
            settled = add_task(graph, unique_name("settle"), _settled, merged, options)
            for at, found in zip(taken, run(graph, [settled.key])[0], strict=True):
                # With a list of pairs as `cv`, a split has two readers, and one has its rows.
                outcomes[at] = _merge([outcomes[at], found])
    return outcomes


def _passes(
    readers: Sequence[SplitReader], requests: Sequence[ScoreRequest]
) -> Iterator[tuple[SplitReader, list[int]]]:
    """Yield each reader with the numbers of its requests, in portions if they gather much."""
    for reader in readers:
        taken: list[int] = []
        size, limit = 0, setting("max-gathered-size")
        for at, request in enumerate(requests):
            if request.split in reader.splits:
                if taken and size + request.gathered_bytes > limit:
                    yield reader, taken
                    taken, size = [], 0
                taken.append(at)
                size += request.gathered_bytes
        if taken:
            yield reader, taken


def _settled(outcomes: list[Outcome], options: ScoreOptions) -> list[Outcome]:
    settled = []
    for each in outcomes:
        try:
            found = {} if each.failure or not each.weight else each.summaries
            summaries = {name: summary.settled(options.seed) for name, summary in found.items()}
            settled.append(replace(each, summaries=summaries))
        except Exception as error:
            if not options.tolerant:
                raise
            settled.append(replace(each, summaries={}, failure=described(error)))
    return settled


@dataclass(frozen=True)
class _Bundle:
    """The requests of one pass with their models, as a single value that all tasks share."""

    entries: list[tuple[ScoreRequest, Model]]
    options: ScoreOptions

    def evaluate(self, rows: Rows, partition: int) -> list[Outcome]:
        """Return each model's outcome on one partition."""
        found = [[Outcome(fit_seconds=m.seconds, failure=m.failure)] for _, m in self.entries]
        alike = defaultdict(list)
        for at, (request, model) in enumerate(self.entries):
            if not model.failure:
                alike[request.split, request.use, request.steps_before].append(at)
        buckets = self._buckets(rows, partition)
        for (split, use, _), members in alike.items():
            for chosen, batch in rows.batches(rows.positions(split, use), _ROWS_AT_ONCE):
                prepared = list[Any]()
                own = None if buckets is None else buckets[chosen]
                for at in members:
                    outcome = self._attempt(*self.entries[at], batch, own, prepared)
                    found[at] = [_merge([*found[at], outcome])]
        return [each[0] for each in found]

    def _buckets(self, rows: Rows, partition: int) -> Array | None:
        """Return each row's bucket: from its group's hash, or at random if there are no groups."""
        count = self.options.n_buckets
        if count == 1:
            return None
        if rows.groups is not None:
            return (rows.groups % np.uint64(count)).astype(np.intp)
        return np.random.default_rng([self.options.seed, partition]).integers(count, size=len(rows))

    def _attempt(
        self,
        request: ScoreRequest,
        model: Model,
        batch: Rows,
        buckets: Array | None,
        prepared: list[Any],
    ) -> Outcome:
        """Summarise one model's predictions on one batch.

        `prepared` caches the plain and the transformed features for models of the same steps.
        """
        start, predictions, summaries = time.perf_counter(), dict[str, Predictions](), {}
        weights, count = batch.weights if self.options.weighted else None, self.options.n_buckets
        try:
            if not prepared:
                X = batch.X if request.features is None else batch.X[request.features]
                prepared += [X, model.before_last.transform(X)]
            for name, statistic in {
                s.statistic.name: s.statistic for s in request.scorers.values()
            }.items():
                method = model.stages[-1].method(statistic.methods)
                if method not in predictions:
                    predicted = model.predict(method, *prepared)
                    predictions[method] = Predictions(
                        batch.y,
                        predicted,
                        model.classes,
                        weights,
                        buckets,
                        count,
                        method,
                        batch.queries,
                    )
                summaries[name] = statistic.of(predictions[method])
        except Exception as error:
            if not self.options.tolerant:
                raise
            return Outcome(failure=described(error))
        sizes = len(batch) if buckets is None else np.bincount(buckets, weights, count)
        by_class: Any = 0
        if buckets is not None and model.classes is not None:
            by_class = next(iter(predictions.values())).rows_by_class()
        weight = float(len(batch) if weights is None else weights.sum())
        squared = weight if weights is None else float(weights @ weights)
        seconds = time.perf_counter() - start
        return Outcome(summaries, sizes, by_class, weight, seconds=seconds, squared_weight=squared)


def _merge(parts: Sequence[Outcome]) -> Outcome:
    found = [part.summaries for part in parts if part.summaries]
    summaries = found[0] if found else {}
    if len(found) > 1:
        summaries = {
            name: first.merge([each[name] for each in found]) for name, first in summaries.items()
        }
    return Outcome(
        summaries,
        sum(part.bucket_rows for part in parts),
        sum(part.bucket_classes for part in parts),
        sum(part.weight for part in parts),
        max(part.fit_seconds for part in parts),
        sum(part.seconds for part in parts),
        next((part.failure for part in parts if part.failure), None),
        sum(part.squared_weight for part in parts),
    )


def _merge_all(parts: Sequence[list[Outcome]]) -> list[Outcome]:
    return [_merge(outcomes) for outcomes in zip(*parts, strict=True)]
