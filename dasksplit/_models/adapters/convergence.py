"""Decide how many epochs an estimator with `partial_fit` needs.

Batches are scored before they are learned. Learning goes on while the second half of all training
so far scored clearly better than the quarter before it: while doubling the work still pays.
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
    """Return the `max_iter` of an estimator, or of one that it wraps; without any, 1."""
    limits = (getattr(part, "max_iter", None) for part in parts_of(estimator))
    return next((int(limit) for limit in limits if isinstance(limit, Integral)), 1)


def fewest_epochs(estimator: Any, rows: int) -> int:
    """Return the epochs that an estimator gets on so many rows, however it scores."""
    return min(most_epochs(estimator), _SETTLING_EPOCHS, math.ceil(_SETTLING_ROWS / rows))


class Convergence:
    """Follows one estimator's progress on its train rows."""

    def __init__(self, estimator: Any, rows: int) -> None:
        self._rows, self._seen, self._scale = rows, 0, 0.0
        self._fewest, self._most = fewest_epochs(estimator, rows), most_epochs(estimator)
        self._probes: list[tuple[int, float]] = []  # The rows seen before each, and its score.
        self.epochs = 0

    def observe(self, estimator: Any, X: Any, y: Array) -> None:
        """Look at a batch that the estimator is about to learn."""
        last = self._probes[-1][0] if self._probes else 0
        # Only the last three quarters are ever compared.
        counts = 4 * (self._seen + len(y)) > self._fewest * self._rows and self._most > self._fewest
        if counts and (self._seen - last) * _PROBES_PER_EPOCH >= self._rows:
            some = slice(_PROBED_ROWS)
            self._probes.append(
                (self._seen, self._score(estimator, _safe_indexing(X, some), y[some]))
            )
        self._seen += len(y)

    def _score(self, estimator: Any, X: Any, y: Array) -> float:
        if is_classifier(estimator):
            # A network's accuracy stands still for many epochs while its loss falls.
            loss = getattr(estimator, "loss_", None)
            return float(np.mean(estimator.predict(X) == y) if loss is None else -loss)
        if is_regressor(estimator):
            self._scale = self._scale or float(np.var(y))
            return -float(np.mean(np.square(estimator.predict(X) - y))) / (self._scale or 1)
        score = estimator.score(X) / len(y) if hasattr(estimator, "score") else 0.0
        self._scale = self._scale or abs(score)
        return float(score / (self._scale or 1))

    def stop(self) -> None:
        """Ask for no further epoch."""
        self._fewest = self._most = self.epochs

    @property
    def wants_more(self) -> bool:
        """Whether another epoch is due."""
        if not self._fewest <= self.epochs < self._most:
            return self.epochs < self._fewest
        seen, scores = np.array(self._probes).reshape(-1, 2).T
        late = scores[2 * seen >= self._seen]
        early = scores[(4 * seen >= self._seen) & (2 * seen < self._seen)]
        if min(len(early), len(late)) < 2:
            return self.epochs < 8  # Whole partitions give few probes.
        # Neighbouring probes differ by noise alone, where a trend would swell the variance.
        noise = sum(np.mean(np.square(np.diff(each))) / 2 / len(each) for each in (early, late))
        return bool(late.mean() - early.mean() > _LEAST_GAIN + 2 * math.sqrt(noise))
