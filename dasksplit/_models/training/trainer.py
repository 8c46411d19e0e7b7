"""Fits the candidates in every split, one stage at a time, using only the train rows."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import compress

from dask.tokenize import tokenize

from dasksplit._engine.futures import Persisted, persist_each
from dasksplit._models.adapters.convergence import fewest_epochs
from dasksplit._models.adapters.stage import BatchStage, FitContext, RowOrder, Stage
from dasksplit._models.data.counts import Folds
from dasksplit._models.data.rows import TRAINING
from dasksplit._models.data.shuffling import fits_in_one_round
from dasksplit._models.data.threads import thread_count
from dasksplit._models.model import Model, attempt
from dasksplit._models.training.fitters.base import Job, Slot, Step
from dasksplit._models.training.fitters.batches import BatchFitter
from dasksplit._models.training.fitters.registry import FITTERS


class Trainer:
    """Fits candidates, each a list of stages, and keeps their models on the workers."""

    def __init__(self, folds: Folds, candidates: Sequence[Sequence[Stage]], job: Job) -> None:
        """Set up the training. The models learn from the job's folds, and are scored on `folds`."""
        self.folds, self._job = folds, job
        self._paths = _shared_steps(candidates)
        self._splits = range(folds.n_splits)  # The splits that are currently being fitted.
        self._stopped: set[Slot] = set()  # The slots that get no more epochs.
        self.epochs = 0  # The largest number of epochs that any model has had.

    def models(self, candidate: int) -> list[Persisted]:
        """Return a candidate's model in each split."""
        return [self._job.models[slot] for slot in self._slots([self._paths[candidate][-1]])]

    def steps_before(self, candidate: int) -> int:
        """Return a number that is equal for candidates that differ only in their last stage."""
        return id(self._paths[candidate][-1].before)

    @property
    def is_open_ended(self) -> bool:
        """Whether the user set no `epochs`, so that each estimator trains until it converges."""
        return self._job.options.epochs is None

    def fewest_epochs(self) -> int:
        """Return the largest number of epochs that any candidate is guaranteed without `epochs`."""
        rows, stages = (
            int(self._job.folds.sizes[:, TRAINING].min()),
            [p[-1].stage for p in self._paths],
        )
        return max(fewest_epochs(s.estimator, rows) if s.repeats else 1 for s in stages)

    def train(self, epochs: int | None, candidates: Sequence[int] | None = None) -> None:
        """Train the candidates until they have had `epochs` epochs in total.

        `candidates` selects some of those trained so far, and the default is all. A candidate that
        trains until convergence may stop sooner. If `epochs` is None, only its own limit applies.
        """
        paths = self._paths if candidates is None else [self._paths[at] for at in candidates]
        final = list(dict.fromkeys(path[-1] for path in paths))
        count = f", {len(paths)} candidates" if len(paths) > 1 else ""
        total = f"/{self._job.options.epochs}" if self._job.options.epochs else ""
        if not self.epochs:
            what = (
                f"epoch 1{total}" if any(step.stage.takes_epochs for step in final) else "fitting"
            )
            self._fit_first(paths, f"{what}{count}")
            self.epochs = 1
        slots = self._going([step for step in final if step.stage.repeats])
        while slots and self.epochs < (epochs or sys.maxsize):
            if self.is_open_ended:
                slots = list(compress(slots, self._job.ask(slots, "wants_more")))
            if slots and self.is_open_ended and self._is_small:
                BatchFitter(self._job).stream_pass(
                    slots, self.epochs, f"epochs{count}", until=epochs or sys.maxsize
                )
                self.epochs = max(self._job.ask(slots, "epochs"))
                return
            if slots:
                BatchFitter(self._job).stream_pass(
                    slots, self.epochs, f"epoch {self.epochs + 1}{total}{count}"
                )
                self.epochs += 1

    def _fit_first(self, paths: list[list[Step]], title: str) -> None:
        """Fit every step except the last completely, and give the last step its first pass."""
        final = list(dict.fromkeys(path[-1] for path in paths))
        depths = range(max(map(len, paths)) - 1)
        levels = [list({p[depth]: 0 for p in paths if depth < len(p) - 1}) for depth in depths]
        sampled = [step for step in final if step.stage.takes_sample]

        def fit_levels(some: range) -> None:
            for depth in some:
                self._start(levels[depth])
                self._fit(levels[depth], f"step {depth + 1}")

        takes_sample = [any(s.stage.takes_sample for s in each) for each in levels]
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
                del self._job.models[slot]
        self._splits = every
        self._fit([step for step in final if step not in sampled], title)

    @property
    def _is_small(self) -> bool:
        """Whether each reader's rows fit in the memory of one task."""
        folds = self._job.folds
        return all(
            fits_in_one_round(each, folds.counts[each].rows) for each in folds.using(TRAINING)
        )

    def _slots(self, steps: Sequence[Step]) -> list[Slot]:
        return [(step, split) for step in steps for split in self._splits]

    def _going(self, steps: Sequence[Step]) -> list[Slot]:
        return [slot for slot in self._slots(steps) if slot not in self._stopped]

    def _start(self, steps: list[Step]) -> None:
        """Add each step's unfitted stage to the model of the steps before it."""
        job, folds, slots, calls = self._job, self._job.folds, self._slots(steps), []
        for step, split in slots:
            stage, is_open_ended = step.stage, step.last and self.is_open_ended
            order = stage.order_with(job.options.shuffle) if isinstance(stage, BatchStage) else None
            context = FitContext(
                folds.classes,
                folds.class_rows(split),
                order is RowOrder.SHUFFLED,
                step.last,
                int(folds.sizes[split, TRAINING]) if is_open_ended else None,
                len(folds.columns.outputs),
            )
            before = job.models[step.before, split] if step.before else Model()
            calls.append((_extended, job.tolerant, before, stage, context))
        job.models.update(zip(slots, persist_each("start", attempt, calls), strict=True))

    def _fit(self, steps: list[Step], title: str) -> None:
        """Fit these steps in the current splits, each in its own way."""
        for fitter in FITTERS:
            if slots := self._slots(
                [each for each in steps if isinstance(each.stage, fitter.fits)]
            ):
                fitter(self._job).fit(slots, title)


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
        sample=before.sample if stage.takes_sample else None,
    )
