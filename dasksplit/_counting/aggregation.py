"""Define `Aggregation`, the interface through which the engine computes a summary of the data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from dasksplit._base.errors import SplitError, null_rows
from dasksplit._columns.blocks import Block

Part = TypeVar("Part")
Summary = TypeVar("Summary")


class Aggregation(ABC, Generic[Part, Summary]):
    """Reduces each partition to a partial result, called a part, and the parts to a summary."""

    @abstractmethod
    def reads(self) -> list[Hashable]:
        """Return the columns that `step` needs."""

    @abstractmethod
    def start(self) -> Part:
        """Return the part of a partition without rows."""

    @abstractmethod
    def step(self, part: Part, block: Block) -> Part:
        """Add a partition's next block to its part, on a worker."""

    @abstractmethod
    def merge(self, parts: Sequence[Part]) -> Part:
        """Merge the parts of consecutive partitions, on a worker, without modifying them."""

    @abstractmethod
    def finish(self, total: Part) -> Summary:
        """Turn the merged part of all partitions into the summary, on the client."""


Aggregations = Sequence[Aggregation[Any, Any]]


def step_all(blocks: Iterable[Block], partition: int, aggregations: Aggregations) -> list[Any]:
    """Run several aggregations in one pass over a partition's blocks, and return their parts."""
    parts = [each.start() for each in aggregations]
    for block in blocks:
        parts = [each.step(part, block) for each, part in zip(aggregations, parts, strict=True)]
    return parts


def merge_all(parts: Sequence[list[Any]], aggregations: Aggregations) -> list[Any]:
    """Merge what `step_all` gave for consecutive partitions."""
    return [each.merge([part[at] for part in parts]) for at, each in enumerate(aggregations)]


def require_rows(
    any_left: bool, nulls: int, columns: list[Hashable], missing: str, *, can_group: bool = True
) -> None:
    """Raise an error if there are nulls and `missing` is "error", or if no rows are left."""
    if nulls and missing == "error":
        raise null_rows(nulls, columns, can_group=can_group)
    if not any_left:
        after = f" once its {nulls:,} rows with a null are dropped" if nulls else ""
        raise SplitError(f"The data is empty{after}: there are no rows to split.")
