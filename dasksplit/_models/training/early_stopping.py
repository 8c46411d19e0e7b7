"""Trains with held-out rows, and keeps each model as it was in its best epoch."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from dasksplit._engine.futures import Persisted
from dasksplit._models.adapters.convergence import most_epochs
from dasksplit._models.adapters.stage import Stage
from dasksplit._models.data.counts import Folds
from dasksplit._models.data.rows import TESTING
from dasksplit._models.scoring.evaluate import ScoreOptions, ScoreRequest, evaluate
from dasksplit._models.scoring.scorer import Scorer
from dasksplit._models.training.fitters.base import Job, Slot
from dasksplit._models.training.trainer import Trainer


@dataclass(frozen=True)
class Patience:
    """With `epochs`, a model stops after this many in a row that gain no more than `tol`."""

    epochs: int = 3
    tol: float = 1e-4


@dataclass
class _History:
    """The validation scores of one slot."""

    scores: list[float] = field(default_factory=list)
    best: Persisted = None
    highest: float = -math.inf
    idle: int = 0

    def add(self, score: float, model: Persisted, tol: float) -> None:
        self.scores.append(score)
        self.idle = 0 if score > self.highest + tol else self.idle + 1
        if score > self.highest or self.highest == -math.inf:
            self.best, self.highest = model, max(self.highest, score)


class EarlyStoppingTrainer(Trainer):
    """A trainer whose job has the validation rows as its test rows."""

    def __init__(
        self,
        folds: Folds,
        candidates: Sequence[Sequence[Stage]],
        job: Job,
        scorers: Sequence[Scorer | None],
        patience: Patience,
    ) -> None:
        """Set up the training. A candidate whose scorer is None is not scored."""
        super().__init__(folds, candidates, job)
        self._scorers = {path[-1]: each for path, each in zip(self._paths, scorers, strict=True)}
        self._patience, self._scored_epoch = patience, 0
        self._histories: dict[Slot, _History] = defaultdict(_History)

    def models(self, candidate: int) -> list[Persisted]:
        slots = self._slots([self._paths[candidate][-1]])
        known = self._histories
        return [known[slot].best if slot in known else self._job.models[slot] for slot in slots]

    def scores(self, candidate: int, split: int) -> list[float]:
        """Return the validation scores of one model."""
        return self._histories[self._paths[candidate][-1], split].scores

    def train(self, epochs: int | None, candidates: Sequence[int] | None = None) -> None:
        numbers = range(len(self._paths)) if candidates is None else candidates
        steps = list(dict.fromkeys(self._paths[at][-1] for at in numbers))
        most = self._job.options.epochs or max(most_epochs(step.stage.estimator) for step in steps)
        until = min(epochs or sys.maxsize, max(most, 1))
        while self._scored_epoch < until and (going := self._going(steps)):
            # On small data, scoring takes far longer than an epoch, and there may be thousands of
            # epochs. So if the user set no `epochs`, score at growing intervals.
            extra = self._scored_epoch // 5 * self.is_open_ended
            self._scored_epoch = min(self._scored_epoch + 1 + extra, until)
            super().train(self._scored_epoch, candidates)
            self._judge([slot for slot in going if self._scorers[slot[0]]])
            self._stopped.update(slot for slot in going if not slot[0].stage.repeats)

    def _judge(self, slots: list[Slot]) -> None:
        """Score the slots' models, and stop those that have finished."""
        job = self._job
        scorers = [scorer for step, _ in slots if (scorer := self._scorers[step])]
        requests = [
            ScoreRequest.of(job.folds, split, TESTING, {"score": scorer}, id(step.before))
            for (step, split), scorer in zip(slots, scorers, strict=True)
        ]
        models = [job.models[slot] for slot in slots]
        outcomes = evaluate(job.folds.using(TESTING), requests, models, ScoreOptions(job.tolerant))
        # The score can stay flat while the loss still falls. So if the user set no `epochs`, the
        # stage's own convergence test decides when to stop.
        wants_more = job.ask(slots, "wants_more")
        for slot, scorer, outcome, goes_on in zip(
            slots, scorers, outcomes, wants_more, strict=True
        ):
            history = self._histories[slot]
            history.add(outcome.score(scorer), job.models[slot], self._patience.tol)
            if not (goes_on if self.is_open_ended else history.idle < self._patience.epochs):
                self._stopped.add(slot)
