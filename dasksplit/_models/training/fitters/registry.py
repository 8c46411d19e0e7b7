"""Lists the ways to fit a stage."""

from __future__ import annotations

from dasksplit._models.training.fitters.base import Fitter
from dasksplit._models.training.fitters.batches import BatchFitter
from dasksplit._models.training.fitters.dask_estimators import DaskFitter
from dasksplit._models.training.fitters.external_memory import ExternalMemoryFitter
from dasksplit._models.training.fitters.least_squares import LeastSquaresFitter
from dasksplit._models.training.fitters.logistic import LogisticFitter
from dasksplit._models.training.fitters.nested_search import NestedSearchFitter
from dasksplit._models.training.fitters.sampling import SampleFitter

FITTERS: list[type[Fitter]] = [
    SampleFitter,
    DaskFitter,
    BatchFitter,
    LeastSquaresFitter,
    LogisticFitter,
    ExternalMemoryFitter,
    NestedSearchFitter,
]
