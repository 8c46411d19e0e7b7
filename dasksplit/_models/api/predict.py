"""Predicts the rows of a table with a fitted model, lazily."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from dasksplit._frames.source import FrameSource
from dasksplit._models.api.prediction_views import check_method, like_table, predict_lazily
from dasksplit._sources.tables import Table, for_predictions


def predict(
    model: Any, df: Table, *, features: Sequence[Hashable] | None = None, method: str = "predict"
) -> Any:
    """Predict each row of a table with a fitted model. Needs the ``ml`` extra.

    Parameters
    ----------
    model : fitted estimator or search
        Any fitted estimator with scikit-learn's methods, wherever it was fitted.
    df : table
        A Dask frame, a `Dataset`, a path or URL, a pandas or Polars DataFrame, a Polars LazyFrame,
        or an Arrow table.
    features : list of str, optional
        The feature columns. By default, those that the model was fitted on, or all columns if it
        has not recorded them.
    method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}
        The model's method to call. The default is ``"predict"``.

    Returns
    -------
    Series or DataFrame
        A pandas object if `df` is in memory, and otherwise a lazy Dask object with the divisions of
        `df`. It has the rows and index of `df`. It is a DataFrame if the method gives a column for
        each class, or the label has several columns.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from sklearn.linear_model import LogisticRegression
    >>> import dasksplit as ds
    >>> df = dd.from_dict({"a": [1.0, 2.0, 8.0, 9.0], "y": [0, 0, 1, 1]}, npartitions=2)
    >>> model = ds.fit(LogisticRegression(), df, "y")
    >>> df.assign(predicted=ds.predict(model, df)).predicted.compute().tolist()
    [0, 0, 1, 1]
    """
    from dasksplit._models.training.candidates import check_categories
    from dasksplit._models.training.fitted import Fitted

    check_method(method)
    fitted = Fitted.of(model)
    fitted.model.stages[-1].method([method])
    inputs = fitted.inputs(for_predictions(df), None, features)
    check_categories(fitted.model.stages, inputs.feature_types)
    source, names = FrameSource(inputs.df), inputs.columns.features
    return like_table(predict_lazily(source, names, fitted, method), df)
