"""Take a pipeline apart into steps, and put fitted stages back together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from dasksplit._models.adapters.stage import Stage, with_plain_nulls


def _with_plain_nulls(name: str) -> Any:
    """Return a method of `Pipeline` that first writes the nulls of its rows as NaN."""

    def method(self: Pipeline, X: Any, *arguments: Any, **options: Any) -> Any:
        inherited = getattr(super(PlainNullsPipeline, self), name)
        return inherited(with_plain_nulls(X, also_none=True), *arguments, **options)

    method.__name__, method.__doc__ = name, getattr(Pipeline, name).__doc__
    return available_if(lambda self: hasattr(super(PlainNullsPipeline, self), name))(method)


class PlainNullsPipeline(Pipeline):
    """A pipeline that gives its steps NaN for the nulls of text, as they got when they were fitted.

    Users' pickles name this class, so it must stay importable from here.
    """

    predict = _with_plain_nulls("predict")
    predict_proba = _with_plain_nulls("predict_proba")
    predict_log_proba = _with_plain_nulls("predict_log_proba")
    decision_function = _with_plain_nulls("decision_function")
    score = _with_plain_nulls("score")
    score_samples = _with_plain_nulls("score_samples")
    transform = _with_plain_nulls("transform")


def _can_be_taken_apart(estimator: Any) -> bool:
    # A step that resamples, as imbalanced-learn's do, works only inside its own pipeline.
    return isinstance(estimator, Pipeline) and not any(
        hasattr(step, "fit_resample") for _, step in estimator.steps
    )


def _is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def steps_of(estimator: Any) -> list[Any]:
    """Flatten a pipeline."""
    if not _can_be_taken_apart(estimator):
        return [estimator]
    return [each for _, step in estimator.steps if not _is_skipped(step) for each in steps_of(step)]


def rebuilt(template: Any, stages: Sequence[Stage]) -> Any:
    """Put fitted stages into a copy of the estimator that they came from."""
    return _filled(template, (stage.as_given() for stage in stages))


def _filled(template: Any, fitted: Iterator[Any]) -> Any:
    if _is_skipped(template):
        return template
    if not _can_be_taken_apart(template):
        return next(fitted)
    steps = [(name, _filled(step, fitted)) for name, step in template.steps]
    return clone(template).set_params(steps=steps)


def configured(estimator: Any, parameters: dict[str, Any]) -> Any:
    """Return a copy with other parameters, which may themselves be estimators."""
    return clone(estimator).set_params(**clone(parameters, safe=False))


def read_nulls_as_learned(fitted: Any) -> None:
    """Turn a plain pipeline into one that hands its steps NaN for the nulls of text."""
    if type(fitted) is Pipeline:
        fitted.__class__ = PlainNullsPipeline
