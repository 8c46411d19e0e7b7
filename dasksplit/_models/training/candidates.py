"""Checks candidates against the arguments and the data, counts their folds, and scores them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import pandas as pd
from sklearn.base import clone

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._columns.key import input_columns, learned
from dasksplit._engine.running import run_each
from dasksplit._frames.collections import has_unknown_categories
from dasksplit._frames.source import FrameSource
from dasksplit._models.adapters.choosing import check_cross_fitting, needs_sample, stages_of
from dasksplit._models.adapters.columns import warn_of_missed_text
from dasksplit._models.adapters.inner_cv import (
    check_inner_searches,
    inner_searches,
    warn_of_row_splitters,
)
from dasksplit._models.adapters.least_squares import LeastSquares
from dasksplit._models.adapters.nested_search import NestedSearch
from dasksplit._models.adapters.nesting import parts_of
from dasksplit._models.adapters.pipelines import read_nulls_as_learned, rebuilt
from dasksplit._models.adapters.stage import Stage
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
from dasksplit._models.data.rows import TESTING
from dasksplit._models.data.train_folds import by_query, down_sampled, with_validation
from dasksplit._models.data.whole_groups import require_whole_groups
from dasksplit._models.model import Model
from dasksplit._models.scoring.evaluate import (
    Outcome,
    ScoreOptions,
    ScoreRequest,
    evaluate,
    from_fit,
)
from dasksplit._models.scoring.named import OF_SQUARED_ERRORS
from dasksplit._models.scoring.scorer import Scorer
from dasksplit._models.scoring.scorers import check_binary, chosen_scorers, for_outputs
from dasksplit._models.training.early_stopping import EarlyStoppingTrainer, Patience
from dasksplit._models.training.fitters.base import Job
from dasksplit._models.training.trainer import Trainer

# The attribute in which a fitted clone records its features. scikit-learn's `feature_names_in_` is
# set only if the column names are strings.
FEATURES, OUTPUTS = "_dasksplit_features", "_dasksplit_outputs"


@dataclass
class Candidate:
    """An estimator with one choice of parameters, together with its stages and its scorers."""

    estimator: Any
    stages: list[Stage]
    scorers: dict[str, Scorer] = field(default_factory=dict)
    features: list[Hashable] | None = None  # Set by `check_columns`.
    outputs: list[Hashable] | None = None  # The columns of the label, if it has several.
    reads_na: bool = False  # Whether a text or boolean feature uses `pandas.NA` for nulls.

    @classmethod
    def of(cls, estimator: Any, options: FitOptions) -> Candidate:
        """Divide an estimator into stages, and raise an error if it cannot be fitted."""
        _check_nesting(estimator, options)
        stages = stages_of(estimator, on_all_rows=options.max_train_rows is None)
        check_cross_fitting(stages)
        for stage in stages:
            if stage.takes_sample and not options.allows_samples:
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
        if inputs.columns.outputs:
            self.last.check_outputs()
            self.scorers, self.outputs = for_outputs(self.scorers), inputs.columns.outputs
        if self.last.is_ranker and not inputs.columns.fit_groups:
            raise SplitError(
                f"{self.last.name} learns from queries. Name their key with groups=..."
            )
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
            if stage.takes_sample:
                check_inner_searches(stage.estimator)
        for stage in self.stages if inputs.keys else ():
            if stage.takes_sample:
                warn_of_row_splitters(stage.estimator)
        if len(self.stages) == 1 and self.last.needs_numbers:
            matrix_type(features)

    def check_classes(self, folds: Folds) -> None:
        """Check that the estimator and the scorers support the label's classes."""
        for split in range(folds.n_splits):
            ScoreRequest.of(folds, split, TESTING, self.scorers, 0)  # It refuses too many rows.
        if self.last.is_classifier and folds.classes is not None:
            self.last.check_classes(folds.classes)
            check_binary(self.scorers, folds.classes)

    def as_given(self, model: Model) -> Any:
        """Return a fitted model as an estimator with the structure that the user passed."""
        if model.failure:
            return clone(self.estimator)
        fitted = rebuilt(self.estimator, model.stages)
        if self.reads_na:
            read_nulls_as_learned(fitted)
        setattr(fitted, FEATURES, self.features)
        if self.outputs:
            setattr(fitted, OUTPUTS, self.outputs)
        return fitted


def _check_nesting(estimator: Any, options: FitOptions) -> None:
    """Raise an error unless a search of dasksplit inside the estimator can be given train rows."""
    if any(map(NestedSearch.suits, list(parts_of(estimator))[1:])):
        raise SplitError(
            "A search of dasksplit cannot be inside a pipeline or another estimator. Put that "
            "inside the search."
        )
    if not NestedSearch.suits(estimator):
        return
    if not estimator.refit:
        raise SplitError("A nested search must predict, so it needs refit=True.")
    if (cv := Cv.of(estimator.cv)).planner is None or cv.plan:
        raise SplitError(
            "A nested search must split each outer train set anew. A plan or a list of tables "
            "would hold the outer test rows, so give it a number or a splitter as cv."
        )
    if options.allows_samples or options.validation_size or options.epochs:
        raise SplitError("Give epochs, max_train_rows and validation_size to the search itself.")


