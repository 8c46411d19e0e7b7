"""Fit the candidates in every split, stage by stage, on train rows alone."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from dask.tokenize import tokenize

from dasksplit._base.errors import warn
from dasksplit._base.settings import setting
from dasksplit._engine.progress import Pass, named_pass
from dasksplit._engine.running import run_each, unique_name
from dasksplit._models.adapters.stage import BatchStage, Feeding, Lesson, Stage
from dasksplit._models.dask_estimators import fit_on_dask
from dasksplit._models.feeds import Feed
from dasksplit._models.folds import Folds
from dasksplit._models.holding import Held, add_task, fetch, hold, hold_each
from dasksplit._models.mixing import Window, in_order, mixed, thread_count
from dasksplit._models.model import Model, attempt
from dasksplit._models.options import FitOptions
from dasksplit._models.rows import TESTING, TRAINING
from dasksplit._models.sampling import Sampler, fit_on_sample
from dasksplit._models.streaming import Batching, Enrolment, stream

_ROWS_IN_CACHE = 100_000
# Little data still comes in several batches, since some estimators take one step for each.
_FEWEST_BATCHES, _FEWEST_BATCH_ROWS = 20, 1000
_SORTED = 0.1  # The share of the label's variance between partitions that biases a fit.


@dataclass(frozen=True, eq=False)
class Step:
    """A stage after given stages. Candidates that begin alike share their first steps."""

    stage: Stage
    before: Step | None
    last: bool


Slot: TypeAlias = tuple[Step, int]  # A step in one split.


class Trainer:
    """Fits candidates, each a list of stages, and keeps their models on the workers."""

    def __init__(
        self,
        folds: Folds,
        candidates: Sequence[Sequence[Stage]],
        options: FitOptions,
        *,
        tolerant: bool = False,
        validate: bool = False,
    ) -> None:
        """With `tolerant` a model may fail alone; with `validate` boosters see the test rows."""
        self.folds, self._options = folds, options
        self._tolerant, self._validate = tolerant, validate
        self._paths = _shared_steps(candidates)
        self._models: dict[Slot, Held] = {}
        self._epochs = 0

    def models(self, candidate: int) -> list[Held]:
        """Return a candidate's model in each split."""
        return [self._models[slot] for slot in self._slots([self._paths[candidate][-1]])]

    def steps_before(self, candidate: int) -> int:
        """Return a number that is equal for candidates that differ only in their last stage."""
        return id(self._paths[candidate][-1].before)

    def train(self, epochs: int, candidates: Sequence[int] | None = None) -> None:
        """Bring all candidates, or some of those trained so far, to this number of epochs."""
        paths = self._paths if candidates is None else [self._paths[at] for at in candidates]
        final = list(dict.fromkeys(path[-1] for path in paths))
        if not self._epochs:
            self._warn_if_sorted(final)
            for depth in range(max(map(len, paths)) - 1):
                steps = list(dict.fromkeys(path[depth] for path in paths if depth < len(path) - 1))
                self._start(steps)
                self._fit(steps, f"step {depth + 1}")
            self._start(final)
            self._models = {slot: self._models[slot] for slot in self._slots(final)}
        count = f", {len(paths)} candidates" if len(paths) > 1 else ""
        for epoch in range(self._epochs, epochs):
            title = f"epoch {epoch + 1}/{self._options.epochs}{count}"
            if not epoch:
                self._fit(final, title)
            else:
                self._stream(self._slots([s for s in final if self.repeats(s.stage)]), epoch, title)
        self._epochs = epochs

    def repeats(self, stage: Stage) -> bool:
        """Tell whether a last stage learns from further epochs."""
        # One that adds up its rows would only count them twice.
        return stage.takes_epochs and (stage.feeding is Feeding.MIXED or not self._options.shuffle)

    def _slots(self, steps: Sequence[Step]) -> list[Slot]:
        return [(step, split) for step in steps for split in range(self.folds.n_splits)]

    def _feeding(self, stage: Stage) -> Feeding:
        if isinstance(stage, BatchStage):
            return stage.feeding_with(self._options.shuffle)
        return stage.feeding

    def _warn_if_sorted(self, steps: list[Step]) -> None:
        biased = [s.stage for s in steps if s.stage.feeding is Feeding.MIXED]
        biased = [stage for stage in biased if self._feeding(stage) is not Feeding.MIXED]
        counts = [self.folds.counts[feed] for feed in self.folds.using(TRAINING)]
        if biased and any(each.sortedness > _SORTED for each in counts):
            fix = "shuffle_blocks=True" if self._options.shuffle else "shuffle=True"
            warn(
                f"The partitions differ in their labels, as sorted data does, and {biased[0].name} "
                f"favours the rows that it sees last. Pass {fix} to mix them."
            )

    def _start(self, steps: list[Step]) -> None:
        """Add each step's unfitted stage to the model of the steps before it."""
        slots, calls = self._slots(steps), []
        for step, split in slots:
            shuffled = self._feeding(step.stage) is Feeding.MIXED
            lesson = Lesson(self.folds.classes, self.folds.class_rows(split), shuffled, step.last)
            before = self._models[step.before, split] if step.before else Model()
            calls.append((_extended, self._tolerant, before, step.stage, lesson))
        self._models.update(zip(slots, hold_each("start", attempt, calls), strict=True))

    def _fit(self, steps: list[Step], title: str) -> None:
        def fed(*feedings: Feeding) -> list[Slot]:
            return self._slots([step for step in steps if step.stage.feeding in feedings])

        self._fit_on_samples(fed(Feeding.SAMPLE), title)
        self._fit_on_dask(fed(Feeding.DASK), title)
        slots, passes = fed(Feeding.ANY_ROWS, Feeding.ANY_ORDER, Feeding.MIXED), 0
        while slots:
            self._stream(slots, passes, f"{title}, pass {passes + 1}" if passes else title)
            done = run_each("check", getattr, [(self._models[slot], "fitted") for slot in slots])
            slots = [slot for slot, fitted in zip(slots, done, strict=True) if not fitted]
            passes += 1

    def _fit_on_samples(self, slots: list[Slot], title: str) -> None:
        if not slots:
            return
        assert self._options.max_train_rows is not None
        sampler = Sampler(self.folds, self._options.max_train_rows, self._options.seed)
        name, fits = unique_name("fit"), []
        for step, split in slots:
            inherits = step.before is not None and step.before.stage.feeding is Feeding.SAMPLE
            rows = None if inherits else sampler.sample(split, TRAINING)
            held_out = sampler.sample(split, TESTING) if self._validate and step.last else None
            call = (
                fit_on_sample,
                self._tolerant,
                self._models[step, split],
                rows,
                held_out,
                step.last,
            )
            fits.append(add_task(sampler.graph, name, attempt, *call))
        with named_pass(title):
            self._models.update(zip(slots, hold(sampler.graph, fits), strict=True))

    def _fit_on_dask(self, slots: list[Slot], title: str) -> None:
        if not slots:
            return
        with named_pass(title, len(slots)) as shown:
            for step, split in slots:
                (model,) = fetch([self._models[step, split]])
                arguments = self.folds, split, step.last, self._validate and step.last
                model = attempt(fit_on_dask, self._tolerant, model, *arguments)
                (self._models[step, split],) = hold_each("keep", replace, [(model,)])
                shown.advance()

    def _stream(self, slots: list[Slot], epoch: int, title: str) -> None:
        """Give each slot one pass. Those that want their rows in the same way share it."""
        passes: dict[tuple[Feed, Feeding, tuple[int, ...]], list[Slot]] = defaultdict(list)
        for feed in self.folds.using(TRAINING):
            by_step: dict[Step, tuple[Feeding, tuple[int, ...]]] = {}
            for step, split in slots:
                if split in feed.splits:
                    if step not in by_step:
                        by_step[step] = self._delivery(step.stage, feed, epoch)
                    passes[(feed, *by_step[step])].append((step, split))
        sizes = [self.folds.counts[feed].rows[list(order)].sum() for feed, _, order in passes]
        if passes:
            with named_pass(title, int(sum(sizes))) as shown:
                for (feed, feeding, order), sharing in passes.items():
                    self._share(self._windows(feed, feeding, order, epoch), feeding, sharing, shown)

    def _delivery(self, stage: Stage, feed: Feed, epoch: int) -> tuple[Feeding, tuple[int, ...]]:
        """Return how a stage gets a feed's rows, and from which partitions."""
        assert isinstance(stage, BatchStage)
        feeding, trains = self._feeding(stage), self.folds.counts[feed].uses[:, :, TRAINING] > 0
        if feeding is Feeding.ANY_ROWS:
            return feeding, tuple(np.unique(trains.argmax(axis=0)).tolist())
        order = range(len(trains))
        if feeding is not Feeding.MIXED:
            return feeding, tuple(stage.partition_order(len(order), epoch))
        return feeding, tuple(np.flatnonzero(trains.any(axis=1)).tolist())

    def _windows(
        self, feed: Feed, feeding: Feeding, order: tuple[int, ...], epoch: int
    ) -> Iterator[Window]:
        lengths = self.folds.counts[feed].rows
        if feeding is not Feeding.MIXED:
            return in_order(feed, lengths, order)
        n_classes = 0 if self.folds.classes is None else len(self.folds.classes)
        wanted = np.where(np.isin(np.arange(len(lengths)), order), lengths, 0)
        return mixed(feed, wanted, n_classes, [self._options.seed, epoch])

    def _share(
        self, windows: Iterator[Window], feeding: Feeding, slots: list[Slot], shown: Pass
    ) -> None:
        """Run one pass, in which the slots that follow the same steps also share their batches."""
        alike: dict[tuple[Step | None, int, bool], list[Slot]] = defaultdict(list)
        for step, split in slots:
            alike[step.before, split, step.stage.feeding is Feeding.MIXED].append((step, split))
        # Large crews save work, and many keep all threads busy.
        wanted = math.ceil(2 * thread_count() / len(alike))
        crews = [
            each[at::wanted] for each in alike.values() for at in range(min(wanted, len(each)))
        ]
        enrolled = [
            Enrolment(
                [self._models[slot] for slot in crew],
                self._batching(*crew[0], feeding),
                crew[0][0].last,
            )
            for crew in crews
        ]
        for crew, models in zip(
            crews, stream(windows, enrolled, self._tolerant, shown), strict=True
        ):
            self._models.update(zip(crew, models, strict=True))

    def _batching(self, step: Step, split: int, feeding: Feeding) -> Batching:
        if feeding is Feeding.MIXED:
            total = int(self.folds.sizes[split, TRAINING])
            most = setting("batch-rows")
            return Batching(
                split, min(most, max(total // _FEWEST_BATCHES, _FEWEST_BATCH_ROWS)), total
            )
        whole_partitions = step.stage.feeding is Feeding.MIXED or not self._options.shuffle
        return Batching(split, None if whole_partitions else _ROWS_IN_CACHE)


def _shared_steps(candidates: Sequence[Sequence[Stage]]) -> list[list[Step]]:
    known: dict[tuple[Step | None, str, bool], Step] = {}
    paths = []
    for stages in candidates:
        path: list[Step] = []
        for at, stage in enumerate(stages):
            before, last = path[-1] if path else None, at == len(stages) - 1
            token = tokenize(type(stage.estimator), stage)
            path.append(known.setdefault((before, token, last), Step(stage, before, last)))
        paths.append(path)
    return paths


def _extended(before: Model, stage: Stage, lesson: Lesson) -> Model:
    return Model(
        (*before.stages, stage.started(lesson)),
        lesson.classes if lesson.last and stage.is_classifier else None,
        before.seconds,
        fitted=False,
        sample=before.sample if stage.feeding is Feeding.SAMPLE else None,
    )
