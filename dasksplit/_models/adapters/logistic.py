"""Fits `LogisticRegression` with an L2 penalty, by Newton steps that each take a pass.

A fit on a sample gives the start and an estimate of the Hessian. From there, about three passes
that sum only the gradient usually reach the solution.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._engine.running import warn_from_task
from dasksplit._models.adapters.linear import ExactLinear
from dasksplit._models.adapters.log_loss import Batch, LogLoss
from dasksplit._models.adapters.newton import Newton, Terms
from dasksplit._models.adapters.stage import FitContext, require_weight
from dasksplit._models.data.features import dense
from dasksplit._models.data.lists import require_same_width

_MOST_STEPS = 200
_LEAST_GAIN = 1e-14  # For each row. It ends a fit on classes that a plane separates.


class Logistic(ExactLinear):
    """A binary or multinomial logistic regression."""

    needs_class_counts = True

    @staticmethod
    def suits(estimator: Any) -> bool:
        """Return whether an estimator is one whose penalty is L2, or none."""
        if type(estimator) is not LogisticRegression:
            return False
        # scikit-learn 1.8 replaces `penalty` with `l1_ratio`.
        penalty = getattr(estimator, "penalty", "deprecated")
        is_l2 = penalty in ("l2", None) or (penalty != "l1" and not estimator.l1_ratio)
        return is_l2 and getattr(estimator, "multi_class", "") not in ("ovr", "multinomial")

    def check_outputs(self) -> None:
        raise SplitError(
            f"{self.name} takes one column as y. Fit a model for each column, or wrap it in "
            "MultiOutputClassifier and pass max_train_rows=N."
        )

    def check_classes(self, classes: Array) -> None:
        if self.estimator.solver == "liblinear" and len(classes) > 2:
            raise SplitError("solver='liblinear' is for two classes. Leave it out.")

    def _start(self, context: FitContext) -> None:
        assert context.classes is not None and context.class_rows is not None
        is_trained = context.class_rows > 0
        self._classes, self._class_rows = (
            context.classes[is_trained],
            context.class_rows[is_trained],
        )
        self._totals = self._class_rows

    @property
    def balances_by_weight(self) -> bool:
        """Whether `balance_by` must be called, if the rows have weights."""
        # Before scikit-learn 1.7, balancing ignores the weights.
        takes_weights = "sample_weight" in inspect.signature(compute_class_weight).parameters
        return takes_weights and isinstance(self.estimator.class_weight, str)

    def balance_by(self, totals: Array) -> None:
        """Note the total weight of each class."""
        self._totals = totals

    def codes(self, y: Array) -> Array:
        """Return the number of each row's class."""
        return np.asarray(pd.Index(self._classes).get_indexer(y))

    def class_totals(self, y: Array, weights: Array | None) -> Array:
        """Return the total weight of each class in some rows."""
        return np.bincount(self.codes(y), weights, len(self._classes))

    def batch(self, X: Any, y: Array, weights: Array | None) -> Batch:
        """Convert some rows. The result does not depend on the estimator's parameters."""
        matrix, names = self.matrix(X, self._sets)
        return Batch(matrix, self.codes(y), weights, names)

    @property
    def _sets(self) -> int:
        return len(self._classes) if len(self._classes) > 2 else 1

    def begin(self, sample: Sequence[Batch]) -> None:
        """Fit on a sample, which may be all rows."""
        for batch in sample:
            require_same_width(batch.X.shape[1], sample[0].X.shape[1])
        self._set_attributes(sample[0].X.shape[1], sample[0].names)
        self._class_weights = self._weights_of_classes()
        sampled = np.bincount(np.concatenate([batch.codes for batch in sample]))
        thinning = self._class_rows / sampled
        weights = [thinning[b.codes] * (1 if b.weights is None else b.weights) for b in sample]
        sample = [replace(batch, weights=own) for batch, own in zip(sample, weights, strict=True)]
        weight = float(sum(self._class_weights[b.codes] @ b.weights for b in sample))
        is_whole = bool((thinning == 1).all())
        if is_whole:
            require_weight(weight)

        centre = np.median(np.vstack([batch.typical_rows() for batch in sample]), axis=0)
        is_free, penalty = self._set_problem(centre), self._penalty
        if not is_whole:
            # A feature that is rare in the sample would get a wild start and a flat Hessian. So
            # penalise each one by about as much as one sampled row can pull on it.
            reach = reduce(np.maximum, (_reach(batch.X, centre) for batch in sample))
            damping = np.append(np.square(np.where(reach > 0, reach, 1)), 0)
            penalty = penalty + np.tile(damping, self._sets) * weight / sampled.sum()
        self._newton = Newton(np.zeros(len(is_free)), is_free, _LEAST_GAIN * weight, None)
        while not self._newton.is_done:
            loss = self.loss
            self._step(reduce(add, (loss.on(batch) for batch in sample)), penalty)
        if is_whole:
            self._finish()
        else:
            start, hessian = self._newton.point, self._newton.hessian if weight else None
            self._newton = Newton(start, is_free, _LEAST_GAIN * weight, hessian)
            # An outlier that the sample lacks can make its fit worse than none.
            self._newton.fall_back_on(start * 0, 2 * weight * np.log(len(self._classes)))

    def _set_attributes(self, width: int, names: pd.Index | None) -> None:
        """Let scikit-learn check the parameters and set its attributes, on a row for each class."""
        model = self.estimator
        if model.solver in ("sag", "saga", "newton-cg", "newton-cholesky"):
            self._replace(solver="lbfgs")  # The others warn about rows of zeros.
        self._fit_on_stand_ins(np.zeros((len(self._classes), width)), self._classes, names)

    def _weights_of_classes(self) -> Array:
        given = self.estimator.class_weight
        if not isinstance(given, str):
            return np.asarray(compute_class_weight(given, classes=self._classes, y=self._classes))
        totals = self._totals
        return np.divide(totals.mean(), totals, out=np.zeros(len(totals)), where=totals > 0)

    def _set_problem(self, centre: Array) -> Array:
        """Set the origin and the penalty of each entry of a point. Return which may change."""
        model = self.estimator
        strength, scaling = _strength(model), _parameter(model, "intercept_scaling") or 1
        # liblinear penalises the intercept, so the origin matters to it.
        on_intercept = strength / scaling**2 if model.solver == "liblinear" else 0
        self._origin = centre if model.fit_intercept and not on_intercept else centre * 0
        self._penalty = np.tile(np.append(np.full(len(centre), strength), on_intercept), self._sets)
        return np.tile(np.append(np.ones(len(centre), bool), bool(model.fit_intercept)), self._sets)

    @property
    def is_fitted(self) -> bool:
        """Whether no more passes are needed."""
        return self._newton.is_done

    @property
    def loss(self) -> LogLoss:
        """What the next pass must sum."""
        newton = self._newton
        return LogLoss(
            self._class_weights,
            self._origin,
            newton.point,
            newton.wants_hessian,
            newton.wants_pulls,
        )

    def update(self, terms: Terms) -> None:
        """Take a step, given the loss of all train rows."""
        if not terms.value and not terms.gradient.any() and not self._newton.point.any():
            require_weight(0)
        self._step(terms, self._penalty)
        if self.is_fitted:
            self._finish()

    def _step(self, terms: Terms, penalty: Array) -> None:
        newton, pull = self._newton, penalty * self._newton.point
        hessian = None if terms.hessian is None else np.diag(penalty)
        newton.update(terms + Terms(float(pull @ newton.point) / 2, pull, hessian))
        if newton.steps == _MOST_STEPS and not newton.is_done:
            newton.stop()
            warn_from_task(
                f"{self.name} has not converged in {_MOST_STEPS} steps. Strengthen its penalty."
            )

    def _finish(self) -> None:
        model, point = self.estimator, self._newton.point.reshape(self._sets, -1)
        if self._sets > 1:  # Adding the same to all classes changes no probability.
            point = point - point.mean(axis=0)
        model.coef_ = point[:, :-1].copy()
        if model.fit_intercept:
            model.intercept_ = point[:, -1] - model.coef_ @ self._origin
        model.n_iter_ = np.array([self._newton.steps], np.int32)
        self._newton.hessian = None


def _parameter(model: LogisticRegression, name: str) -> float | None:
    """Return a numeric parameter, or None if scikit-learn has retired it and it was not given."""
    value = getattr(model, name, None)
    return None if value == "deprecated" else value


def _strength(model: LogisticRegression) -> float:
    """Return the weight of the L2 penalty. scikit-learn 1.10 replaces `C` with its inverse."""
    if getattr(model, "penalty", "") is None:
        return 0
    inverse = _parameter(model, "C")
    return float(model.alpha if inverse is None else 1 / inverse)


def _reach(X: Any, centre: Array) -> Array:
    """Return each feature's largest distance from the centre."""
    lowest, highest = (np.ravel(dense(each)) for each in (X.min(axis=0), X.max(axis=0)))
    return np.asarray(np.maximum(highest - centre, centre - lowest))
