"""Chooses the adapter for each step of an estimator."""

from __future__ import annotations

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils.validation import check_is_fitted

from dasksplit._base.errors import SplitError
from dasksplit._models.adapters.columns import ByColumn, branches_of
from dasksplit._models.adapters.encoders import Encoder
from dasksplit._models.adapters.external_memory import ExternalMemory
from dasksplit._models.adapters.frozen import Frozen
from dasksplit._models.adapters.imputers import FILLERS, Imputer
from dasksplit._models.adapters.in_memory import InMemory
from dasksplit._models.adapters.incremental import Incremental, PartialFit, Stateless
from dasksplit._models.adapters.least_squares import LeastSquares
from dasksplit._models.adapters.logistic import Logistic
from dasksplit._models.adapters.nested_search import NestedSearch
from dasksplit._models.adapters.nesting import cross_fitter, parts_of
from dasksplit._models.adapters.on_dask import DaskLightGBM, DaskLinear, DaskXGBoost, OnDask
from dasksplit._models.adapters.pipelines import steps_of
from dasksplit._models.adapters.stage import BatchStage, Stage, comes_from

_ON_DASK: dict[str, type[Stage]] = {
    "xgboost.dask": DaskXGBoost,
    "lightgbm.dask": DaskLightGBM,
    "dask_ml.linear_model": DaskLinear,
    "dask_ml.preprocessing": OnDask,
    "dask_ml.impute": OnDask,
    "dask_ml.decomposition": OnDask,
}


def stages_of(estimator: Any, on_all_rows: bool = False) -> list[Stage]:
    """Return a stage for each step of a pipeline, or a single stage for any other estimator.

    With `on_all_rows`, the last step avoids a sample if there is a way.
    """
    if NestedSearch.suits(estimator):
        return [NestedSearch(estimator, stages_of(estimator.estimator))]
    steps = steps_of(estimator)
    if not steps or any(isinstance(step, type) or not hasattr(step, "fit") for step in steps):
        raise TypeError(
            f"estimator must be an estimator instance, such as SGDClassifier(), not {estimator!r}."
        )
    stages = [_stage(step) for step in steps]
    if on_all_rows and not any(stage.takes_sample for stage in stages[:-1]):
        for adapter in (LeastSquares, Logistic, ExternalMemory):
            if adapter.suits(steps[-1]):
                stages[-1] = adapter(steps[-1])
    if isinstance(stages[-1], InMemory) or (_cross_fitter(stages) and _fits_in_memory(stages[-1])):
        # Fit the first step that needs a sample, and all steps after it, on the same sample, as an
        # ordinary pipeline would.
        first = next(at for at, stage in enumerate(stages) if isinstance(stage, InMemory))
        stages[first:] = map(InMemory, steps[first:])
    return stages


def _cross_fitter(stages: list[Stage]) -> str | None:
    """Return the name of a transformer that may cross-fit, such as `TargetEncoder`, or None.

    Such a transformer avoids leaking the label only in `fit_transform`. The later steps must
    therefore be trained on that output, and so on the same rows.
    """
    parts = (cross_fitter(each.estimator) for each in stages[:-1] if isinstance(each, InMemory))
    return next((type(part).__name__ for part in parts if part is not None), None)


def _fits_in_memory(stage: Stage) -> bool:
    """Return whether a stage could be fitted on a sample instead, with its plain `fit`."""
    return not isinstance(stage, OnDask | Incremental)


def check_cross_fitting(stages: list[Stage]) -> None:
    """Raise an error if the last stage would train on features that leak each row's label."""
    if (name := _cross_fitter(stages)) and not isinstance(stages[-1], InMemory):
        raise SplitError(
            f"{name} may leak the label unless the steps after it are fitted in memory on the same "
            "rows, and a Dask estimator cannot be fitted that way. End the pipeline with a plain "
            "estimator, and pass max_train_rows=N."
        )


