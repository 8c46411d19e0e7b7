"""Split dataframes larger than memory for machine learning, on Dask."""

from dasksplit._audit.auditing import audit
from dasksplit._audit.outputs import audit_output
from dasksplit._audit.report import AuditReport, AuditReports
from dasksplit._base.errors import SplitError, SplitWarning
from dasksplit._columns.multilabel import multilabel
from dasksplit._dropping.api import drop_shared, drop_unseen
from dasksplit._keys.cells.key import cells
from dasksplit._keys.crossed import crossed
from dasksplit._keys.linked.key import linked
from dasksplit._models.api.fit import fit
from dasksplit._models.api.predict import predict
from dasksplit._models.api.score import score
from dasksplit._models.api.search import GridSearchCV, RandomizedSearchCV
from dasksplit._models.api.to_arrays import to_arrays
from dasksplit._models.api.validation import cross_val_predict, cross_val_score, cross_validate
from dasksplit._models.scoring.metric import Metric
from dasksplit._models.scoring.ranking import ranking
from dasksplit._plan.destinations import check_destination
from dasksplit._plan.plan import Plan, load_plan
from dasksplit._plan.splits import Split
from dasksplit._sources.dataset import Dataset, open_dataset
from dasksplit._splitters.bootstrap import Bootstrap, GroupBootstrap
from dasksplit._splitters.groups import (
    GroupKFold,
    GroupShuffleSplit,
    LeaveOneGroupOut,
    LeavePGroupsOut,
    RepeatedGroupKFold,
    StratifiedGroupKFold,
)
from dasksplit._splitters.hashed import HashKFold
from dasksplit._splitters.holdout import Holdout
from dasksplit._splitters.kfold import (
    KFold,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    StratifiedKFold,
)
from dasksplit._splitters.last_out import LeaveLastOut
from dasksplit._splitters.leave_out import LeaveOneOut, LeavePOut
from dasksplit._splitters.predefined import PredefinedSplit
from dasksplit._splitters.purged import PurgedKFold
from dasksplit._splitters.random_out import LeaveRandomOut
from dasksplit._splitters.shuffle import ShuffleSplit, StratifiedShuffleSplit
from dasksplit._splitters.time import TimeSeriesSplit
from dasksplit._splitters.time_holdout import TimeHoldout
from dasksplit._splitters.time_windows import TimeWindowSplit
from dasksplit._splitters.train_test import train_test_split
from dasksplit._text.key import text
from dasksplit._version import __version__ as __version__

__all__ = [
    "AuditReport",
    "AuditReports",
    "Bootstrap",
    "Dataset",
    "GridSearchCV",
    "GroupBootstrap",
    "GroupKFold",
    "GroupShuffleSplit",
    "HashKFold",
    "Holdout",
    "KFold",
    "LeaveLastOut",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "LeaveRandomOut",
    "Metric",
    "Plan",
    "PredefinedSplit",
    "PurgedKFold",
    "RandomizedSearchCV",
    "RepeatedGroupKFold",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "Split",
    "SplitError",
    "SplitWarning",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeHoldout",
    "TimeSeriesSplit",
    "TimeWindowSplit",
    "audit",
    "audit_output",
    "cells",
    "check_destination",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "crossed",
    "drop_shared",
    "drop_unseen",
    "fit",
    "linked",
    "load_plan",
    "multilabel",
    "open_dataset",
    "predict",
    "ranking",
    "score",
    "text",
    "to_arrays",
    "train_test_split",
]
