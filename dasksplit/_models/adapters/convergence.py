"""Decides how many epochs an estimator with `partial_fit` needs.

Batches are scored just before the estimator trains on them, and each such score is a *probe*.
Training continues while the probes from the second half of the training so far are clearly better
than those from the quarter before it. In other words, it continues while doubling the work still
improves the score.
"""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import _safe_indexing  # Public, despite its name.

from dasksplit._base.arrays import Array
from dasksplit._models.adapters.nesting import parts_of

# Stochastic gradient descent is noisy until it has seen about this many rows, whatever its score.
_SETTLING_ROWS, _SETTLING_EPOCHS = 1_000_000, 50
_LEAST_GAIN = 0.002  # In accuracy, R² or log loss.
_PROBES_PER_EPOCH, _PROBED_ROWS = 64, 2000


def most_epochs(estimator: Any) -> int:
    """Return the `max_iter` of an estimator or of one that it wraps, or 1 if there is none."""
    limits = (getattr(part, "max_iter", None) for part in parts_of(estimator))
    return next((int(limit) for limit in limits if isinstance(limit, Integral)), 1)


def fewest_epochs(estimator: Any, rows: int) -> int:
    """Return the minimum number of epochs for this many train rows, whatever the scores are."""
    return min(most_epochs(estimator), _SETTLING_EPOCHS, math.ceil(_SETTLING_ROWS / rows))


class Convergence:
    """Tracks one estimator's scores on its train rows, to decide when it has converged."""

    def __init__(self, estimator: Any, rows: int) -> None:
        self._rows, self._seen, self._scale = rows, 0, 0.0
        self._fewest, self._most = fewest_epochs(estimator, rows), most_epochs(estimator)
        self._probes: list[tuple[int, float]] = []  # Pairs of (rows seen so far, score).
        self.epochs = 0

    def observe(self, estimator: Any, X: Any, y: Array) -> None:
        """Count a batch that the estimator is about to train on, and score it if a probe is due."""
        last = self._probes[-1][0] if self._probes else 0
        # Only the last three quarters of the training are compared, so skip earlier probes.
        counts = 4 * (self._seen + len(y)) > self._fewest * self._rows and self._most > self._fewest
        if counts and (self._seen - last) * _PROBES_PER_EPOCH >= self._rows:
            some = slice(_PROBED_ROWS)
            self._probes.append(
                (self._seen, self._score(estimator, _safe_indexing(X, some), y[some]))
            )
        self._seen += len(y)

    def _score(self, estimator: Any, X: Any, y: Array) -> float:
        """Return a score where higher is better, on a scale that suits `_LEAST_GAIN`."""
        if is_classifier(estimator):
            # A neural network's accuracy can stay flat for many epochs while its loss falls, so use
            # the loss if there is one.
            loss = getattr(estimator, "loss_", None)
            return float(np.mean(estimator.predict(X) == y) if loss is None else -loss)
        if is_regressor(estimator):
            self._scale = self._scale or float(np.var(y))
            return -float(np.mean(np.square(estimator.predict(X) - y))) / (self._scale or 1)
        score = estimator.score(X) / len(y) if hasattr(estimator, "score") else 0.0
        self._scale = self._scale or abs(score)
        return float(score / (self._scale or 1))

    def stop(self) -> None:
        """Make `wants_more` false from now on."""
        self._fewest = self._most = self.epochs

    @property
    def wants_more(self) -> bool:
        """Whether the estimator should train for another epoch."""
        if not self._fewest <= self.epochs < self._most:
            return self.epochs < self._fewest
        seen, scores = np.array(self._probes).reshape(-1, 2).T
        late = scores[2 * seen >= self._seen]
        early = scores[(4 * seen >= self._seen) & (2 * seen < self._seen)]
        if min(len(early), len(late)) < 2:
            # Too few probes to compare, as when batches are whole partitions.
            return self.epochs < 8
        # Estimate the noise from the differences between consecutive probes. The plain variance
        # would include the trend.
        noise = sum(np.mean(np.square(np.diff(each))) / 2 / len(each) for each in (early, late))
        return bool(late.mean() - early.mean() > _LEAST_GAIN + 2 * math.sqrt(noise))
