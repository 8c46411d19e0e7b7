"""An estimator that was fitted already, here or elsewhere, as a model."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from dasksplit._base.errors import SplitError
from dasksplit._models.adapters.choosing import fitted_stages
from dasksplit._models.adapters.nesting import named_scoring
from dasksplit._models.adapters.stage import comes_from
from dasksplit._models.data.arguments import ModelInputs
from dasksplit._models.model import Model
from dasksplit._models.scoring.scorers import Scorer
from dasksplit._models.training.candidates import FEATURES, check_categories, check_label


@runtime_checkable
class HoldsFitted(Protocol):
    """A search of dasksplit, which stands for its best estimator."""

    def _fitted(self) -> Fitted: ...


@dataclass(frozen=True)
class Fitted:
    """A model, and the features that it was fitted on, if it knows them."""

    model: Model
    features: list[Hashable] | None
    scoring: Any = None  # That of a search, whose best estimator the model is.

    @classmethod
    def of(cls, estimator: Any) -> Fitted:
        """Take a fitted estimator or search apart."""
        if isinstance(estimator, HoldsFitted):
            return estimator._fitted()
        stages = fitted_stages(estimator)
        model = Model(tuple(stages), stages[-1].classes if stages[-1].is_classifier else None)
        wraps = hasattr(estimator, "best_estimator_") or comes_from(estimator, "dask_ml.wrappers")
        scoring = named_scoring(estimator) if wraps else None
        return cls(model, _features(estimator, stages[0].estimator), scoring)

    def features_in(self, columns: Sequence[Hashable]) -> list[Hashable] | None:
        """Return the model's features under the names that a frame has for them."""
        if self.features is None or not comes_from(self.model.stages[0].estimator, "lightgbm"):
            return self.features
        spaced = {str(name).replace(" ", "_"): name for name in columns}
        return [name if name in columns else spaced.get(str(name), name) for name in self.features]

    def check_order(self, features: list[Hashable]) -> None:
        """Refuse to guess the order of features whose labels scikit-learn does not record."""
        unrecorded = len(features) > 1 and not all(isinstance(name, str) for name in features)
        if self.features is None and unrecorded:
            raise SplitError(
                f"This {self.model.stages[-1].name} does not know its columns, whose labels are "
                "not text. Pass features=[...], in the order in which it was fitted."
            )

    def check_columns(self, inputs: ModelInputs, scorers: dict[str, Scorer]) -> None:
        """Refuse columns that the model would misread."""
        check_label(self.model.stages[-1], scorers, inputs.columns)
        check_categories(self.model.stages, inputs.feature_types)


def _features(estimator: Any, first: Any) -> list[Hashable] | None:
    noted: list[Hashable] | None = getattr(estimator, FEATURES, None)
    names = getattr(first, "feature_names_in_", None)
    if names is None:
        return noted
    own: list[Hashable] = [str(name) for name in names]
    # They differ if the estimator was fitted again, by its own fit.
    spelled = [list(map(str, noted or ())), [str(n).replace(" ", "_") for n in noted or ()]]
    return noted if own in spelled else own  # LightGBM writes _ for a space.
