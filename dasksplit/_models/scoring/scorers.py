"""Computes scikit-learn's metrics, and user-defined ones, from summaries of the partitions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._models.scoring.rankings import Rankings, average_precision, roc_auc
from dasksplit._models.scoring.summaries import (
    Confusion,
    Predictions,
    Residuals,
    Summary,
    Sums,
    brier_losses,
    inertia,
    log_losses,
)

if TYPE_CHECKING:
    from dasksplit._models.adapters.stage import Stage

METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


@dataclass(frozen=True)
class Metric:
    """A custom metric, defined by means over rows so that the rows need not be collected.

    Pass it as ``scoring`` wherever a scorer's name is accepted.

    Parameters
    ----------
    per_row : callable
        ``per_row(y_true, y_pred)`` gets NumPy arrays for one batch of rows. It returns an array
        with one number for each row, or a tuple of such arrays.
    combine : callable, optional
        Computes the score. It gets one argument for each array that `per_row` returns: the mean of
        that array over all rows. Without `combine`, there must be one array, and the score is its
        mean.
    response_method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}
        The estimator's method that gives ``y_pred``. The default is ``"predict"``.
    greater_is_better : bool, default True
        If False, the score is negated, as scikit-learn does for losses.

    Examples
    --------
    The total absolute error as a share of the total of the labels:

    >>> import pandas as pd
    >>> from sklearn.dummy import DummyRegressor
    >>> import dasksplit as ds
    >>> wape = ds.Metric(
    ...     lambda y, predicted: (abs(y - predicted), abs(y)),
    ...     lambda error, size: error / size,
    ...     greater_is_better=False,
    ... )
    >>> df = pd.DataFrame({"a": range(20), "y": [3.0, 5.0] * 10})
    >>> model = DummyRegressor().fit(df[["a"]], df["y"])  # It always predicts 4.
    >>> ds.score(model, df, "y", scoring={"wape": wape})["score"].tolist()
    [-0.25]
    """

    per_row: Callable[[Array, Array], Any]
    combine: Callable[..., float] | None = None
    _: KW_ONLY
    response_method: str = "predict"
    greater_is_better: bool = True

    def __post_init__(self) -> None:
        if not callable(self.per_row) or not (self.combine is None or callable(self.combine)):
            raise TypeError("Metric's per_row and combine must be functions.")
        if self.response_method not in METHODS:
            raise SplitError(
                f"response_method must be one of {listed(METHODS)}, not {self.response_method!r}."
            )

    def _summarise(self, predictions: Predictions) -> Sums:
        given = self.per_row(predictions.y, predictions.predicted)
        terms = [
            np.asarray(t, np.float64) for t in (given if isinstance(given, tuple) else [given])
        ]
        if shapes := [term.shape for term in terms if term.shape != predictions.y.shape]:
            raise SplitError(
                f"A Metric's per_row gave the shape {shapes[0]} for {len(predictions.y):,} rows. "
                "It must give a number for each row, because averaging the scores of the "
                "partitions would not give the overall score."
            )
        if len(terms) != 1 and self.combine is None:
            raise SplitError(f"A Metric's per_row gave {len(terms)} arrays. Pass combine=... too.")
        return Sums(predictions.sums(*terms))

    def _finish(self, sums: Array) -> Array:
        """Turn the total weight and the sum of each term into a score for each draw."""
        means = sums[1:] / sums[0]
        scores = means[0] if self.combine is None else [self.combine(*each) for each in means.T]
        return np.asarray(scores, np.float64) * (1 if self.greater_is_better else -1)


@dataclass(frozen=True)
class Statistic:
    """A way to summarise predictions, which come from the first of `methods` that a model has."""

    name: str  # Statistics with the same name are computed only once.
    methods: tuple[str, ...]
    of: Callable[[Predictions], Summary]
    needs_classes: bool = True


@dataclass(frozen=True)
class Scorer:
    """A statistic, and the function that turns its totals into a score for each draw."""

    name: str
    statistic: Statistic
    finish: Callable[[Any], Array]
    limits: tuple[float, float] = (-np.inf, np.inf)  # The lowest and highest possible scores.
    # Which rows a confidence interval needs enough of: "rows" (any), "positives", "predicted
    # positives", "classes" (each of two classes determines half of the score), or "rarest class"
    # (it determines the whole score).
    rests_on: str = "rows"

    def score(self, summary: Summary) -> float:
        """Return the score of all rows."""
        if isinstance(summary, Confusion):  # The rows may have labels that the model never saw.
            _check_positive_class(self.name, summary.labels, known=False)
        if caveat := summary.caveat():
            warn(caveat)
        return float(self.scores(summary.exact())[0])

    def scores(self, totals: Any) -> Array:
        """Return the score of each draw, or NaN where it is undefined."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.finish(totals)


def _class_score(score: str, average: str, confusion: Confusion) -> Array:
    """Return precision, recall or F1 for each draw, with the given averaging over classes."""
    table = confusion.table
    if average == "binary":
        table = table[..., [label == 1 for label in confusion.labels.tolist()]]
    if average in ("binary", "micro"):
        table = table.sum(axis=2, keepdims=True)
    hits, actual, predicted = table.swapaxes(0, 1)
    weight_of_recall = {"precision": 0, "recall": 1, "f1": 0.5}[score]
    values = np.nan_to_num(hits / (weight_of_recall * actual + (1 - weight_of_recall) * predicted))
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


