"""Adapts estimators with `partial_fit`, and stateless transformers."""

from __future__ import annotations

import copy
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, PolynomialFeatures, StandardScaler
from sklearn.utils import check_random_state, get_tags

from dasksplit._base.arrays import Array
from dasksplit._models.adapters.convergence import Convergence
from dasksplit._models.adapters.nesting import as_taken
from dasksplit._models.adapters.stage import (
    BatchStage,
    FitContext,
    RowOrder,
    comes_from,
    require_weight,
    weight_argument,
)
from dasksplit._models.data.lists import spread_lists

# scikit-learn's "adaptive" schedule divides the learning rate by 5 each time, and stops below 1e-6.
_COOLING, _LOWEST_RATE = 5, 1e-6


class Stateless(BatchStage):
    """A transformer that learns no more than the number and names of its columns."""

    row_order = RowOrder.ANY_ROWS

    @staticmethod
    def suits(estimator: Any) -> bool:
        """Return whether an estimator is a stateless transformer."""
        if not hasattr(estimator, "transform"):
            return False
        # scikit-learn 1.6 does not tag its hashers as stateless.
        known = isinstance(estimator, FeatureHasher | HashingVectorizer | PolynomialFeatures)
        return known or not get_tags(estimator).requires_fit

    def prepare(self, X: Any) -> Any:
        return as_taken(self.estimator, X)

    def learn(self, X: Any, y: Array, weights: Array | None) -> None:
        self.estimator.fit(self.prepare(X), y)


class _Smoothing:
    """Applies the `var_smoothing` of a `GaussianNB` using the variance of all rows.

    Its own `partial_fit` would use the variance of a single batch, and so would differ from `fit`.
    """

    def __init__(self, share: float) -> None:
        self._share, self._spread = share, StandardScaler()
        self._unsmoothed: Array | None = None

    def remove(self, estimator: Any) -> None:
        if self._unsmoothed is not None:
            estimator.var_, self._unsmoothed = self._unsmoothed, None

    def observe(self, X: Any) -> None:
        self._spread.partial_fit(X)

    def apply(self, estimator: Any) -> None:
        self.remove(estimator)
        self._unsmoothed = estimator.var_
        estimator.epsilon_ = float(self._share * self._spread.var_.max())
        estimator.var_ = estimator.var_ + estimator.epsilon_


