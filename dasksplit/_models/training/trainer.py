"""Fits the candidates in every split, one stage at a time, using only the train rows."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from dask.tokenize import tokenize

from dasksplit._base.errors import warn
from dasksplit._engine.futures import Persisted, fetch, persist, persist_each
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import run_each, unique_name
from dasksplit._engine.tasks import add_task
from dasksplit._models.adapters.convergence import fewest_epochs
from dasksplit._models.adapters.stage import BatchStage, FitContext, FitStrategy, Stage
from dasksplit._models.data.arguments import FitOptions
from dasksplit._models.data.counts import Folds
from dasksplit._models.data.readers import SplitReader
from dasksplit._models.data.rows import TESTING, TRAINING
from dasksplit._models.data.shuffling import (
    Window,
    fits_in_one_round,
    in_order,
    shuffled_rounds,
    thread_count,
)
from dasksplit._models.model import Model, attempt
from dasksplit._models.training.dask_estimators import fit_on_dask
from dasksplit._models.training.sampling import Sampler, fit_on_sample
from dasksplit._models.training.streaming import Batching, ModelGroupSpec, converge, stream

_BATCH_ROWS = 20_000
_LARGE_BATCH_BYTES = 2**24
# The batch size for stages that do not depend on the order of the rows.
_ROWS_IN_CACHE = 100_000
# Even small data is cut into several batches, because some estimators make only one update for each
# batch.
_FEWEST_BATCHES, _FEWEST_BATCH_ROWS = 20, 1000
# Warn about unshuffled data if more than this share of the label's variance lies between
# partitions.
_SORTED = 0.1


@dataclass(frozen=True, eq=False)
class Step:
    """A stage together with the steps before it.

    The steps form a tree, in which candidates that begin with the same stages share those steps.
    """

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
        """Set up the training of `candidates` on `folds`.

        With `tolerant`, an error marks only that model as failed. With `validate`, boosters get the
        test rows as their evaluation set.
        """
        self.folds, self._options = folds, options
        self._tolerant, self._validate = tolerant, validate
        self._paths = _shared_steps(candidates)
        self._models: dict[Slot, Persisted] = {}
        self._splits = range(folds.n_splits)  # The splits that are currently being fitted.
        self.epochs = 0  # The largest number of epochs that any model has had.

    def models(self, candidate: int) -> list[Persisted]:
        """Return a candidate's model in each split."""
        return [self._models[slot] for slot in self._slots([self._paths[candidate][-1]])]

    def steps_before(self, candidate: int) -> int:
        """Return a number that is equal for candidates that differ only in their last stage."""
        return id(self._paths[candidate][-1].before)

    @property
    def is_open_ended(self) -> bool:
        """Whether the user set no `epochs`, so that each estimator trains until it converges."""
        return self._options.epochs is None

    def fewest_epochs(self) -> int:
        """Return the largest number of epochs that any candidate is guaranteed without `epochs`."""
        rows, stages = int(self.folds.sizes[:, TRAINING].min()), [p[-1].stage for p in self._paths]
        return max(fewest_epochs(s.estimator, rows) if self.repeats(s) else 1 for s in stages)

    def wants_more(self, candidate: int) -> bool:
        """Return whether a candidate has not yet converged in at least one split."""
        return any(self._ask(self._slots([self._paths[candidate][-1]]), "wants_more"))

    def train(self, epochs: int | None, candidates: Sequence[int] | None = None) -> None:
        """Train the candidates until they have had `epochs` epochs in total.

        `candidates` selects some of those trained so far, and the default is all. A candidate that
        trains until convergence may stop sooner. If `epochs` is None, only its own limit applies.
        """
        paths = self._paths if candidates is None else [self._paths[at] for at in candidates]
        final = list(dict.fromkeys(path[-1] for path in paths))
        count = f", {len(paths)} candidates" if len(paths) > 1 else ""
        total = f"/{self._options.epochs}" if self._options.epochs else ""
        if not self.epochs:
            self._warn_if_sorted(final)
            self._fit_first(paths, f"epoch 1{total}{count}")
            self.epochs = 1
        slots = self._slots([step for step in final if self.repeats(step.stage)])
        while slots and self.epochs < (epochs or sys.maxsize):
            if self.is_open_ended:
                slots = list(compress(slots, self._ask(slots, "wants_more")))
            if slots and self.is_open_ended and self._is_small:
                self._stream(slots, self.epochs, f"epochs{count}", until=epochs or sys.maxsize)
                self.epochs = max(self._ask(slots, "epochs"))
                return
            if slots:
                self._stream(slots, self.epochs, f"epoch {self.epochs + 1}{total}{count}")
                self.epochs += 1

    def _fit_first(self, paths: list[list[Step]], title: str) -> None:
        """Fit every step except the last completely, and give the last step its first pass."""
        final = list(dict.fromkeys(path[-1] for path in paths))
        depths = range(max(map(len, paths)) - 1)
        levels = [list({p[depth]: 0 for p in paths if depth < len(p) - 1}) for depth in depths]
        sampled = [step for step in final if step.stage.strategy is FitStrategy.SAMPLE]

        def fit_levels(some: range) -> None:
            for depth in some:
                self._start(levels[depth])
                self._fit(levels[depth], f"step {depth + 1}")

        takes_sample = [
            any(s.stage.strategy is FitStrategy.SAMPLE for s in each) for each in levels
        ]
        shared = [*takes_sample, True].index(True)
        fit_levels(depths[:shared])
        # A sample stays in memory from its draw until the last fit that uses it. So if any step
        # needs a sample, fit only a few splits at a time.
        every = self._splits
        at_once = thread_count() if sampled or any(takes_sample) else len(every)
        for start in every[::at_once]:
            self._splits = every[start : start + at_once]
            fit_levels(depths[shared:])
            self._start(final)
            self._fit(sampled, title)
            for slot in self._slots([step for level in levels for step in level]):
                del self._models[slot]
        self._splits = every
        self._fit([step for step in final if step not in sampled], title)

    @property
    def _is_small(self) -> bool:
        """Whether each reader's rows fit in the memory of one task."""
        readers = self.folds.using(TRAINING)
        return all(fits_in_one_round(reader, self.folds.counts[reader].rows) for reader in readers)

    def _ask(self, slots: list[Slot], attribute: str) -> list[Any]:
        """Return an attribute of each slot's model, without bringing the models to the client."""
        return run_each("check", getattr, [(self._models[slot], attribute) for slot in slots])

    def repeats(self, stage: Stage) -> bool:
        """Return whether a final stage benefits from more than one epoch."""
        # An estimator that only accumulates statistics would count the same rows twice.
        return stage.takes_epochs and stage.strategy is FitStrategy.SHUFFLED

    def _slots(self, steps: Sequence[Step]) -> list[Slot]:
        return [(step, split) for step in steps for split in self._splits]

    def _strategy(self, stage: Stage) -> FitStrategy:
        """Return a stage's strategy after taking the `shuffle` option into account."""
        if isinstance(stage, BatchStage):
            return stage.strategy_with(self._options.shuffle)
        return stage.strategy

    def _warn_if_sorted(self, steps: list[Step]) -> None:
        """Warn if an estimator that depends on row order gets sorted data without shuffling."""
        biased = [s.stage for s in steps if s.stage.strategy is FitStrategy.SHUFFLED]
        biased = [stage for stage in biased if self._strategy(stage) is not FitStrategy.SHUFFLED]
        counts = [self.folds.counts[reader] for reader in self.folds.using(TRAINING)]
        if biased and any(each.sortedness > _SORTED for each in counts):
            fix = "shuffle_blocks=True" if self._options.shuffle else "shuffle=True"
            warn(
                f"The partitions differ in their labels, as sorted data does, and {biased[0].name} "
                f"favours the rows that it sees last. Pass {fix} to shuffle the rows."
            )

    def _start(self, steps: list[Step]) -> None:
        """Add each step's unfitted stage to the model of the steps before it."""
        slots, calls = self._slots(steps), []
        for step, split in slots:
            shuffled = self._strategy(step.stage) is FitStrategy.SHUFFLED
            rows = (
                int(self.folds.sizes[split, TRAINING]) if step.last and self.is_open_ended else None
            )
            context = FitContext(
                self.folds.classes, self.folds.class_rows(split), shuffled, step.last, rows
            )
            before = self._models[step.before, split] if step.before else Model()
            calls.append((_extended, self._tolerant, before, step.stage, context))
        self._models.update(zip(slots, persist_each("start", attempt, calls), strict=True))

    def _fit(self, steps: list[Step], title: str) -> None:
        """Fit these steps in the current splits, each by its own strategy."""

        def using(*strategies: FitStrategy) -> list[Slot]:
            return self._slots([step for step in steps if step.stage.strategy in strategies])

        self._fit_on_samples(using(FitStrategy.SAMPLE), title)
        self._fit_on_dask(using(FitStrategy.DASK), title)
        slots, passes = using(FitStrategy.ANY_ROWS, FitStrategy.ANY_ORDER, FitStrategy.SHUFFLED), 0
        while slots:
            self._stream(slots, passes, f"{title}, pass {passes + 1}" if passes else title)
            done = self._ask(slots, "fitted")
            slots = [slot for slot, fitted in zip(slots, done, strict=True) if not fitted]
            passes += 1

    def _fit_on_samples(self, slots: list[Slot], title: str) -> None:
        if not slots:
            return
        assert self._options.max_train_rows is not None
        sampler = Sampler(self.folds, self._options.max_train_rows, self._options.seed)
        name, fits = unique_name("fit"), []
        for step, split in slots:
            inherits = step.before is not None and step.before.stage.strategy is FitStrategy.SAMPLE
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
            self._models.update(zip(slots, persist(sampler.graph, fits), strict=True))

    def _fit_on_dask(self, slots: list[Slot], title: str) -> None:
        if not slots:
            return
        with named_pass(title, len(slots)) as shown:
            for step, split in slots:
                (model,) = fetch([self._models[step, split]])
                arguments = self.folds, split, step.last, self._validate and step.last
                model = attempt(fit_on_dask, self._tolerant, model, *arguments)
                (self._models[step, split],) = persist_each("keep", replace, [(model,)])
                shown.advance()

    def _stream(self, slots: list[Slot], epoch: int, title: str, until: int | None = None) -> None:
        """Give each slot one pass over its train rows.

        Slots that need the same rows in the same order share a pass. With `until`, the rows are
        kept in memory, and training goes on until that epoch or until the models converge.
        """
        passes: dict[tuple[SplitReader, FitStrategy, tuple[int, ...]], list[Slot]] = defaultdict(
            list
        )
        for reader in self.folds.using(TRAINING):
            by_step: dict[Step, tuple[FitStrategy, tuple[int, ...]]] = {}
            for step, split in slots:
                if split in reader.splits:
                    if step not in by_step:
                        by_step[step] = self._delivery(step.stage, reader, epoch)
                    passes[(reader, *by_step[step])].append((step, split))
        sizes = [self.folds.counts[reader].rows[list(order)].sum() for reader, _, order in passes]
        if passes:
            with named_pass(title, int(sum(sizes))) as shown:
                for (reader, strategy, order), sharing in passes.items():
                    windows = self._windows(reader, strategy, order, epoch)
                    groups, specs = self._model_groups(strategy, sharing)
                    if until is None:
                        learned = stream(windows, specs, self._tolerant, shown)
                    else:
                        seed = (
                            [self._options.seed, epoch]
                            if strategy is FitStrategy.SHUFFLED
                            else None
                        )
                        learned = converge(windows, specs, self._tolerant, until, seed)
                    for group, models in zip(groups, learned, strict=True):
                        self._models.update(zip(group, models, strict=True))

    def _delivery(
        self, stage: Stage, reader: SplitReader, epoch: int
    ) -> tuple[FitStrategy, tuple[int, ...]]:
        """Return a stage's strategy, and the reader's partitions to load for it, in order."""
        assert isinstance(stage, BatchStage)
        strategy, trains = self._strategy(stage), self.folds.counts[reader].uses[:, :, TRAINING] > 0
        if strategy is FitStrategy.ANY_ROWS:
            # Any rows will do, so read only the first partition in which each split has train rows.
            return strategy, tuple(np.unique(trains.argmax(axis=0)).tolist())
        order = range(len(trains))
        if strategy is not FitStrategy.SHUFFLED:
            return strategy, tuple(stage.partition_order(len(order), epoch))
        return strategy, tuple(np.flatnonzero(trains.any(axis=1)).tolist())

    def _windows(
        self, reader: SplitReader, strategy: FitStrategy, order: tuple[int, ...], epoch: int
    ) -> Iterator[Window]:
        lengths = self.folds.counts[reader].rows
        if strategy is not FitStrategy.SHUFFLED:
            return in_order(reader, lengths, order)
        n_classes = 0 if self.folds.classes is None else len(self.folds.classes)
        wanted = np.where(np.isin(np.arange(len(lengths)), order), lengths, 0)
        return shuffled_rounds(reader, wanted, n_classes, [self._options.seed, epoch])

    def _model_groups(
        self, strategy: FitStrategy, slots: list[Slot]
    ) -> tuple[list[list[Slot]], list[ModelGroupSpec]]:
        """Divide the slots into model groups, and return each group's slots and its spec."""
        alike: dict[tuple[Any, ...], list[Slot]] = defaultdict(list)
        for step, split in slots:
            stage = step.stage
            alike[step.before, split, stage.strategy, stage.walks_rows].append((step, split))
        # Large groups share more work, but there must be enough groups to keep all threads busy.
        wanted = math.ceil(2 * thread_count() / len(alike))
        groups = [
            each[at::wanted] for each in alike.values() for at in range(min(wanted, len(each)))
        ]
        specs = [
            ModelGroupSpec(
                [self._models[slot] for slot in group],
                self._batching(*group[0], strategy),
                group[0][0].last,
            )
            for group in groups
        ]
        return groups, specs

    def _batch_rows(self, step: Step, split: int) -> int:
        """Return the most rows in a shuffled batch."""
        if (chosen := self._options.batch_rows) is not None:
            return chosen
        # Larger batches teach a model that walks through rows the same, and each call has a cost.
        # An earlier step might make the rows much wider, so that such batches would not fit.
        if step.before is not None or not step.stage.walks_rows:
            return _BATCH_ROWS
        fitting = _LARGE_BATCH_BYTES // self.folds.reader_of(split, TRAINING).row_bytes
        return max(min(fitting, 10 * _BATCH_ROWS), _BATCH_ROWS)

    def _batching(self, step: Step, split: int, strategy: FitStrategy) -> Batching:
        if strategy is FitStrategy.SHUFFLED:
            total = int(self.folds.sizes[split, TRAINING])
            most = self._batch_rows(step, split)
            return Batching(
                split, min(most, max(total // _FEWEST_BATCHES, _FEWEST_BATCH_ROWS)), total, most
            )
        whole_partitions = step.stage.strategy is FitStrategy.SHUFFLED or not self._options.shuffle
        return Batching(split, None if whole_partitions else _ROWS_IN_CACHE)


def _shared_steps(candidates: Sequence[Sequence[Stage]]) -> list[list[Step]]:
    """Return each candidate's list of steps. Candidates with an equal prefix share its `Step`s."""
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


def _extended(before: Model, stage: Stage, context: FitContext) -> Model:
    """Return a model that has the stages of `before`, followed by an unfitted copy of `stage`."""
    return Model(
        (*before.stages, stage.started(context)),
        context.classes if context.last and stage.is_classifier else None,
        before.seconds,
        fitted=False,
        settings=before.settings,
        sample=before.sample if stage.strategy is FitStrategy.SAMPLE else None,
    )
