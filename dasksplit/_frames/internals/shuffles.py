"""Give Dask's disk shuffle the same fixed row order that its other shuffles have.

The disk shuffle appends each piece to a file when its task finishes, so the order depends on
timing. To remove that dependence, each row is tagged with the number of its input partition, and
each output partition is sorted by that number.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.dask_expr._expr import Blockwise, Expr

from dasksplit._engine.tasks import Task, TaskRef
from dasksplit._frames.internals.operations import kind

_NUMBER = "_dasksplit_partition"


def _with_number(frame: pd.DataFrame, partition: int = 0) -> pd.DataFrame:
    return frame.assign(**{_NUMBER: np.int32(partition)})


def _in_order(frame: pd.DataFrame) -> pd.DataFrame:
    numbers = frame[_NUMBER].to_numpy()
    frame = frame.take(np.argsort(numbers, kind="stable"))
    del frame[_NUMBER]
    return frame


class _Numbered(Blockwise):
    """Adds a column with the number of each row's partition."""

    _parameters = ["frame"]  # noqa: RUF012
    operation = staticmethod(_with_number)

    def _task(self, name: Any, index: int) -> Any:
        return Task(name, _with_number, TaskRef((self.frame._name, index)), index)


class _Ordered(Blockwise):
    """Sorts each partition by the column that `_Numbered` added, and drops that column."""

    _parameters = ["frame"]  # noqa: RUF012
    operation = staticmethod(_in_order)


def with_ordered_shuffles(lowered: Any, done: dict[str, Any]) -> Any:
    """Return a lowered expression whose shuffles on disk give the same order every time."""
    if lowered._name not in done:
        operands = [
            with_ordered_shuffles(operand, done) if isinstance(operand, Expr) else operand
            for operand in lowered.operands
        ]
        result = lowered
        if kind(lowered) == "DiskShuffle":
            result = _Ordered(type(lowered)(_Numbered(operands[0]), *operands[1:]))
        elif any(new is not old for new, old in zip(operands, lowered.operands, strict=True)):
            result = type(lowered)(*operands)
        done[lowered._name] = result
    return done[lowered._name]
