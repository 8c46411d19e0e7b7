"""Check that a frame with an operation of unknown kind gives what planning saw."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dasksplit._base.errors import SplitError
from dasksplit._counting.aggregation import Aggregation
from dasksplit._engine.running import warn_from_task
from dasksplit._frames.recipe import select
from dasksplit._keys.blocks import Block, PandasBlock
from dasksplit._keys.hashing import fingerprint, hash_rows

_SAMPLED_ROWS = 256
FIX_THE_ROWS = "Seed it, or persist() the frame or write it to Parquet first."


@dataclass(frozen=True)
class Print:
    """What one partition held."""

    rows: int
    keys: dict[Hashable, int]  # Digests of all values, whatever their order.
    order: dict[Hashable, int]  # Digests of evenly spaced rows.

    @classmethod
    def of(cls, block: PandasBlock, keys: Sequence[Hashable], columns: Sequence[Hashable]) -> Print:
        """Digest a partition."""
        step = max(len(block) // _SAMPLED_ROWS, 1)
        sample = PandasBlock(select(block.frame.iloc[::step], columns), block.meta)
        return cls(
            len(block),
            {name: int(np.sum(hash_rows([block.hashable(name)]))) for name in keys},
            {name: fingerprint(sample.hashable(name), 0) for name in columns},
        )


@dataclass(frozen=True)
class TakePrints(Aggregation[list[Print], list[Print]]):
    """Digests each partition of a frame."""

    keys: list[Hashable]
    columns: list[Hashable]

    def reads(self) -> list[Hashable]:
        return [*self.keys, *self.columns]

    def start(self) -> list[Print]:
        return []

    def step(self, part: list[Print], block: Block) -> list[Print]:
        assert isinstance(block, PandasBlock)
        return [Print.of(block, self.keys, self.columns)]

    def merge(self, parts: Sequence[list[Print]]) -> list[Print]:
        return [each for part in parts for each in part]

    def finish(self, total: list[Print]) -> list[Print]:
        return total


@dataclass(frozen=True)
class CheckPrint:
    """Passes a partition on, if it holds the planned rows."""

    planned: Print
    operation: str
    reorders: bool  # Whether the right rows may end up in other partitions.
    columns: list[Hashable]
    meta: pd.DataFrame

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        keys = [name for name in self.columns if name in self.planned.keys]
        columns = [name for name in self.columns if name in self.planned.order]
        found = Print.of(PandasBlock(frame, self.meta), keys, columns)
        same_rows = found.rows == self.planned.rows
        if (
            not (same_rows and found.keys.items() <= self.planned.keys.items())
            and not self.reorders
        ):
            raise SplitError(
                f"The frame goes through {self.operation}, and has other rows now than when it was "
                f"planned, so train and test would not add up to it. {FIX_THE_ROWS}"
            )
        if not (same_rows and found.order.items() <= self.planned.order.items()):
            warn_from_task(
                f"The frame goes through {self.operation}, and has other values or another row "
                "order on each compute, so features and labels that are computed apart will not "
                f"line up. {FIX_THE_ROWS}"
            )
        return frame
