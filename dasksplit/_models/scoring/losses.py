"""Scores that are means of a loss for each row."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._models.scoring.summaries import Predictions, Sums


def _with_classes(predictions: Predictions, codes: Array, losses: Array) -> Sums:
    """Sum the weight, the losses, and then the weight of each class."""
    by_class = predictions.count(codes, predictions.predicted.shape[1])
    return Sums(np.hstack([predictions.sums(losses), by_class]))


def log_losses(predictions: Predictions) -> Sums:
    """Sum the log loss, in 64 bits."""
    least, codes = float(np.finfo(predictions.predicted.dtype).eps), predictions.class_codes()
    of_truth = predictions.predicted[np.arange(len(codes)), codes].astype(np.float64)
    return _with_classes(predictions, codes, -np.log(of_truth.clip(least, 1 - least)))


def brier_losses(predictions: Predictions) -> Sums:
    """Sum the squared errors of the probabilities. With two classes, only the second counts."""
    errors, codes = predictions.predicted.astype(np.float64), predictions.class_codes()
    errors[np.arange(len(errors)), codes] -= 1
    squares = np.square(errors[:, 1:] if errors.shape[1] == 2 else errors)
    return _with_classes(predictions, codes, squares.sum(axis=1))


def top_two(predictions: Predictions) -> Sums:
    """Count the rows whose class has one of the two highest scores. A later class wins a tie."""
    codes = predictions.class_codes()[:, None]
    scores = predictions.predicted.reshape(len(codes), -1)
    own = np.take_along_axis(scores, codes % scores.shape[1], axis=1)
    is_ahead = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) > codes))
    return Sums(predictions.sums(is_ahead.sum(axis=1) < 2))


def inertia(predictions: Predictions) -> Sums:
    """Sum the squared distances to the nearest centre."""
    return Sums(predictions.sums(np.square(predictions.predicted.min(axis=1), dtype=np.float64)))


def summed(loss: Callable[[Array, Array], Array], predictions: Predictions) -> Sums:
    """Sum a loss of numeric labels and predictions."""
    return Sums(predictions.sums(loss(*predictions.numbers())))


def _require(holds: Array, what: str) -> None:
    if not holds.all():
        raise SplitError(f"This score needs {what}. Choose another, or a model that keeps to that.")


def relative_error(y: Array, predicted: Array) -> Array:
    """Return the absolute error as a share of the label."""
    return np.asarray(np.abs(y - predicted) / np.maximum(np.abs(y), np.finfo(np.float64).eps))


def squared_log_error(y: Array, predicted: Array) -> Array:
    """Return the squared error of log(1 + y)."""
    _require((y > -1) & (predicted > -1), "labels and predictions above -1")
    return np.square(np.log1p(y) - np.log1p(predicted))


def poisson_deviance(y: Array, predicted: Array) -> Array:
    """Return the deviance of a Poisson distribution."""
    _require((y >= 0) & (predicted > 0), "labels of 0 or more, and predictions above 0")
    return np.asarray(2 * (y * np.log(np.where(y > 0, y / predicted, 1)) - y + predicted))


def gamma_deviance(y: Array, predicted: Array) -> Array:
    """Return the deviance of a gamma distribution."""
    _require((y > 0) & (predicted > 0), "labels and predictions above 0")
    return np.asarray(2 * (np.log(predicted / y) + y / predicted - 1))
