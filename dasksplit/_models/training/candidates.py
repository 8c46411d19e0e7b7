"""Check estimators against the arguments and the data, fit them and score them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._columns.key import learned
from dasksplit._frames.collections import has_unknown_categories
from dasksplit._frames.source import FrameSource
from dasksplit._models.adapters.choosing import check_cross_fitting, needs_sample, stages_of
from dasksplit._models.adapters.columns import warn_of_missed_text
from dasksplit._models.adapters.inner_cv import check_inner_searches, inner_searches
from dasksplit._models.adapters.nesting import parts_of
from dasksplit._models.adapters.pipelines import read_nulls_as_learned, rebuilt
from dasksplit._models.adapters.stage import FitStrategy, Stage, comes_from
from dasksplit._models.data.arguments import FitOptions, ModelInputs
from dasksplit._models.data.counts import Folds
from dasksplit._models.data.cv import (
    Cv,
    listed_readers,
    plan_of,
    planned_readers,
    warn_of_spare_parts,
)
from dasksplit._models.data.features import matrix_type
from dasksplit._models.data.readers import Columns, SplitReader
from dasksplit._models.data.whole_groups import require_whole_groups
from dasksplit._models.model import Model
from dasksplit._models.scoring.evaluate import Outcome, ScoreOptions, ScoreRequest, evaluate
from dasksplit._models.scoring.scorers import Scorer, check_binary, chosen_scorers
from dasksplit._models.training.trainer import Trainer

# Where a fitted clone notes its features: scikit-learn records only labels that are text.
FEATURES = "_dasksplit_features"


@dataclass
class Candidate:
    """An estimator, its stages, and what it is scored by."""

    estimator: Any
    stages: list[Stage]
    scorers: dict[str, Scorer] = field(default_factory=dict)
    features: list[Hashable] | None = None  # Known once the columns are checked.
    reads_na: bool = False  # Whether some of those are text or booleans whose null is `pandas.NA`.

    @classmethod
    def of(cls, estimator: Any, options: FitOptions) -> Candidate:
        """Take an estimator apart, and refuse what cannot be fitted."""
        if any(comes_from(part, "dasksplit._models.api.search") for part in parts_of(estimator)):
            raise SplitError(
                "A search of dasksplit cannot be fitted inside another call. For nested "
                "cross-validation, loop over plan.split(df), fit the search on each train side, "
                "and score it on the test side."
            )
        stages = stages_of(estimator)
        check_cross_fitting(stages)
        for stage in stages:
            if stage.strategy is FitStrategy.SAMPLE and options.max_train_rows is None:
                raise needs_sample(stage)
            stage.check_ready()
        return cls(estimator, stages)

    @property
    def last(self) -> Stage:
        """The stage that predicts."""
        return self.stages[-1]

    def score_by(self, scoring: Any) -> None:
        """Choose the scorers."""
        self.scorers = chosen_scorers(scoring, self.last)

    def check_columns(self, inputs: ModelInputs) -> None:
        """Refuse columns that the stages would misread."""
        check_label(self.last, self.scorers, inputs.columns)
        if inputs.columns.weight is not None:
            self.last.check_weights()
        features = inputs.feature_types
        check_categories(self.stages, features)
        warn_of_missed_text(self.stages[0].estimator, features)
        self.features = inputs.columns.features
        self.reads_na = any(
            getattr(t, "na_value", None) is pd.NA and t.kind in "OUb" for t in features.dtypes
        )
        for stage in self.stages if inputs.columns.keeps_keys else ():
            if stage.strategy is FitStrategy.SAMPLE:
                check_inner_searches(stage.estimator)
        if len(self.stages) == 1 and self.last.needs_numbers:
            matrix_type(features)

    def check_classes(self, folds: Folds) -> None:
        """Refuse classes that the estimator or a scorer would misread."""
        if self.last.is_classifier and folds.classes is not None:
            self.last.check_classes(folds.classes)
            check_binary(self.scorers, folds.classes)

    def as_given(self, model: Model) -> Any:
        """Return a fitted clone of the estimator."""
        fitted = rebuilt(self.estimator, model.stages)
        if self.reads_na:
            read_nulls_as_learned(fitted)
        setattr(fitted, FEATURES, self.features)
        return fitted


def check_label(last: Stage, scorers: dict[str, Scorer], columns: Columns) -> None:
    """Refuse to go without a label that the estimator or a scorer needs."""
    scored = any(each.statistic.name == "residuals" for each in scorers.values())
    if columns.label is None and (last.needs_label or scored):
        raise SplitError(f"y must be one column, not None: {last.name} or its score needs it.")


def check_categories(stages: Sequence[Stage], features: pd.DataFrame) -> None:
    """Refuse categories that each file numbers for itself, where a stage may use those numbers."""
    unknown = [name for name, column in features.items() if has_unknown_categories(column)]
    if unknown and (not stages[0].reads_values or stages[-1].reads_codes):
        raise SplitError(
            f"The categories of {listed(unknown)} may differ between partitions. "
            f"Unify them first, with df = df.categorize({unknown})."
        )


def check_options(candidates: Sequence[Candidate], options: FitOptions) -> None:
    """Refuse, or warn of, arguments that no candidate has a use for."""
    name = candidates[0].last.name
    if (options.epochs or 1) > 1 and not any(each.last.takes_epochs for each in candidates):
        raise SplitError(
            f"epochs is for estimators with partial_fit that learn in batches, and {name} does "
            "not here. Leave it out, or set the estimator's own limit."
        )
    strategies = {stage.strategy for each in candidates for stage in each.stages}
    if options.max_train_rows is not None and FitStrategy.SAMPLE not in strategies:
        warn(f"max_train_rows has no effect: {name} can learn from all train rows, and does.")


def with_inner_groups(
    inputs: ModelInputs, candidates: Sequence[Candidate], cv: Cv | None = None
) -> ModelInputs:
    """Have the groups read with the rows, if some estimator cross-validates by itself."""
    stages = (s for each in candidates for s in each.stages if s.strategy is FitStrategy.SAMPLE)
    if not any(list(inner_searches(stage.estimator)) for stage in stages):
        return inputs
    groups = inputs.keys or (cv.group_key if cv else [])
    if not groups:
        return inputs
    groups = learned(groups, FrameSource(inputs.df, inputs.attached))
    return replace(inputs, columns=replace(inputs.columns, groups=groups, keeps_keys=True))


def count_folds(readers: list[SplitReader], candidates: Sequence[Candidate]) -> Folds:
    """Check the cluster, and count the rows."""
    for source in {reader.source for reader in readers}:
        source.check_cluster()
    samples = any(
        stage.strategy is FitStrategy.SAMPLE for each in candidates for stage in each.stages
    )
    return Folds(readers, any(each.last.is_classifier for each in candidates), samples)


def folds_to_test(cv: Cv, inputs: ModelInputs, candidates: Sequence[Candidate]) -> Folds:
    """Return the folds of any `cv`."""
    if cv.planner is not None:
        plan = plan_of(cv.planner, inputs, any(each.last.is_classifier for each in candidates))
        warn_of_spare_parts(plan)
        readers = planned_readers(plan, inputs)
    else:
        readers = listed_readers(cv.pairs, inputs)
    folds = count_folds(readers, candidates)
    require_whole_groups(cv, readers, inputs)
    folds.require_test_rows()
    return folds


def score_candidates(
    trainer: Trainer,
    candidates: dict[int, Candidate],
    uses: Sequence[int],
    options: ScoreOptions,
) -> dict[tuple[int, int], list[Outcome]]:
    """Score some of a trainer's candidates, and return their splits' outcomes for each use."""
    splits = range(trainer.folds.n_splits)
    wanted = [(at, use) for at in candidates for use in uses]
    requests = [
        ScoreRequest(split, use, candidates[at].scorers, trainer.steps_before(at))
        for at, use in wanted
        for split in splits
    ]
    models = [model for at, _ in wanted for model in trainer.models(at)]
    readers = list(dict.fromkeys(reader for use in uses for reader in trainer.folds.using(use)))
    found = iter(evaluate(readers, requests, models, options))
    return {key: [next(found) for _ in splits] for key in wanted}