def _r2(sums: Array) -> Array:
    weight, away, squares, squared_errors, _ = sums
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
_SCORERS: dict[str, tuple[Statistic, Callable[[Any], Array]]] = {
    "accuracy": (_CONFUSION, partial(_class_score, "recall", "micro")),
    "balanced_accuracy": (_CONFUSION, partial(_class_score, "recall", "balanced")),
    **{
        f"{score}_{average}".removesuffix("_binary"): (
            _CONFUSION,
            partial(_class_score, score, average),
        )
        for score in ("precision", "recall", "f1")
        for average in ("binary", "macro", "micro", "weighted")
    },
    "matthews_corrcoef": (_CONFUSION, _matthews),
    "neg_log_loss": (Statistic("log", ("predict_proba",), log_losses), partial(_negated_mean, 1)),
    "neg_brier_score": (
        Statistic("brier", ("predict_proba",), brier_losses),
        partial(_negated_mean, 1),
    ),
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
}


def _limits(name: str) -> tuple[float, float]:
    if name.startswith("neg_"):
        return -np.inf, 0
    return {"r2": -np.inf, "matthews_corrcoef": -1}.get(name, 0), 1


def _rests_on(name: str) -> str:
    if name in ("precision", "recall", "f1"):
        return "predicted positives" if name == "precision" else "positives"
    if name == "balanced_accuracy" or name.endswith("_macro"):
        return "classes"
    by_rows = _SCORERS[name][0] in (_CONFUSION, _RESIDUALS) and name != "matthews_corrcoef"
    return "rows" if by_rows else "rarest class"


SCORERS = {
    name: Scorer(name, *parts, _limits(name), _rests_on(name)) for name, parts in _SCORERS.items()
}
# What k-means models score by. scikit-learn has no name for it.
_NEG_INERTIA = Scorer(
    "neg_inertia",
    Statistic("inertia", ("transform",), inertia, needs_classes=False),
    lambda sums: -sums[1],
)


def is_several(scoring: Any) -> bool:
    """Return whether `scoring` is a collection, in which case results are keyed by scorer name."""
    return isinstance(scoring, list | tuple | set | Mapping)


def named_scorings(scoring: Any) -> dict[str, Any]:
    """Check `scoring`, and map each key of the result to a scorer name, a `Metric` or None."""
    if not is_several(scoring):
        named = {"score": scoring}
    elif isinstance(scoring, Mapping):
        named = dict(scoring)
    else:
        named = {_scorer(each).name: each for each in scoring}
        if len(named) < len(scoring):
            raise SplitError(
                "Two scorers have the same name. Pass scoring as a dict, with a name for each."
            )
    if not named:
        raise SplitError("scoring is empty. Name a scorer, or leave it out.")
    for each in named.values():
        if each is not None:
            _scorer(each)
    return named


def chosen_scorers(scoring: Any, last: Stage, default: Any = None) -> dict[str, Scorer]:
    """Resolve `scoring` for an estimator that ends in the stage `last`.

    `default` is the `scoring` of a fitted search. It takes the place of the estimator's own score.
    """
    scorers = {}
    for key, given in named_scorings(scoring).items():
        given = _default(last, default) if given is None else given
        scorers[key] = scorer = _scorer(given, key)
        if scorer.statistic.needs_classes and not last.is_classifier:
            raise SplitError(f"scoring={given!r} is for classifiers. Use 'r2' or an error measure.")
        last.method(scorer.statistic.methods)
    return scorers


def _default(last: Stage, given: Any) -> Any:
    """Return the default scoring, or raise an error if it cannot be computed from summaries."""
    own = last.default_scoring() if given is None else given
    if isinstance(own, Metric) or (isinstance(own, str) and own in (*SCORERS, _NEG_INERTIA.name)):
        return own
    raise SplitError(
        f"{last.name if given is None else 'The search'} has no score that can be merged from "
        "partitions. Pass scoring=..., with a scorer's name or a dasksplit.Metric."
    )


def _scorer(given: Any, key: str = "") -> Scorer:
    if isinstance(given, Metric):
        statistic = Statistic(f"own {key}", (given.response_method,), given._summarise, False)
        name = getattr(given.per_row, "__name__", "")
        return Scorer(name if name.isidentifier() else "metric", statistic, given._finish)
    if isinstance(given, str) and given in (*SCORERS, _NEG_INERTIA.name):
        return SCORERS.get(given, _NEG_INERTIA)
    raise SplitError(
        f"scoring={given!r} cannot be merged from partitions. Write it as a dasksplit.Metric, "
        "score the result of cross_val_predict, or use one of "
        f"{listed(list(SCORERS), len(SCORERS))}."
    )


def check_binary(scorers: Mapping[str, Scorer], classes: Array | None) -> None:
    """Raise an error if a scorer needs a binary label and the classes do not fit it."""
    if classes is None:
        return
    for name in (each.name for each in scorers.values() if each.statistic.needs_classes):
        if name == "roc_auc" and len(classes) != 2:
            raise SplitError(f"'roc_auc' needs 2 classes, not {len(classes)}. Use 'roc_auc_ovr'.")
        _check_positive_class(name, classes, known=True)


def _check_positive_class(name: str, classes: Array, *, known: bool) -> None:
    """Raise an error if binary precision, recall or F1 is used without a positive class 1.

    If `known` is false, `classes` has only the labels that occurred, so a single label other than 1
    is allowed.
    """
    lacks_one = 1 not in classes.tolist() and (known or len(classes) > 1)
    if name in ("precision", "recall", "f1") and (len(classes) > 2 or lacks_one):
        raise SplitError(
            f"{name!r} needs a binary label whose positive class is 1, and the classes are "
            f"{listed(classes.tolist())}. Use '{name}_macro' or '{name}_weighted'."
        )
