"""The scorers of scikit-learn that are computed from summaries of the partitions, by name."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._models.scoring import losses
from dasksplit._models.scoring.curves import Rankings, average_precision, roc_auc
from dasksplit._models.scoring.scorer import OF_POSITIVES, Scorer, Statistic
from dasksplit._models.scoring.summaries import Confusion, LargestError, Residuals


def _class_score(score: str, average: str, confusion: Confusion) -> Array:
    """Return one of `OF_POSITIVES` for each draw, with the given averaging over classes."""
    table = confusion.table
    if average == "binary":
        table = table[..., [label == 1 for label in confusion.labels.tolist()]]
    if average in ("binary", "micro"):
        table = table.sum(axis=2, keepdims=True)
    hits, actual, predicted = table.swapaxes(0, 1)
    wholes = {"precision": predicted, "recall": actual, "f1": (actual + predicted) / 2}
    values = np.nan_to_num(hits / wholes.get(score, actual + predicted - hits))
    by_average = {"weighted": actual, "balanced": actual > 0, "macro": actual + predicted > 0}
    weights = by_average.get(average, np.ones_like(values))
    return np.asarray((values * weights).sum(axis=1) / weights.sum(axis=1))


def _matthews(confusion: Confusion) -> Array:
    hits, actual, predicted = confusion.table.swapaxes(0, 1)
    rows = actual.sum(axis=1)
    agreement = hits.sum(axis=1) * rows - (actual * predicted).sum(axis=1)
    spreads = [
        np.square(each.sum(axis=1)) - np.square(each).sum(axis=1) for each in (actual, predicted)
    ]
    return np.where(spreads[0] * spreads[1] > 0, agreement / np.sqrt(spreads[0] * spreads[1]), 0.0)


def _likelihood_ratio(of_positive: bool, confusion: Confusion) -> Array:
    """Return how much more often a positive than a negative row gets this prediction."""
    if len(confusion.labels) != 2:
        raise SplitError(f"A likelihood ratio needs 2 classes, not {len(confusion.labels)}.")
    hits, actual, _ = confusion.table[..., np.argsort(confusion.labels)].swapaxes(0, 1)
    specificity, sensitivity = (hits / actual).T
    ratio = sensitivity / (1 - specificity) if of_positive else (1 - sensitivity) / specificity
    return np.where(np.isfinite(ratio), ratio, 1.0) * (1 if of_positive else -1)


def _explained_variance(sums: Array) -> Array:
    weight, away, squares, squared_errors, _, errors = sums
    spread, left = squares - np.square(away) / weight, squared_errors - np.square(errors) / weight
    return np.where(spread > 0, 1 - left / spread, left <= 1e-14 * squared_errors)


def _d2_log_loss(sums: Array) -> Array:
    shares = sums[2:] / sums[0]
    return np.asarray(1 + sums[1] / sums[0] / np.nan_to_num(shares * np.log(shares)).sum(axis=0))


def _d2_brier(sums: Array) -> Array:
    shares = sums[2:] / sums[0]
    of_guessing = (1 - np.square(shares).sum(axis=0)) / (2 if len(shares) == 2 else 1)
    return np.asarray(1 - sums[1] / sums[0] / of_guessing)


def _r2(sums: Array) -> Array:
    weight, away, squares, squared_errors, *_ = sums
    spread = squares - np.square(away) / weight
    scores = np.where(spread > 0, 1 - squared_errors / spread, squared_errors == 0)
    undefined = ((weight == 1) & (spread == 0)) | ~np.isfinite(spread)  # One row has no spread.
    return np.where(undefined, np.nan, scores)


def _negated_mean(term: int, sums: Array) -> Array:
    return np.asarray(-sums[term] / sums[0])


_RANKS = ("decision_function", "predict_proba")
_CONFUSION = Statistic("confusion", ("predict",), Confusion.of)
_RESIDUALS = Statistic("residuals", ("predict",), Residuals.of, needs_classes=False)
_CLASS_RANKINGS = Statistic("class rankings", ("predict_proba",), Rankings.of)
_LOG_LOSSES = Statistic("log", ("predict_proba",), losses.log_losses)
_BRIER_LOSSES = Statistic("brier", ("predict_proba",), losses.brier_losses)
_MEAN_LOSS = partial(_negated_mean, 1)


def _of_numbers(loss: Callable[[Array, Array], Array]) -> Statistic:
    return Statistic(loss.__name__, ("predict",), partial(losses.summed, loss), False)


_SCORERS: dict[str, tuple[Statistic, Callable[[Any], Array]]] = {
    "accuracy": (_CONFUSION, partial(_class_score, "recall", "micro")),
    "balanced_accuracy": (_CONFUSION, partial(_class_score, "recall", "balanced")),
    **{
        f"{score}_{average}".removesuffix("_binary"): (
            _CONFUSION,
            partial(_class_score, score, average),
        )
        for score in OF_POSITIVES
        for average in ("binary", "macro", "micro", "weighted")
    },
    "matthews_corrcoef": (_CONFUSION, _matthews),
    "positive_likelihood_ratio": (_CONFUSION, partial(_likelihood_ratio, True)),
    "neg_negative_likelihood_ratio": (_CONFUSION, partial(_likelihood_ratio, False)),
    "top_k_accuracy": (Statistic("top", _RANKS, losses.top_two), lambda sums: sums[1] / sums[0]),
    "neg_log_loss": (_LOG_LOSSES, _MEAN_LOSS),
    "d2_log_loss_score": (_LOG_LOSSES, _d2_log_loss),
    "neg_brier_score": (_BRIER_LOSSES, _MEAN_LOSS),
    "d2_brier_score": (_BRIER_LOSSES, _d2_brier),
    "roc_auc": (Statistic("ranking", _RANKS, Rankings.of), partial(roc_auc, False)),
    "roc_auc_ovr": (_CLASS_RANKINGS, partial(roc_auc, False)),
    "roc_auc_ovr_weighted": (_CLASS_RANKINGS, partial(roc_auc, True)),
    "average_precision": (
        Statistic("ranking of 1", _RANKS, partial(Rankings.of, by_precision=True)),
        average_precision,
    ),
    "neg_mean_squared_error": (_RESIDUALS, partial(_negated_mean, 3)),
    "neg_root_mean_squared_error": (_RESIDUALS, lambda sums: -np.sqrt(sums[3] / sums[0])),
    "neg_mean_absolute_error": (_RESIDUALS, partial(_negated_mean, 4)),
    "r2": (_RESIDUALS, _r2),
    "explained_variance": (_RESIDUALS, _explained_variance),
    "neg_max_error": (Statistic("largest", ("predict",), LargestError.of, False), np.negative),
    "neg_mean_absolute_percentage_error": (_of_numbers(losses.relative_error), _MEAN_LOSS),
    "neg_mean_squared_log_error": (_of_numbers(losses.squared_log_error), _MEAN_LOSS),
    "neg_root_mean_squared_log_error": (
        _of_numbers(losses.squared_log_error),
        lambda sums: -np.sqrt(sums[1] / sums[0]),
    ),
    "neg_mean_poisson_deviance": (_of_numbers(losses.poisson_deviance), _MEAN_LOSS),
    "neg_mean_gamma_deviance": (_of_numbers(losses.gamma_deviance), _MEAN_LOSS),
}


def _limits(name: str) -> tuple[float, float]:
    if name.startswith("neg_"):
        return -np.inf, 0
    if name.startswith(("r2", "d2", "explained")):
        return -np.inf, 1
    return {"matthews_corrcoef": (-1, 1), "positive_likelihood_ratio": (0, np.inf)}.get(
        name, (0, 1)
    )


def _rests_on(name: str) -> str:
    if name in OF_POSITIVES:
        return "predicted positives" if name == "precision" else "positives"
    if name == "balanced_accuracy" or name.endswith("_macro"):
        return "classes"
    is_share = name.endswith(("accuracy", "_micro")) or (
        name.endswith("_weighted") and "roc" not in name
    )
    by_rows = is_share or not _SCORERS[name][0].needs_classes
    return "rows" if by_rows else "rarest class"


SCORERS = {
    name: Scorer(name, *parts, _limits(name), _rests_on(name)) for name, parts in _SCORERS.items()
}
# What k-means models score by. scikit-learn has no name for it.
NEG_INERTIA = Scorer(
    "neg_inertia",
    Statistic("inertia", ("transform",), losses.inertia, needs_classes=False, needs_label=False),
    lambda sums: -sums[1],
)
OF_SQUARED_ERRORS = [
    SCORERS[name]
    for name in (
        "r2",
        "explained_variance",
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
    )
]
