"""A plan's splits of one table, made when they are asked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, overload

from dasksplit._plan.applying import Applied
from dasksplit._rules.solution import Solution


class Split(NamedTuple):
    """The two frames of one split, of the same kind as the data.

    Attributes
    ----------
    train, test : DataFrame
        Lazy, unless the data is in memory.
    """

    train: Any
    test: Any


class Splits(Sequence[Split]):
    """Makes each split when it is asked for, since there may be billions."""

    def __init__(self, applied: Applied, numbers: range, plan: Any) -> None:
        self._applied, self._numbers, self._plan = applied, numbers, plan

    @property
    def planned(self) -> tuple[Solution, range]:
        """What the plan stores, and the numbers of these splits. The audit reads them."""
        return self._plan._solution, self._numbers

    def _make(self, split: int) -> Split:
        return Split(*(self._applied.train_or_test(split, side) for side in (0, 1)))

    def __len__(self) -> int:
        try:
            return len(self._numbers)
        except OverflowError:
            raise OverflowError("There are too many splits for len. Use plan.n_splits.") from None

    def __iter__(self) -> Iterator[Split]:
        return map(self._make, self._numbers)

    @overload
    def __getitem__(self, at: int) -> Split: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[Split]: ...
    def __getitem__(self, at: int | slice) -> Split | Sequence[Split]:
        if isinstance(at, slice):
            return Splits(self._applied, self._numbers[at], self._plan)
        try:
            number = self._numbers[at]
        except TypeError:
            raise TypeError(
                f"Splits go by number, not {at!r}. For names, use plan.parts."
            ) from None
        except IndexError:
            raise IndexError(f"There is no split {at} among {self._numbers}.") from None
        return self._make(number)

    def __repr__(self) -> str:
        return f"<lazy splits {self._numbers}>"
