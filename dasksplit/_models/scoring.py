"""Summarise the predictions of many models in one pass."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import warn
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import run_merged, unique_name
from dasksplit._engine.tasks import List, TaskRef
from dasksplit._models.feeds import Feed
from dasksplit._models.holding import Held, add_task, hold_each
from dasksplit._models.metrics import Scorer
from dasksplit._models.model import Model, described
from dasksplit._models.rows import Rows
from dasksplit._models.statistics import Answers, Summary

_ROWS_AT_ONCE = 100_000
_MOST_REFINEMENTS = 4


@dataclass(frozen=True)
class Exam:
    """Which rows a model is scored on, and how."""

    split: int
    use: int
    scorers: Mapping[str, Scorer]
    steps_before: int  # Equal for models that differ only in their last stage.
    features: list[Hashable] | None = None  # If not all that are read.


@dataclass(frozen=True)
class Marking:
    """What holds for all exams of a pass."""

    tolerant: bool = False  # Whether a model may fail alone.
    weighted: bool = False
    n_buckets: int = 1
    seed: int = 0


@dataclass
class Outcome:
    """One model's summaries, by their statistic's name. There are none while it has met no row."""

    summaries: dict[str, Summary] = field(default_factory=dict)
    bucket_rows: Any = 0
    bucket_classes: Any = 0  # Buckets by the model's classes, if there are several buckets.
    weight: float = 0.0
    fit_seconds: float = 0.0
    seconds: float = 0.0
    failure: str | None = None

    def score(self, scorer: Scorer) -> float:
        """Return a score, or NaN if the model failed or the rows weigh nothing."""
        if not self.failure and not self.weight:
            warn("The sample_weight of every row of a test set is 0, so its score is NaN.")
        if self.failure or not self.weight:
            return math.nan
        return scorer.score(self.summaries[scorer.statistic.name])


def examine(
    feeds: Sequence[Feed], exams: Sequence[Exam], models: Sequence[Held], marking: Marking
) -> list[Outcome]:
    """Return the outcome of each exam, which the model at the same position takes."""
    outcomes, exams = _examine_once(feeds, exams, models, marking), list(exams)
    for _ in range(_MOST_REFINEMENTS):
        finer = {at: _refined(exams[at], outcome) for at, outcome in enumerate(outcomes)}
        if not (again := {at: exam for at, exam in finer.items() if exam.scorers}):
            break
        found = _examine_once(feeds, list(again.values()), [models[at] for at in again], marking)
        for (at, exam), outcome in zip(again.items(), found, strict=True):
            exams[at] = exam
            outcomes[at].summaries |= outcome.summaries
    return outcomes


def _refined(exam: Exam, outcome: Outcome) -> Exam:
    """Return the exam with only those scorers that need a finer look, and set up for it."""
    scorers = {}
    for key, scorer in exam.scorers.items() if outcome.summaries and not outcome.failure else ():
        if finer := outcome.summaries[scorer.statistic.name].refined(scorer.statistic.of):
            scorers[key] = replace(scorer, statistic=replace(scorer.statistic, of=finer))
    return replace(exam, scorers=scorers)


def _examine_once(
    feeds: Sequence[Feed], exams: Sequence[Exam], models: Sequence[Held], marking: Marking
) -> list[Outcome]:
    outcomes = [Outcome() for _ in exams]
    with named_pass("scoring"):
        for feed in feeds:
            taken = [at for at, exam in enumerate(exams) if exam.split in feed.splits]
            if not taken:
                continue
            # One value for all, so that the graph grows with the partitions and not the models.
            pairs = List(*(List(exams[at], models[at]) for at in taken)), marking
            (bundle,) = hold_each("bundle", _Bundle, [pairs])
            graph, keys = feed.tasks()
            name = unique_name("score")
            parts = [
                add_task(graph, name, _Bundle.examine, bundle, TaskRef(key), at).key
                for at, key in enumerate(keys)
            ]
            for at, found in zip(taken, run_merged(graph, parts, _merge_all), strict=True):
                outcomes[at] = _merge([outcomes[at], found])
    return outcomes


@dataclass(frozen=True)
class _Bundle:
    entries: list[tuple[Exam, Model]]
    marking: Marking

    def examine(self, rows: Rows, partition: int) -> list[Outcome]:
        found = [[Outcome(fit_seconds=m.seconds, failure=m.failure)] for _, m in self.entries]
        alike = defaultdict(list)
        for at, (exam, model) in enumerate(self.entries):
            if not model.failure:
                alike[exam.split, exam.use, exam.steps_before].append(at)
        buckets = self._buckets(rows, partition)
        for (split, use, _), members in alike.items():
            positions = rows.positions(split, use)
            for start in range(0, len(positions), _ROWS_AT_ONCE):
                chosen = positions[start : start + _ROWS_AT_ONCE]
                batch, prepared = rows.take(chosen), list[Any]()
                own = None if buckets is None else buckets[chosen]
                for at in members:
                    outcome = self._attempt(*self.entries[at], batch, own, prepared)
                    found[at] = [_merge([*found[at], outcome])]
        return [each[0] for each in found]

    def _buckets(self, rows: Rows, partition: int) -> Array | None:
        count = self.marking.n_buckets
        if count == 1:
            return None
        if rows.groups is not None:
            return (rows.groups % np.uint64(count)).astype(np.intp)
        return np.random.default_rng([self.marking.seed, partition]).integers(count, size=len(rows))

    def _attempt(
        self, exam: Exam, model: Model, batch: Rows, buckets: Array | None, prepared: list[Any]
    ) -> Outcome:
        start, answers, summaries = time.perf_counter(), dict[str, Answers](), {}
        weights, count = batch.weights if self.marking.weighted else None, self.marking.n_buckets
        try:
            X = batch.X if exam.features is None else batch.X[exam.features]
            if not prepared:
                prepared.append(model.before_last.transform(X))
            for name, statistic in {
                s.statistic.name: s.statistic for s in exam.scorers.values()
            }.items():
                method = model.stages[-1].method(statistic.methods)
                if method not in answers:
                    predicted = model.predict(method, X, prepared[0])
                    answers[method] = Answers(
                        batch.y,
                        predicted,
                        model.classes,
                        weights,
                        buckets,
                        count,
                        method == "predict_proba",
                    )
                summaries[name] = statistic.of(answers[method])
        except Exception as error:
            if not self.marking.tolerant:
                raise
            return Outcome(failure=described(error))
        sizes = len(batch) if buckets is None else np.bincount(buckets, minlength=count)
        by_class: Any = 0
        if buckets is not None and model.classes is not None:
            by_class = next(iter(answers.values())).rows_by_class()
        weight = float(len(batch) if weights is None else weights.sum())
        return Outcome(summaries, sizes, by_class, weight, seconds=time.perf_counter() - start)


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
    )


def _merge_all(parts: Sequence[list[Outcome]]) -> list[Outcome]:
    return [_merge(outcomes) for outcomes in zip(*parts, strict=True)]
