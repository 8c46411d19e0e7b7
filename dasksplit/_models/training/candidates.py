"""Checks candidates against the arguments and the data, counts their folds, and scores them."""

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
from dasksplit._models.adapters.inner_cv import (
    check_inner_searches,
    inner_searches,
    warn_of_row_splitters,
)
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

# The attribute in which a fitted clone records its features. scikit-learn's `feature_names_in_` is
# set only if the column names are strings.
FEATURES = "_dasksplit_features"


@dataclass
class Candidate:
    """An estimator with one choice of parameters, together with its stages and its scorers."""

    estimator: Any
    stages: list[Stage]
    scorers: dict[str, Scorer] = field(default_factory=dict)
    features: list[Hashable] | None = None  # Set by `check_columns`.
    reads_na: bool = False  # Whether a text or boolean feature uses `pandas.NA` for nulls.

    @classmethod
    def of(cls, estimator: Any, options: FitOptions) -> Candidate:
        """Divide an estimator into stages, and raise an error if it cannot be fitted."""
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
        """Resolve the `scoring` argument, and store the scorers."""
        self.scorers = chosen_scorers(scoring, self.last)

    def check_columns(self, inputs: ModelInputs) -> None:
        """Check that the stages can use these columns, and record the features."""
        check_label(self.last, self.scorers, inputs.columns)
        if inputs.columns.weight is not None:
            self.last.check_weights()
        features = inputs.feature_types
        check_categories(self.stages, features)
        warn_of_missed_text(self.stages[0].estimator, features)
        self.features = inputs.columns.features
        self.reads_na = any(
            (getattr(t, "na_value", None) is pd.NA and t.kind in "OUb")
            or (inputs.is_from_arrow and t.name == "category")
            for t in features.dtypes
        )
        for stage in self.stages if inputs.columns.keeps_keys else ():
            if stage.strategy is FitStrategy.SAMPLE:
                check_inner_searches(stage.estimator)
        for stage in self.stages if inputs.keys else ():
            if stage.strategy is FitStrategy.SAMPLE:
                warn_of_row_splitters(stage.estimator)
        if len(self.stages) == 1 and self.last.needs_numbers:
            matrix_type(features)

    def check_classes(self, folds: Folds) -> None:
        """Check that the estimator and the scorers support the label's classes."""
        if self.last.is_classifier and folds.classes is not None:
            self.last.check_classes(folds.classes)
            check_binary(self.scorers, folds.classes)

    def as_given(self, model: Model) -> Any:
        """Return a fitted model as an estimator with the structure that the user passed."""
        fitted = rebuilt(self.estimator, model.stages)
        if self.reads_na:
            read_nulls_as_learned(fitted)
        setattr(fitted, FEATURES, self.features)
        return fitted


def check_label(last: Stage, scorers: dict[str, Scorer], columns: Columns) -> None:
    """Raise an error if there is no label, but the estimator or a scorer needs one."""
    scored = any(each.statistic.name == "residuals" for each in scorers.values())
    if columns.label is None and (last.needs_label or scored):
        raise SplitError(f"y must be one column, not None: {last.name} or its score needs it.")


def check_categories(stages: Sequence[Stage], features: pd.DataFrame) -> None:
    """Raise an error if a stage may use category codes that can differ between partitions."""
    unknown = [name for name, column in features.items() if has_unknown_categories(column)]
    if unknown and (not stages[0].reads_values or stages[-1].reads_codes):
        raise SplitError(
            f"The categories of {listed(unknown)} may differ between partitions. "
            f"Unify them first, with df = df.categorize({unknown})."
        )


def check_options(candidates: Sequence[Candidate], options: FitOptions) -> None:
    """Reject `epochs`, and warn about `max_train_rows`, if no candidate would use them."""
    name = candidates[0].last.name
    if (options.epochs or 1) > 1 and not any(each.last.takes_epochs for each in candidates):
        raise SplitError(
            f"epochs is for estimators that learn in batches with partial_fit, and {name} is not "
            "fitted that way here. Leave it out, or set the estimator's own iteration limit."
        )
    strategies = {stage.strategy for each in candidates for stage in each.stages}
    if options.max_train_rows is not None and FitStrategy.SAMPLE not in strategies:
        warn(f"max_train_rows has no effect: {name} needs no sample, so it uses all train rows.")


def with_inner_groups(
    inputs: ModelInputs, candidates: Sequence[Candidate], cv: Cv | None = None
) -> ModelInputs:
    """Add the groups to the columns to read, if an estimator runs its own cross-validation."""
    stages = (s for each in candidates for s in each.stages if s.strategy is FitStrategy.SAMPLE)
    if not any(list(inner_searches(stage.estimator)) for stage in stages):
        return inputs
    groups = inputs.keys or (cv.group_key if cv else [])
    if not groups:
        return inputs
    groups = learned(groups, FrameSource(inputs.df, inputs.attached), from_plan=not inputs.keys)
    return replace(inputs, columns=replace(inputs.columns, groups=groups, keeps_keys=True))


def count_folds(readers: list[SplitReader], candidates: Sequence[Candidate]) -> Folds:
    """Check that the cluster can read the data, and count the rows of each split."""
    for source in {reader.source for reader in readers}:
        source.check_cluster()
    samples = any(
        stage.strategy is FitStrategy.SAMPLE for each in candidates for stage in each.stages
    )
    return Folds(readers, any(each.last.is_classifier for each in candidates), samples)


def folds_to_test(cv: Cv, inputs: ModelInputs, candidates: Sequence[Candidate]) -> Folds:
    """Build and count the folds of any `cv`, and check their groups and their test sets."""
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
    """Score some of a trainer's candidates.

    The result maps each (candidate number, use) to a list with one outcome for each split.
    """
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