class PartialFit(BatchStage):
    """An estimator that learns batch by batch."""

    takes_epochs = needs_numbers = True

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        adds_up = type(estimator) in (StandardScaler, MinMaxScaler, MaxAbsScaler)
        inner = estimator.estimator if comes_from(estimator, "sklearn.multiclass") else estimator
        exact = adds_up or comes_from(inner, "sklearn.naive_bayes")
        self.row_order = RowOrder.ANY_ORDER if exact else RowOrder.SHUFFLED
        self.walks_rows = any(
            comes_from(estimator, f"sklearn.{name}") for name in ("linear_model", "neural_network")
        )
        self._first_call: dict[str, Any] = {}
        self._has_small_classes = False
        self._smoothing: _Smoothing | None = None
        self._skipped = self._learned = False
        self._convergence: Convergence | None = None
        self._is_cooling = False  # Whether an adaptive learning rate is being lowered.

    @property
    def wants_more(self) -> bool:
        return self._convergence is not None and (self._is_cooling or self._convergence.wants_more)

    def prepare(self, X: Any) -> Any:
        return spread_lists(X)

    def _start(self, context: FitContext) -> None:
        inner = getattr(self.estimator, "estimator", None)  # As in SelectFromModel.
        classifies = self.is_classifier or (inner is not None and is_classifier(inner))
        if classifies and context.classes is not None:
            self._first_call = {"classes": self._classes_to_learn(context)}
            if comes_from(self.estimator, "sklearn.linear_model"):
                is_integer = context.classes.dtype.kind == "i"
                self._has_small_classes = is_integer and all(
                    abs(int(c)) < 2**7 for c in context.classes
                )
        elif classifies and context.n_outputs:
            flags = [np.arange(2)] * context.n_outputs
            is_separate = isinstance(self.estimator, MultiOutputClassifier)
            self._first_call = {"classes": flags if is_separate else np.arange(context.n_outputs)}
        if context.open_ended_rows and self.row_order is RowOrder.SHUFFLED:
            self._convergence = Convergence(self.estimator, context.open_ended_rows)
            if comes_from(self.estimator, "sklearn.neural_network"):
                # With an integer seed, a batch would be cut into the same minibatches in every
                # epoch. A RandomState advances from call to call.
                seed = copy.deepcopy(self.estimator.random_state)
                self._replace(random_state=None if seed is None else check_random_state(seed))
        self._balance_classes(context)
        share = self.estimator.var_smoothing if type(self.estimator) is GaussianNB else None
        if isinstance(share, Real) and float(share) > 0:
            self._smoothing = _Smoothing(float(share))
            self._replace(var_smoothing=0.0)
        if context.shuffled and comes_from(self.estimator, "sklearn.linear_model"):
            # The batches are already shuffled, and shuffling one again would take as long as
            # training on it.
            self._replace(shuffle=False)

    def _classes_to_learn(self, context: FitContext) -> Any:
        """Return the `classes` argument for the first call of `partial_fit`.

        Naive Bayes could predict a class that has no train rows as the most likely one. Such
        classes are therefore left out, unless the user has set priors.
        """
        assert context.classes is not None and context.class_rows is not None
        has_priors = any(
            getattr(self.estimator, n, None) is not None for n in ("priors", "class_prior")
        )
        if has_priors or not comes_from(self.estimator, "sklearn.naive_bayes"):
            return context.classes
        return context.classes[np.flatnonzero(context.class_rows)]

    def learn(self, X: Any, y: Array, weights: Array | None) -> None:
        X = self.prepare(X)
        if self._convergence and self._learned:
            self._convergence.observe(self.estimator, X, y)
        if self._smoothing:
            self._smoothing.remove(self.estimator)
        if weights is not None and not weights.any():
            self._skipped = True  # The batch has no effect, and scikit-learn would reject it.
        else:
            # Each call sorts the labels, which is four times as fast for single bytes.
            y = y.astype(np.int8) if self._has_small_classes else y
            self.estimator.partial_fit(X, y, **self._first_call, **weight_argument(weights))
            self._first_call, self._learned = {}, True
        if self._smoothing:
            self._smoothing.observe(X)

    def end_pass(self) -> bool:
        if self._skipped:
            require_weight(self._learned)
        if self._smoothing and self._learned:
            self._smoothing.apply(self.estimator)
        if self._convergence:
            self._convergence.epochs += 1
            self._cool_down(self._convergence)
        return True

    def _cool_down(self, convergence: Convergence) -> None:
        """Lower an adaptive learning rate once the score stops improving.

        scikit-learn does this in `fit`, but not in `partial_fit`.
        """
        model = self.estimator
        is_adaptive = hasattr(model, "eta0") and getattr(model, "learning_rate", "") == "adaptive"
        if is_adaptive and (self._is_cooling or not convergence.wants_more):
            self._is_cooling = model.eta0 > _LOWEST_RATE and convergence.epochs < model.max_iter
            if self._is_cooling:
                self._replace(eta0=model.eta0 / _COOLING)
            else:
                convergence.stop()


class Incremental(PartialFit):
    """Trains the estimator inside dask-ml's `Incremental`, following the wrapper's settings."""

    def __init__(self, wrapper: Any) -> None:
        super().__init__(getattr(wrapper, "estimator_", wrapper.estimator))
        self._wrapper = clone(wrapper)

    def default_scoring(self) -> Any:
        return self._wrapper.scoring or super().default_scoring()

    def order_with(self, shuffle: bool) -> RowOrder:
        return super().order_with(shuffle and self._wrapper.shuffle_blocks)

    def partition_order(self, npartitions: int, epoch: int) -> list[int]:
        if not self._wrapper.shuffle_blocks:
            return super().partition_order(npartitions, epoch)
        rng = check_random_state(copy.deepcopy(self._wrapper.random_state))
        return list([rng.permutation(npartitions) for _ in range(epoch + 1)][-1].tolist())

    def as_given(self) -> Any:
        inner, wrapper = super().as_given(), clone(self._wrapper)
        learned = {name: value for name, value in vars(inner).items() if name.endswith("_")}
        vars(wrapper).update(learned, estimator_=inner)
        return wrapper