def check_label(last: Stage, scorers: dict[str, Scorer], columns: Columns) -> None:
    """Raise an error if there is no label, but the estimator or a scorer needs one."""
    scored = any(each.statistic.needs_label for each in scorers.values())
    if not columns.labels and (last.needs_label or scored):
        raise SplitError(f"y must be a column, not None: {last.name} or its score needs it.")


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
    stages = [stage for each in candidates for stage in each.stages]
    if options.max_train_rows is not None and not any(stage.takes_sample for stage in stages):
        warn(f"max_train_rows has no effect: {name} needs no sample, so it uses all train rows.")
    if options.validation_size and not any(each.last.stops_early for each in candidates):
        warn(f"{name} cannot stop early, so validation_size only takes train rows away from it.")


def own_columns(candidates: Sequence[Candidate]) -> list[Hashable]:
    """Return the columns of the scorers' queries and of a nested search's folds.

    They are no default features.
    """
    scorers = [scorer for each in candidates for scorer in each.scorers.values()]
    names: list[Hashable] = []
    for each in (each for each in candidates if isinstance(each.last, NestedSearch)):
        search = each.estimator
        scorers += chosen_scorers(search.scoring, each.last).values()
        names += Cv.of(search.cv).fold_columns
    return input_columns([*names, *(name for each in scorers for name in each.statistic.within)])


def with_fit_groups(
    inputs: ModelInputs, candidates: Sequence[Candidate], options: FitOptions, cv: Cv | None = None
) -> ModelInputs:
    """Note the groups, if validation, a ranker or an estimator's own `cv` goes by them."""
    stages = [stage for each in candidates for stage in each.stages]
    has_own_cv = any(s.takes_sample and list(inner_searches(s.estimator)) for s in stages)
    needs_groups = has_own_cv or options.validation_size or any(s.is_ranker for s in stages)
    groups = inputs.keys or (cv.group_key if cv else [])
    if groups and needs_groups:
        groups = learned(groups, FrameSource(inputs.df, inputs.attached), from_plan=not inputs.keys)
    columns = replace(inputs.columns, fit_groups=groups)
    if groups and has_own_cv:
        columns = replace(columns, groups=groups, keeps_keys=True)
    return replace(inputs, columns=columns)


def count_folds(readers: list[SplitReader], candidates: Sequence[Candidate]) -> Folds:
    """Check that the cluster can read the data, and count the rows of each split."""
    for source in {reader.source for reader in readers}:
        source.check_cluster()
    samples = any(stage.needs_class_counts for each in candidates for stage in each.stages)
    classify = any(each.last.is_classifier for each in candidates)
    folds = Folds(readers, classify and not readers[0].columns.outputs, samples)
    folds.require_train_rows()
    return folds


def new_trainer(
    folds: Folds,
    candidates: Sequence[Candidate],
    options: FitOptions,
    *,
    tolerant: bool = False,
    by: str | None = None,
    patience: Patience | None = None,
) -> Trainer:
    """Set up the training of candidates, on the train rows as the options narrow them.

    `by` names the score for early stopping, and the default is the first. `patience` is given if
    the test rows of `folds` are for validation.
    """
    train, stages = folds, [each.stages for each in candidates]
    if options.validation_size:
        train = with_validation(train, options.validation_size, options.seed)
    if options.max_class_rows is not None:
        train = down_sampled(train, options.max_class_rows, options.seed)
    if any(each.last.is_ranker for each in candidates):
        train = by_query(train)
    job = Job(train, options, tolerant, validate=bool(patience or options.validation_size))
    if not job.validate:
        return Trainer(folds, stages, job)
    scorers = [
        each.scorers[by or next(iter(each.scorers))] if patience or each.last.repeats else None
        for each in candidates
    ]
    return EarlyStoppingTrainer(folds, stages, job, scorers, patience or Patience())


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
    known = _scores_from_fits(trainer, candidates, options)
    wanted = [(at, use) for at in candidates for use in uses if (at, use) not in known]
    requests = [
        ScoreRequest.of(trainer.folds, split, use, candidates[at].scorers, trainer.steps_before(at))
        for at, use in wanted
        for split in splits
    ]
    models = [model for at, _ in wanted for model in trainer.models(at)]
    readers = list(dict.fromkeys(reader for use in uses for reader in trainer.folds.using(use)))
    found = iter(evaluate(readers, requests, models, options))
    return known | {key: [next(found) for _ in splits] for key in wanted}


def _scores_from_fits(
    trainer: Trainer, candidates: dict[int, Candidate], options: ScoreOptions
) -> dict[tuple[int, int], list[Outcome]]:
    """Return the test outcomes that need no pass, since the sums of the fit give them."""
    is_weighted_alike = options.weighted or trainer.folds.columns.weight is None
    if isinstance(trainer, EarlyStoppingTrainer) or not is_weighted_alike:
        return {}
    numbers = [
        at
        for at, each in candidates.items()
        if isinstance(each.last, LeastSquares)
        and all(scorer in OF_SQUARED_ERRORS for scorer in each.scorers.values())
    ]
    found = iter(run_each("score", from_fit, [(m,) for at in numbers for m in trainer.models(at)]))
    outcomes = {(at, TESTING): list(islice(found, trainer.folds.n_splits)) for at in numbers}
    return {key: each for key, each in outcomes.items() if all(each)}
