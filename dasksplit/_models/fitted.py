"""An estimator that was fitted already, here or elsewhere, as a model."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from dasksplit._frames.source import FrameSource
from dasksplit._models.adapters.choosing import fitted_stages
from dasksplit._models.candidates import check_categories, check_label
from dasksplit._models.columns import Given
from dasksplit._models.metrics import Scorer
from dasksplit._models.model import Model
from dasksplit._models.search import Search


@dataclass(frozen=True)
class Fitted:
    """A model, and the features that it was fitted on, if it knows them."""

    model: Model
    features: list[Hashable] | None

    @classmethod
    def of(cls, estimator: Any) -> Fitted:
        """Take a fitted estimator or search apart."""
        if isinstance(estimator, Search):
            return cls(cls.of(estimator._best()).model, estimator._features)
        stages = fitted_stages(estimator)
        names = getattr(stages[0].estimator, "feature_names_in_", None)
        model = Model(tuple(stages), stages[-1].classes if stages[-1].is_classifier else None)
        return cls(model, None if names is None else [str(name) for name in names])

    def check_columns(self, given: Given, scorers: dict[str, Scorer]) -> None:
        """Refuse columns that the model would misread."""
        check_label(self.model.stages[-1], scorers, given.columns)
        check_categories(self.model.stages, FrameSource(given.df).meta[given.columns.features])
