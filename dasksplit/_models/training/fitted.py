"""Wraps an estimator that is already fitted, by dasksplit or not, as a `Model`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from dasksplit._base.errors import SplitError
from dasksplit._models.adapters.choosing import fitted_stages
from dasksplit._models.adapters.nesting import named_scoring, output_count
from dasksplit._models.adapters.stage import comes_from
from dasksplit._models.data.arguments import ModelInputs
from dasksplit._models.model import Model
from dasksplit._models.scoring.scorer import Scorer
from dasksplit._models.scoring.summaries import other_outputs
from dasksplit._models.training.candidates import FEATURES, OUTPUTS, check_categories, check_label
from dasksplit._sources.tables import Table, as_frame, is_in_memory, memory_source


@runtime_checkable
class HoldsFitted(Protocol):
    """A dasksplit search, which is scored through its best estimator."""

    def _fitted(self) -> Fitted: ...


@dataclass(frozen=True)
class Fitted:
    """A fitted model, with the features that it was fitted on if those are known."""

    model: Model
    features: list[Hashable] | None
    scoring: Any = None  # The `scoring` argument of the search or wrapper that the model came from.
    outputs: list[Hashable] = field(default_factory=list)  # The labels, if there are several.

    @classmethod
    def of(cls, estimator: Any) -> Fitted:
        """Divide a fitted estimator, or the best estimator of a search, into stages."""
        if isinstance(estimator, HoldsFitted):
            return estimator._fitted()
        stages = fitted_stages(estimator)
        last, best = stages[-1], getattr(estimator, "best_estimator_", estimator)
        outputs = getattr(best, OUTPUTS, None) or list(range(output_count(last.estimator)))
        outputs = outputs if len(outputs) > 1 else []
        model = Model(tuple(stages), last.classes if last.is_classifier and not outputs else None)
        wraps = hasattr(estimator, "best_estimator_") or comes_from(estimator, "dask_ml.wrappers")
        scoring = named_scoring(estimator) if wraps else None
        return cls(model, _features(estimator, stages[0].estimator), scoring, outputs)

    def inputs(self, df: Table, y: Any, features: Any, *others: Any, **options: Any) -> ModelInputs:
        """Resolve the columns of a table. The default features are those of the fit."""
        if features is not None:
            return ModelInputs.of(df, y, features, *others, **options)
        df = df if is_in_memory(df) else as_frame(df)
        columns = (
            memory_source(df).stored_columns if is_in_memory(df) else list(as_frame(df).columns)
        )
        inputs = ModelInputs.of(df, y, self._features_in(columns), *others, **options)
        self._check_order(inputs.columns.features)
        return inputs

    def _features_in(self, columns: Sequence[Hashable]) -> list[Hashable] | None:
        """Return the model's features as `columns` spells them.

        LightGBM replaces spaces in feature names with underscores, and this undoes that.
        """
        if self.features is None or not comes_from(self.model.stages[0].estimator, "lightgbm"):
            return self.features
        spaced = {str(name).replace(" ", "_"): name for name in columns}
        return [name if name in columns else spaced.get(str(name), name) for name in self.features]

    def _check_order(self, features: list[Hashable]) -> None:
        """Raise an error if the order of the features would have to be guessed.

        scikit-learn records the column names only if they are all strings.
        """
        unrecorded = len(features) > 1 and not all(isinstance(name, str) for name in features)
        if self.features is None and unrecorded:
            raise SplitError(
                f"This {self.model.stages[-1].name} does not know its columns, whose labels are "
                "not text. Pass features=[...], in the order in which it was fitted."
            )

    def check_columns(self, inputs: ModelInputs, scorers: dict[str, Scorer]) -> None:
        """Check that the model can use these columns."""
        check_label(self.model.stages[-1], scorers, inputs.columns)
        check_categories(self.model.stages, inputs.feature_types)
        if (
            self.outputs
            and inputs.columns.labels
            and len(inputs.columns.labels) != len(self.outputs)
        ):
            raise other_outputs()


def _features(estimator: Any, first: Any) -> list[Hashable] | None:
    """Return the features that an estimator was fitted on, or None if they were not recorded."""
    noted: list[Hashable] | None = getattr(estimator, FEATURES, None)
    names = getattr(first, "feature_names_in_", None)
    if names is None:
        return noted
    own: list[Hashable] = [str(name) for name in names]
    # The two lists differ if the user has since refitted the estimator with its own `fit`. Then the
    # estimator's list is the current one.
    spelled = [list(map(str, noted or ())), [str(n).replace(" ", "_") for n in noted or ()]]
    is_spread = noted and {str(name).rpartition(".")[0] for name in own} & {
        *spelled[0],
        *spelled[1],
    }
    return noted if own in spelled or is_spread else own  # LightGBM writes spaces as underscores.
