"""Sums of products of columns, which stay accurate for columns that are far from zero."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dasksplit._base.arrays import Array
from dasksplit._models.data.features import dense
from dasksplit._models.data.lists import require_same_width


@dataclass(frozen=True)
class Products:
    """The weighted sum of the product of each pair of columns, measured from `origin`.

    The table has a last row and column for a constant 1. They hold the plain sums and the weight.
    """

    origin: Array
    table: Array

    @classmethod
    def of(cls, X: Any, weights: Array | None) -> Products:
        """Sum the rows of a dense or CSR matrix of floats."""
        rows, width = X.shape
        typical = 0 if weights is None else int(np.abs(weights).argmax())
        if sparse.issparse(X):
            # A column that has a zero is not far from it, so only the full columns are shifted.
            moved = sparse.csr_array(X, copy=True)
            moved.sum_duplicates()
            is_full = np.bincount(moved.indices, minlength=width) == rows
            origin = np.where(is_full, moved[[typical]].toarray()[0], 0)
            moved.data -= origin[moved.indices]
        else:
            origin = X[typical].copy()
            moved = X - origin
        table = np.empty((width + 1, width + 1))
        table[:-1, :-1] = dense(moved.T @ (moved if weights is None else moved * weights[:, None]))
        weights = np.ones(rows) if weights is None else weights
        table[-1] = table[:, -1] = np.append(weights @ moved, weights.sum())
        return cls(origin, table)

    @property
    def weight(self) -> float:
        """The total weight of the rows."""
        return float(self.table[-1, -1])

    @property
    def means(self) -> Array:
        """The weighted mean of each column."""
        return np.asarray(self.origin + self.table[-1, :-1] / self.weight)

    def about(self, origin: Array) -> Array:
        """Return the table as measured from another origin."""
        require_same_width(len(origin), len(self.origin))
        shift = np.append(self.origin - origin, 0)
        half = np.outer(shift, self.table[-1] + self.weight / 2 * shift)
        return np.asarray(self.table + half + half.T)

    def __add__(self, other: Products) -> Products:
        light, heavy = sorted((self, other), key=lambda each: abs(each.weight))
        return Products(heavy.origin, heavy.table + light.about(heavy.origin))
