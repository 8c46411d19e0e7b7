"""Runs a search, with optional successive halving, and builds its table of results."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, SplitWarning, warn
from dasksplit._models.data.arguments import FitOptions, ModelInputs, is_tolerant
from dasksplit._models.data.cv import Cv
from dasksplit._models.data.rows import TESTING, TRAINING
from dasksplit._models.scoring.evaluate import ScoreOptions
from dasksplit._models.training.candidates import (
    Candidate,
    check_options,
    folds_to_test,
    new_trainer,
    score_candidates,
)


class CandidateFailedWarning(SplitWarning, FitFailedWarning):
    """Warns of failed candidates. Filters for either of its base classes match it."""


def halving_epochs(n_candidates: int, epochs: int, factor: int | None) -> list[int]:
    """Return the total number of epochs that the remaining candidates have had after each round.

    >>> halving_epochs(12, 9, 3)
    [1, 3, 9]
    """
    rounds = [epochs]
    while factor and n_candidates > 1 and rounds[0] > 1:
        n_candidates = math.ceil(n_candidates / factor)
        rounds.insert(0, math.ceil(rounds[0] / factor))
    return rounds


class CandidateSearch:
    """Fits and scores the candidates of a search. One that fails gets `error_score`."""

    def __init__(
        self, estimators: Sequence[Any], scoring: Any, options: FitOptions, error_score: Any
    ) -> None:
        self._tolerant = is_tolerant(error_score)
        self._error_score = float(error_score) if self._tolerant else math.nan
        self._options, self._count = options, len(estimators)
        self._failures: dict[int, str] = {}
        self.candidates: dict[int, Candidate] = {}
        for at, estimator in enumerate(estimators):
            try:
                self.candidates[at] = Candidate.of(estimator, options)
            except SplitError as error:
                if not self._tolerant:
                    raise
                self._failures[at] = str(error)
        self._keep(lambda candidate: candidate.score_by(scoring))
        check_options(list(self.candidates.values()), options)

    def _keep(self, check: Callable[[Candidate], None]) -> None:
        """Run a check on each candidate, and record and remove those that fail it."""
        for at, candidate in list(self.candidates.items()):
            try:
                check(candidate)
            except SplitError as error:
                if not self._tolerant:
                    raise
                self._failures[at] = str(error)
                del self.candidates[at]
        if not self.candidates:
            raise self._all_failed()

    def _all_failed(self) -> SplitError:
        """Return the error for a search with no candidate left, giving the most common reason."""
        (reason, _), *_ = Counter(self._failures.values()).most_common()
        return SplitError(f"Every candidate failed. {reason}")

    def run(
        self, inputs: ModelInputs, cv: Cv, halving: int | None, by: str | None, train_scores: bool
    ) -> dict[str, Any]:
        """Run the search, and return ``cv_results_`` without the parameter columns.

        `by` names the score that decides which candidates survive each round of halving.
        """
        self._keep(lambda candidate: candidate.check_columns(inputs))
        folds = folds_to_test(cv, inputs, list(self.candidates.values()))
        self._keep(lambda candidate: candidate.check_classes(folds))
        self.n_splits, numbers = folds.n_splits, list(self.candidates)
        alive = dict(enumerate(self.candidates.values()))
        trainer = new_trainer(
            folds, list(alive.values()), self._options, tolerant=self._tolerant, by=by
        )
        total = self._options.epochs or trainer.fewest_epochs()
        rounds = halving_epochs(len(alive), total, halving)
        if halving and total == 1:
            learns_on = any(each.last.repeats for each in alive.values())
            fix = f"Pass more, such as epochs={halving**2}" if learns_on else "Leave it out"
            warn(f"halving has no effect, since the candidates get one epoch. {fix}.")

        uses = {TESTING: "test", TRAINING: "train"} if train_scores else {TESTING: "test"}
        keys = list(alive[0].scorers)
        names = ["fit_time", "score_time", *(f"{w}_{key}" for key in keys for w in uses.values())]
        table = {name: np.full((self._count, self.n_splits), np.nan) for name in names}
        for name in names[2:]:
            table[name][list(self._failures)] = self._error_score
        reached, has_worked = np.zeros(self._count, int), False
        options = ScoreOptions(self._tolerant, weighted=True)
        for number, epochs in enumerate(rounds):
            trainer.train(self._options.epochs if epochs == total else epochs, list(alive))
            for (at, use), outcomes in score_candidates(
                trainer, alive, list(uses), options
            ).items():
                row = numbers[at]
                reached[row] = number
                for key, scorer in alive[at].scorers.items():
                    table[f"{uses[use]}_{key}"][row] = [
                        each.score(scorer, self._error_score) for each in outcomes
                    ]
                if use == TESTING:
                    table["fit_time"][row] = [each.fit_seconds for each in outcomes]
                    table["score_time"][row] = [each.seconds for each in outcomes]
                if reason := next((each.failure for each in outcomes if each.failure), None):
                    self._failures.setdefault(row, reason)
                has_worked |= not all(each.failure for each in outcomes)
            if not has_worked:
                raise self._all_failed()
            if halving and epochs != rounds[-1]:
                means = table[f"test_{by}"][[numbers[at] for at in alive]].mean(axis=1)
                best = np.argsort(-means, kind="stable")[: math.ceil(len(alive) / halving)]
                alive = {at: alive[at] for at in sorted(np.array(list(alive))[best].tolist())}

        self._warn_of_failures()
        results, rounds[-1] = _columns(table, reached), trainer.epochs
        return results | (
            {"iter": reached, "n_resources": np.take(rounds, reached)} if halving else {}
        )

    def _warn_of_failures(self) -> None:
        if self._failures:
            failures = list(self._failures.values())
            warn_of_failures(failures, f"{self._count} candidates", self._error_score)


def warn_of_failures(failures: list[str], among: str, error_score: float) -> None:
    """Warn that some candidates or fits have failed, and give the most common reasons."""
    score = "NaN" if math.isnan(error_score) else f"{error_score:g}"
    reasons = " ".join(f"{n} with {reason}" for reason, n in Counter(failures).most_common(3))
    message = f"{len(failures)} of {among} failed, and score {score}. {reasons}"
    warnings.warn(message, CandidateFailedWarning, stacklevel=5)


def _columns(table: dict[str, Array], reached: Array) -> dict[str, Any]:
    """Turn arrays of shape (candidates, splits) into the columns of ``cv_results_``."""
    results: dict[str, Any] = {}
    for name, values in table.items():
        if name.startswith(("test_", "train_")):
            results |= {f"split{split}_{name}": column for split, column in enumerate(values.T)}
        results[f"mean_{name}"], results[f"std_{name}"] = values.mean(axis=1), values.std(axis=1)
        if name.startswith("test_"):
            results[f"rank_{name}"] = _ranks(values.mean(axis=1), reached)
    return results


def _ranks(means: Array, reached: Array) -> Array:
    """Rank candidates by the round they reached, then by score. NaN scores rank last."""
    by_score = rankdata(np.nan_to_num(means, nan=-np.inf), method="dense")
    merit = np.where(np.isnan(means), -1, reached * (len(means) + 1) + by_score)
    return np.asarray(rankdata(-merit, method="min"), np.int32)
