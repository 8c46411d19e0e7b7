"""Computes any scorer of scikit-learn, by gathering one split's predictions on a worker."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from dask.utils import format_bytes

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import setting
from dasksplit._models.scoring.scorer import Scorer, Statistic
from dasksplit._models.scoring.summaries import Predictions, Summary

_RESAMPLES = 200  # Each one calls the scorer on all rows.


def is_sklearn_scorer(given: Any) -> bool:
    """Return whether this is what `make_scorer` or `get_scorer` returns."""
    return callable(given) and hasattr(given, "_score_func") and hasattr(given, "_response_method")


def gathered_scorer(given: Any, name: str, key: str) -> Scorer:
    """Adapt a scorer of scikit-learn. `key` tells it from the call's other scorers."""
    methods = given._response_method
    methods = (methods,) if isinstance(methods, str) else tuple(methods)
    gather = partial(Gathered.of, given, name, setting("max-gathered-size"))
    statistic = Statistic(f"gathered {key}", methods, gather, False, gathers=True)
    return Scorer(name, statistic, np.asarray)


def refuse_large_gather(size: int, limit: int, name: str) -> None:
    """Raise an error if a split's labels and predictions take more than `limit` bytes."""
    if size > limit:
        raise SplitError(
            f"{name!r} needs a split's labels and predictions on one worker, and they take more "
            f"than {format_bytes(limit)}. Use a scorer that is merged from partitions, write it as "
            "a dasksplit.Metric, or raise dasksplit.max-gathered-size."
        )


@dataclass(frozen=True)
class Settled(Summary):
    """A score, and the scores of resamples of the buckets if there are several."""

    value: float
    resampled: Array
    warning: str | None

    def exact(self) -> Array:
        return np.array([self.value])

    def caveat(self) -> str | None:
        return self.warning


@dataclass(frozen=True)
class Gathered(Summary):
    """All labels and predictions, until `settled` scores them."""

    scorer: Any
    name: str
    limit: int
    batches: list[Predictions]

    @classmethod
    def of(cls, scorer: Any, name: str, limit: int, predictions: Predictions) -> Gathered:
        """Keep one batch of predictions."""
        return cls(scorer, name, limit, [predictions])

    def __sizeof__(self) -> int:
        return sum(each.y.nbytes + each.predicted.nbytes for each in self.batches)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        refuse_large_gather(sum(part.__sizeof__() for part in parts), first.limit, first.name)
        return cls(first.scorer, first.name, first.limit, [b for p in parts for b in p.batches])

    def _column(self, name: str) -> Any:
        parts = [getattr(batch, name) for batch in self.batches]
        return None if parts[0] is None else np.concatenate(parts)

    def settled(self, seed: int) -> Settled:
        refuse_large_gather(self.__sizeof__(), self.limit, self.name)
        y, predicted, weights, buckets = map(self._column, ("y", "predicted", "weights", "buckets"))
        model, warning = _Replay(self.batches[0]), None
        parameters = inspect.signature(self.scorer._score_func).parameters.values()
        takes_weights = any(
            p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters
        )
        if weights is not None and not takes_weights:
            weights, warning = None, f"{self.name!r} takes no sample_weight, so it is not weighted."

        def score(rows: Any) -> float:
            more = {} if weights is None else {"sample_weight": weights[rows]}
            return float(self.scorer(model, predicted[rows], y[rows], **more))

        value, resampled = score(slice(None)), []
        if buckets is not None:
            filled, codes = np.unique(buckets, return_inverse=True)
            evenly = np.full(len(filled), 1 / len(filled))
            for copies in np.random.default_rng(seed).multinomial(len(filled), evenly, _RESAMPLES):
                try:
                    resampled.append(score(np.arange(len(y)).repeat(copies[codes])))
                except ValueError:  # The resample lacks a class, for example.
                    resampled.append(np.nan)
        return Settled(value, np.array(resampled), warning)


class _Replay:
    """Stands in for the model. Its input is what it predicts."""

    def __init__(self, example: Predictions) -> None:
        self._classifies = example.classes is not None or example.method != "predict"
        self.classes_ = example.classes
        if example.y.ndim == 2:
            self.classes_ = np.tile([0, 1], (example.y.shape[1], 1))

        def replay(predicted: Array) -> Array:
            return predicted

        replay.__name__ = example.method  # scikit-learn goes by the name.
        setattr(self, example.method, replay)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("classifier" if self._classifies else "regressor", TargetTags(required=True))
