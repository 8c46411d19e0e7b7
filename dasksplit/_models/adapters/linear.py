"""The base class of the linear models that are fitted exactly, from sums over all train rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import setting
from dasksplit._models.adapters.stage import Stage, with_plain_nulls
from dasksplit._models.data.features import is_number
from dasksplit._models.data.lists import spread_lists


class ExactLinear(Stage):
    """A linear model of scikit-learn that ends a pipeline."""

    needs_numbers = True

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self._most_features = setting("max-features")  # Workers may have other settings.

    def prepare(self, X: Any) -> Any:
        return with_plain_nulls(spread_lists(X))

    def matrix(self, X: Any, sets: int = 1) -> tuple[Any, pd.Index | None]:
        """Return features as a dense or CSR matrix of finite floats, and their names if any.

        `sets` is the number of coefficients that each feature gets.
        """
        names = getattr(X, "columns", None)
        if isinstance(X, pd.DataFrame) and all(map(is_number, set(X.dtypes))):
            X = X.to_numpy(np.float64)  # scikit-learn takes far longer to convert a frame.
        else:
            names = getattr(X := self.prepare(X), "columns", None)
        if np.ndim(X) == 2 and X.shape[1] * sets > self._most_features:
            times = f" for each of {sets} classes" if sets > 1 else ""
            raise SplitError(
                f"{self.name} has {X.shape[1]:,} features{times}, and an exact fit takes up to "
                f"{self._most_features:,}. Use SGDClassifier or SGDRegressor, pass "
                "max_train_rows=N to fit on a sample, or raise dasksplit.max-features."
            )
        return check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X"), names

    def _fit_on_stand_ins(self, X: Array, y: Array, names: pd.Index | None) -> None:
        """Call the estimator's own `fit` on artificial rows, and record the features' names."""
        self.estimator.fit(X, y)
        if names is not None and all(isinstance(name, str) for name in names):
            self.estimator.feature_names_in_ = np.asarray(names, object)
