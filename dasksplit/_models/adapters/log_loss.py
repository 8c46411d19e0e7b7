"""The loss of logistic regression on a batch of rows, with its gradient and its Hessian.

A *point* has a row for each class, or one row if there are two classes. Each row holds the
coefficients, and then the intercept for features that are measured from `origin`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from dasksplit._base.arrays import Array
from dasksplit._models.adapters.newton import Terms
from dasksplit._models.adapters.products import Products
from dasksplit._models.data.features import dense
from dasksplit._models.data.lists import require_same_width

_TYPICAL_ROWS = 100


@dataclass(frozen=True)
class Batch:
    """Some rows, with the number of each row's class and the names of the features, if any."""

    X: Any
    codes: Array
    weights: Array | None
    names: Any

    def typical_rows(self) -> Array:
        """Return a few evenly spread rows, as a dense matrix."""
        return np.asarray(dense(self.X[:: len(self.codes) // _TYPICAL_ROWS + 1]))

    @cached_property
    def distances(self) -> tuple[Any, Any]:
        """Each value's distance from a typical one, and 1 where there is a distance."""
        if sparse.issparse(self.X):
            return abs(self.X), abs(self.X).sign()
        distances = np.abs(self.X - np.median(self.typical_rows(), axis=0))
        return distances, (distances > 0).astype(np.float64)


@dataclass(frozen=True)
class LogLoss:
    """What is needed to evaluate the loss at one point."""

    class_weights: Array
    origin: Array
    point: Array
    with_hessian: bool
    with_pulls: bool

    def on(self, batch: Batch) -> Terms:
        """Sum the loss over some rows."""
        X, codes, weights = batch.X, batch.codes, batch.weights
        require_same_width(X.shape[1], len(self.origin))
        point = self.point.reshape(-1, len(self.origin) + 1)
        coefficients = point[:, :-1]
        margins = X @ coefficients.T + (point[:, -1] - coefficients @ self.origin)
        weights = self.class_weights[codes] * (1 if weights is None else weights)
        if len(point) == 1:
            losses, errors, curvatures = _binary(margins[:, 0], codes, self.with_hessian)
        else:
            losses, errors, curvatures = _multinomial(margins, codes, self.with_hessian)
        errors *= weights[:, None]
        sums = errors.sum(axis=0)
        gradient = np.column_stack([errors.T @ X - np.outer(sums, self.origin), sums]).ravel()
        hessian = None
        if self.with_hessian:
            blocks = np.empty(point.shape * 2)
            for (one, other), curvature in curvatures:
                table = Products.of(X, curvature * weights).about(self.origin)
                blocks[one, :, other] = blocks[other, :, one] = table
            hessian = blocks.reshape(point.size, point.size)
        if not self.with_pulls:
            return Terms(float(weights @ losses), gradient, hessian)
        sizes = np.abs(errors).T
        pulls = [np.column_stack([sizes @ each, sizes.sum(axis=1)]) for each in batch.distances]
        return Terms(float(weights @ losses), gradient, hessian, np.reshape(pulls, (2, -1)))


def _binary(margins: Array, codes: Array, with_hessian: bool) -> tuple[Array, Array, Any]:
    """Return each row's loss, and its first and second derivatives by the margin."""
    signs = 1.0 - 2.0 * codes
    against = margins * signs
    odds = np.exp(-np.abs(against))  # Of the less likely class, so that nothing overflows.
    likelier = 1 / (1 + odds)
    losses = np.maximum(against, 0) - np.log(likelier)
    errors = signs * np.maximum(odds, against > 0) * likelier
    return losses, errors[:, None], [((0, 0), odds * np.square(likelier))] if with_hessian else []


def _multinomial(margins: Array, codes: Array, with_hessian: bool) -> tuple[Array, Array, Any]:
    logs, own = log_softmax(margins, axis=1), (np.arange(len(codes)), codes)
    chances = np.exp(logs)
    errors = chances.copy()
    errors[own] -= 1
    pairs = combinations_with_replacement(range(margins.shape[1] * with_hessian), 2)
    curvatures = (((a, b), chances[:, a] * ((a == b) - chances[:, b])) for a, b in pairs)
    return -logs[own], errors, curvatures
