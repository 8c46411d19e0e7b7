"""Fits `LinearRegression`, `Ridge`, `Lasso` and `ElasticNet` from sums of products.

Their losses depend on the rows only through those sums. So a few artificial rows with the same sums
have the same solution, and scikit-learn's own `fit` finds it from them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._models.adapters.linear import ExactLinear
from dasksplit._models.adapters.products import Products
from dasksplit._models.adapters.stage import require_weight
from dasksplit._models.data.features import is_number

_ROUNDING = 1e-13  # Below this share of the largest, a variance is taken for rounding error.
_TOLERANCE = 1e-10
_LEAST_RESIDUAL = 1e-5  # A smaller share of its terms would leave it under ten exact digits.
_MOST_OPERATIONS = 10**10  # For coordinate descent.


@dataclass(frozen=True)
class RowSums:
    """The products of the features and the labels of some rows."""

    products: Products
    names: pd.Index | None
    label_shape: tuple[int, ...]  # Empty for one label.
    is_sparse: bool

    def __add__(self, other: RowSums) -> RowSums:
        return replace(self, products=self.products + other.products)

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.products.origin) - int(np.prod(self.label_shape))

    @cached_property
    def centred_rows(self) -> Array:
        """A few rows of features and labels whose products are those of the centred data."""
        require_weight(self.products.weight)
        table, width = self.products.table, self.width
        sums = table[-1, :-1]
        table = table[:-1, :-1] - np.outer(sums, sums / self.products.weight)
        # With equal scales, a large feature cannot hide the others below its rounding error.
        scales = np.sqrt(table.diagonal()[:width].clip(0))
        inverse = np.divide(1, scales, out=np.zeros(width), where=scales > 0)
        variances, directions = np.linalg.eigh(table[:width, :width] * np.outer(inverse, inverse))
        kept = variances > _ROUNDING * variances.max()
        spreads, directions = np.sqrt(variances[kept])[:, None], directions[:, kept].T
        rows = np.zeros((width + 1, len(table)))
        rows[: len(spreads), :width] = spreads * directions * scales
        rows[: len(spreads), width:] = (directions * inverse) @ table[:width, width:] / spreads
        unexplained = table.diagonal()[width:] - np.square(rows[:, width:]).sum(axis=0)
        rows[-1, width:] = np.sqrt(unexplained.clip(0))
        return rows


class LeastSquares(ExactLinear):
    """A linear regressor with a squared loss."""

    @staticmethod
    def suits(estimator: Any) -> bool:
        """Return whether an estimator is one of these. A subclass may learn something else."""
        return type(estimator) in (LinearRegression, Ridge, Lasso, ElasticNet)

    def sums(self, X: Any, y: Array, weights: Array | None) -> RowSums:
        """Sum one batch. The result does not depend on the estimator's parameters."""
        if not is_number(y.dtype) or not np.isfinite(y).all():
            raise SplitError(f"{self.name} needs a label of finite numbers. Convert or filter it.")
        (matrix, names), labels = self.matrix(X), y.reshape(len(y), -1).astype(np.float64)
        if sparse.issparse(matrix):
            both = sparse.hstack([matrix, labels], format="csr")
        else:
            both = np.hstack([matrix, labels])
        return RowSums(Products.of(both, weights), names, y.shape[1:], sparse.issparse(matrix))

    def fit(self, sums: RowSums) -> None:
        """Fit on the sums of all train rows."""
        model, rows, width = self.estimator, sums.centred_rows, sums.width
        weight, means, has_intercept = (
            sums.products.weight,
            sums.products.means,
            model.fit_intercept,
        )
        if not has_intercept:
            rows = np.vstack([rows, np.sqrt(weight) * means])
        self._replace(fit_intercept=False)
        if isinstance(model, ElasticNet):
            rows = rows * np.sqrt(len(rows) / weight)  # Its loss is a mean, and not a sum.
            most = max(model.max_iter, min(_MOST_OPERATIONS // rows.size, 10**6))
            self._replace(tol=min(model.tol, _TOLERANCE), max_iter=most, precompute=False)
        elif isinstance(model, Ridge):
            self._replace(solver="cholesky", positive=False)  # It suits features of any scale.
        elif sums.is_sparse and hasattr(model, "tol"):
            self._replace(tol=_ROUNDING)  # For dense rows, `tol` cuts off narrow directions.
        labels = rows[:, width:].reshape(-1, *sums.label_shape)
        self._fit_on_stand_ins(rows[:, :width].copy(), labels.copy(), sums.names)
        if self._replaced.get("positive"):
            model.coef_ = _positive_ridge(rows, width, model.alpha).reshape(model.coef_.shape)
        if has_intercept:
            intercept = means[width:] - model.coef_ @ means[:width]
            model.intercept_ = intercept if sums.label_shape else intercept[0]

    def errors_on(self, sums: RowSums) -> Array | None:
        """Return the weight of other rows, and the sums of y, y², the error and its square.

        The label y is measured from an origin. The result is None if it would be inexact.
        """
        model, table, origin = self.estimator, sums.products.table, sums.products.origin
        if sums.label_shape:
            return None
        at_origin = origin[-1] - model.coef_ @ origin[:-1] - model.intercept_
        error = np.concatenate([-model.coef_, [1, at_origin]])
        squares, largest = error @ table @ error, np.abs(error) @ np.sqrt(table.diagonal())
        if not squares > _LEAST_RESIDUAL * largest**2:
            return None
        return np.array([table[-1, -1], table[-1, -2], table[-2, -2], error @ table[-1], squares])

    def call(self, method: str, X: Any) -> Any:
        # scikit-learn's checks take longer than the product. They are needed only for bad input,
        # which shows in the result.
        if method == "predict" and isinstance(X, pd.DataFrame) and (X.dtypes == np.float64).all():
            result = np.asarray(X) @ self.estimator.coef_.T + self.estimator.intercept_
            if np.isfinite(result.sum()):
                return result
        return super().call(method, X)


def _positive_ridge(rows: Array, width: int, alpha: Any) -> Array:
    """Solve for coefficients of 0 or more, exactly. scikit-learn stops early on uneven scales."""
    coefficients = []
    for label, own in zip(rows.T[width:], np.resize(alpha, rows.shape[1] - width), strict=True):
        X = np.vstack([rows[:, :width], np.sqrt(own) * np.eye(width)])
        scales = np.linalg.norm(X, axis=0).clip(np.finfo(float).tiny)
        coefficients.append(nnls(X / scales, np.append(label, np.zeros(width)))[0] / scales)
    return np.array(coefficients)
