"""Takes a pipeline apart into steps, and rebuilds it from the fitted stages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from dasksplit._models.adapters.stage import Stage, with_plain_nulls


def _with_plain_nulls(name: str) -> Any:
    """Wrap a method of `Pipeline` so that it first converts the nulls in `X` to NaN."""

    def method(self: Pipeline, X: Any, *arguments: Any, **options: Any) -> Any:
        inherited = getattr(super(PlainNullsPipeline, self), name)
        return inherited(with_plain_nulls(X, also_none=True), *arguments, **options)

    method.__name__, method.__doc__ = name, getattr(Pipeline, name).__doc__
    return available_if(lambda self: hasattr(super(PlainNullsPipeline, self), name))(method)


class PlainNullsPipeline(Pipeline):
    """A pipeline that converts nulls in text and boolean columns to NaN, as was done in its fit.

    Users' pickles refer to this class by name, so it must stay importable from this module.
    """

    predict = _with_plain_nulls("predict")
    predict_proba = _with_plain_nulls("predict_proba")
    predict_log_proba = _with_plain_nulls("predict_log_proba")
    decision_function = _with_plain_nulls("decision_function")
    score = _with_plain_nulls("score")
    score_samples = _with_plain_nulls("score_samples")
    transform = _with_plain_nulls("transform")


def _can_be_taken_apart(estimator: Any) -> bool:
    # A resampling step, such as imbalanced-learn's, works only inside its own pipeline.
    return isinstance(estimator, Pipeline) and not any(
        hasattr(step, "fit_resample") for _, step in estimator.steps
    )


def _is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def steps_of(estimator: Any) -> list[Any]:
    """Return the steps of a pipeline, flattening nested ones and omitting skipped steps."""
    if not _can_be_taken_apart(estimator):
        return [estimator]
    return [each for _, step in estimator.steps if not _is_skipped(step) for each in steps_of(step)]


def rebuilt(template: Any, stages: Sequence[Stage]) -> Any:
    """Put fitted stages into a copy of the estimator that they came from."""
    return _filled(template, (stage.as_given() for stage in stages))


def _filled(template: Any, fitted: Iterator[Any]) -> Any:
    """Copy the structure of `template`, replacing each step with the next fitted estimator."""
    if _is_skipped(template):
        return template
    if not _can_be_taken_apart(template):
        return next(fitted)
    steps = [(name, _filled(step, fitted)) for name, step in template.steps]
    return clone(template).set_params(steps=steps)


def configured(estimator: Any, parameters: dict[str, Any]) -> Any:
    """Return a clone with these parameters set. Parameters that are estimators are cloned too."""
    return clone(estimator).set_params(**clone(parameters, safe=False))


def read_nulls_as_learned(fitted: Any) -> None:
    """Change a plain `Pipeline` into a `PlainNullsPipeline`, in place."""
    if type(fitted) is Pipeline:
        fitted.__class__ = PlainNullsPipeline
