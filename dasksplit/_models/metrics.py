"""scikit-learn's scores, from statistics that merge across partitions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._counting.histogram import Histogram

_AUC_WARNING = 1e-3


@dataclass(frozen=True)
class Statistic:
    """A summary of labels and predictions, made from the first of `methods` that a model has."""

    methods: tuple[str, ...]
    of: Callable[[Array, Array, Array], Any]  # From labels, predictions and classes.
    merge: Callable[[list[Any]], Any]


def _confusion(y: Array, predicted: Array, classes: Array) -> Counter[tuple[Any, Any]]:
    return Counter(pd.DataFrame({"y": y, "predicted": predicted}).value_counts().to_dict())


def _losses(y: Array, probabilities: Array, classes: Array) -> Array:
    least = float(np.finfo(probabilities.dtype).eps)
    of_truth = probabilities[np.arange(len(y)), pd.Index(classes).get_indexer(y)].astype(np.float64)
    return np.array([len(y), -np.log(of_truth.clip(least, 1 - least)).sum()])


def _rankings(y: Array, scores: Array, classes: Array) -> list[Histogram]:
    """Count, for each class, the other rows and its own by its score."""
    if len(classes) == 2:
        scores, classes = scores.reshape(len(y), -1)[:, -1:], classes[1:]
    return [
        Histogram.of(column, np.column_stack([y != label, y == label]))
        for column, label in zip(scores.T, classes, strict=True)
    ]


def _residuals(y: Array, predicted: Array, classes: Array) -> Array:
    """Return the count, the label's mean and squares about it, and the errors' sums."""
    y = y.astype(np.float64)
    errors = y - predicted.reshape(y.shape)
    spread = np.square(y - y.mean()).sum()
    return np.array([len(y), y.mean(), spread, np.square(errors).sum(), np.abs(errors).sum()])


def _merge_residuals(parts: list[Array]) -> Array:
    counts, means, spreads, squared, absolute = np.transpose(parts)
    # Means are merged apart from the squares, which keeps R² exact for labels far from zero.
    mean = means[0] + np.average(means - means[0], weights=counts)
    spread = spreads.sum() + (counts * np.square(means - mean)).sum()
    return np.array([counts.sum(), mean, spread, squared.sum(), absolute.sum()])


def _merge_rankings(parts: list[list[Histogram]]) -> list[Histogram]:
    return [Histogram.merge(histograms) for histograms in zip(*parts, strict=True)]


STATISTICS = {
    "confusion": Statistic(("predict",), _confusion, partial(sum, start=Counter())),
    "losses": Statistic(("predict_proba",), _losses, partial(np.sum, axis=0)),
    "ranking": Statistic(("decision_function", "predict_proba"), _rankings, _merge_rankings),
    "class rankings": Statistic(("predict_proba",), _rankings, _merge_rankings),
    "residuals": Statistic(("predict",), _residuals, _merge_residuals),
}


def _per_class(confusion: Counter[tuple[Any, Any]]) -> pd.DataFrame:
    table: dict[Any, list[int]] = {label: [0, 0, 0] for pair in confusion for label in pair}
    for (actual, predicted), count in confusion.items():
        table[actual][0] += count * (actual == predicted)
        table[actual][1] += count
        table[predicted][2] += count
    return pd.DataFrame(list(table.values()), list(table), ["hits", "actual", "predicted"])


def _class_score(score: str, average: str, confusion: Counter[tuple[Any, Any]]) -> float:
    table = _per_class(confusion)
    if average == "binary":
        table = table[[label == 1 for label in table.index]]
    if average in ("binary", "micro"):
        table = table.sum().to_frame().T
    if average == "balanced":
        table = table[table["actual"] > 0]
    weight_of_recall = {"precision": 0, "recall": 1, "f1": 0.5}[score]
    out_of = weight_of_recall * table["actual"] + (1 - weight_of_recall) * table["predicted"]
    values = (table["hits"] / out_of).fillna(0)
    return float(np.average(values, weights=table["actual"] if average == "weighted" else None))


def _auc(weighted: bool, rankings: list[Histogram]) -> float:
    areas, sizes = [], []
    for histogram in rankings:
        others, own = histogram.counts.T.astype(np.float64)
        pairs = others.sum() * own.sum()
        if not pairs:
            warn("A test set lacks a class, so its ROC AUC is undefined.")
            return float("nan")
        # Pairs within a cell count half, as ties do; that is also the most that they can be off.
        tied = (own * others).sum() / 2 / pairs
        if histogram.shift and tied > _AUC_WARNING:
            warn(f"Scores are so dense that this ROC AUC may be off by up to {tied:.1g}.")
        areas.append((own * others.cumsum()).sum() / pairs - tied)
        sizes.append(own.sum())
    return float(np.average(areas, weights=sizes if weighted else None))


def _r2(residuals: Array) -> float:
    count, _, spread, squared, _ = residuals
    if count < 2:
        return float("nan")
    return float(1 - squared / spread if spread else not squared)


# Each scorer's statistic, and the function from that to the score.
SCORERS: dict[str, tuple[str, Callable[[Any], float]]] = {
    "accuracy": ("confusion", partial(_class_score, "recall", "micro")),
    "balanced_accuracy": ("confusion", partial(_class_score, "recall", "balanced")),
    **{
        f"{score}_{average}".removesuffix("_binary"): (
            "confusion",
            partial(_class_score, score, average),
        )
        for score in ("precision", "recall", "f1")
        for average in ("binary", "macro", "micro", "weighted")
    },
    "neg_log_loss": ("losses", lambda losses: -losses[1] / losses[0]),
    "roc_auc": ("ranking", partial(_auc, False)),
    "roc_auc_ovr": ("class rankings", partial(_auc, False)),
    "roc_auc_ovr_weighted": ("class rankings", partial(_auc, True)),
    "neg_mean_squared_error": ("residuals", lambda sums: -sums[3] / sums[0]),
    "neg_root_mean_squared_error": ("residuals", lambda sums: -np.sqrt(sums[3] / sums[0])),
    "neg_mean_absolute_error": ("residuals", lambda sums: -sums[4] / sums[0]),
    "r2": ("residuals", _r2),
}


def chosen_scorers(scoring: Any, classifier: bool) -> dict[str, str]:
    """Resolve `scoring` to a scorer's name for each key of the result."""
    if scoring is None:
        scoring = "accuracy" if classifier else "r2"
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    chosen = dict(scoring) if isinstance(scoring, Mapping) else {"score": scoring}
    for name in chosen.values() or [scoring]:
        if not isinstance(name, str) or name not in SCORERS:
            raise SplitError(
                f"scoring={name!r} cannot be merged from partitions. Use cross_val_predict and "
                f"score its result, or one of {listed(list(SCORERS), len(SCORERS))}."
            )
        if not classifier and SCORERS[name][0] != "residuals":
            raise SplitError(f"scoring={name!r} is for classifiers. Use 'r2' or an error measure.")
    return chosen


def check_binary(scorers: Sequence[str], classes: Array) -> None:
    """Refuse scores of a positive class where there is none."""
    for name in scorers:
        if name == "roc_auc" and len(classes) != 2:
            raise SplitError(f"'roc_auc' needs 2 classes, not {len(classes)}. Use 'roc_auc_ovr'.")
        if name in ("precision", "recall", "f1") and (
            len(classes) > 2 or 1 not in classes.tolist()
        ):
            raise SplitError(
                f"{name!r} needs a binary label whose positive class is 1, and the classes are "
                f"{listed(classes.tolist())}. Use '{name}_macro' or '{name}_weighted'."
            )
