"""The interface for applying a rule to a table, and its implementation for Dask frames."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

import dask.dataframe as dd

from dasksplit._engine.running import Broadcast
from dasksplit._frames.source import Attached, FrameSource
from dasksplit._frames.views import Fold, Marked, Side, lazy_view


class Applied(ABC):
    """A rule applied to one table. Each result is the same kind of table as the input."""

    @abstractmethod
    def train_or_test(self, split: int, side: int) -> Any:
        """Return the train (0) or test (1) rows of a split."""

    @abstractmethod
    def fold(self, code: int) -> Any:
        """Return the rows with one fold code."""

    @abstractmethod
    def marked(self, column: Hashable, split: int | None) -> Any:
        """Return all rows, with a column that gives their fold, or their role in one split."""


class AppliedToDask(Applied):
    """A rule applied to a Dask frame. All results are lazy."""

    def __init__(
        self, frame: dd.DataFrame, attached: Attached, rule: Broadcast, unseen: str
    ) -> None:
        self._source, self._rule, self._unseen = FrameSource(frame, attached), rule, unseen
        inputs = self._source.inputs(rule.value, list(frame.columns), unseen)
        self._source.watch(inputs.required)

    def train_or_test(self, split: int, side: int) -> dd.DataFrame:
        return lazy_view(self._source, self._rule, Side(split, side), self._unseen)

    def fold(self, code: int) -> dd.DataFrame:
        return lazy_view(self._source, self._rule, Fold(code), self._unseen)

    def marked(self, column: Hashable, split: int | None) -> dd.DataFrame:
        self._source.refuse_column(column)
        return lazy_view(self._source, self._rule, Marked(column, split), self._unseen)