def _stage(step: Any) -> Stage:
    """Wrap one step in the adapter for its family. The fallback is to fit it on a sample."""
    if isinstance(step, FrozenEstimator):
        return Frozen(step, _stage(steps_of(step.estimator)[0]).reads_values)
    if comes_from(step, "dask_ml.wrappers"):
        streams = hasattr(step, "shuffle_blocks") and hasattr(step.estimator, "partial_fit")
        return Incremental(step) if streams else InMemory(step)
    for module, adapter in _ON_DASK.items():
        if comes_from(step, module):
            return adapter(step)
    # A subclass may learn something different, so match the exact classes only.
    if type(step) in (OneHotEncoder, OrdinalEncoder):
        return Encoder(step)
    if type(step) is SimpleImputer and step.strategy in FILLERS:
        return Imputer(step)
    if type(step) is ColumnTransformer:
        return _by_column(step)
    if hasattr(step, "__sklearn_tags__"):
        if Stateless.suits(step):
            return Stateless(step)
        # A wrapper's `partial_fit` would be forwarded through a frozen estimator, and would train
        # the estimator inside it.
        holds_frozen = any(isinstance(part, FrozenEstimator) for part in parts_of(step))
        if hasattr(step, "partial_fit") and not holds_frozen and not _stops_early(step):
            return PartialFit(step)
    return InMemory(step)


def _stops_early(step: Any) -> bool:
    """Tell whether an estimator holds out rows of its own, which its `partial_fit` refuses."""
    return hasattr(step, "partial_fit") and getattr(step, "early_stopping", False) is True


def _by_column(transformer: Any) -> Stage:
    """Adapt a `ColumnTransformer`. It needs a sample unless all its steps can learn in batches."""
    branches: dict[str, list[BatchStage]] = {}
    for name, branch in branches_of(transformer).items():
        stages = [_stage(step) for step in steps_of(branch)]
        branches[name] = [stage for stage in stages if isinstance(stage, BatchStage)]
        if len(branches[name]) < len(stages):
            return InMemory(transformer)
    return ByColumn(transformer, branches)


def needs_sample(stage: Stage) -> SplitError:
    """Return the error for a stage that cannot be fitted without `max_train_rows`."""
    step, name = stage.estimator, stage.name
    while type(step) is ColumnTransformer:
        inner = [each for branch in branches_of(step).values() for each in steps_of(branch)]
        step = next((each for each in inner if not isinstance(_stage(each), BatchStage)), None)
        name = name if step is None else f"In a ColumnTransformer, {type(step).__name__}"
    sample = "Pass max_train_rows=N to fit it on a random sample of the train rows"
    if _stops_early(stage.estimator):
        return SplitError(
            f"{name} would need all rows in memory for early_stopping=True. Leave that out, and "
            "training stops once it converges, or as validation_size of dasksplit.fit says. "
            "Or pass max_train_rows=N to fit it on a random sample of the train rows."
        )
    for is_kind, parameters in (
        (type(step) is LogisticRegression, "with an L2 penalty, which is l1_ratio=0"),
        (comes_from(step, "xgboost"), "if it is xgboost's own, with trees and tree_method='hist'"),
    ):
        if is_kind:
            return SplitError(f"{name} learns from all rows only {parameters}. {sample}.")
    if hasattr(stage.estimator, "transform") and not hasattr(stage.estimator, "predict"):
        return SplitError(
            f"{name} would be fitted on all rows in memory. {sample}, or use a transformer with "
            "partial_fit. If it learns nothing, wrap it in FunctionTransformer."
        )
    return SplitError(
        f"{name} would need all rows in memory. {sample}, or use an estimator that learns from "
        "all rows: Ridge, Lasso, LogisticRegression with an L2 penalty, xgboost's trees with "
        "tree_method='hist', any with partial_fit, or a Dask estimator."
    )


def fitted_stages(estimator: Any) -> list[Stage]:
    """Return the stages of an estimator that must be fitted already."""
    # Unwrap a scikit-learn search, and a dask-ml wrapper that only parallelises prediction.
    estimator = getattr(estimator, "best_estimator_", estimator)
    if comes_from(estimator, "dask_ml.wrappers") and not hasattr(estimator, "shuffle_blocks"):
        estimator = estimator.estimator
    stages = stages_of(estimator)
    if hasattr(last := stages[-1].estimator, "__sklearn_tags__"):
        try:
            check_is_fitted(last)
        except NotFittedError:
            raise SplitError(
                f"This {stages[-1].name} is not fitted. Pass what dasksplit.fit returns."
            ) from None
    return stages
