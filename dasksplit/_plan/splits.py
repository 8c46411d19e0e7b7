"""The `Split` pair, and the lazy sequence of splits that `Plan.split` returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, overload

from dasksplit._plan.applying import Applied
from dasksplit._rules.solution import Solution


class Split(NamedTuple):
    """The train and test tables of one split, as a named tuple.

    Attributes
    ----------
    train, test : table
        Tables of the same kind as the data. They are lazy unless the data is in memory. A path or
        a `Dataset` gives Dask frames.

    Examples
    --------
    >>> import dasksplit as ds
    >>> import pandas as pd
    >>> df = pd.DataFrame({"x": [10, 20, 30, 40]})
    >>> split = ds.KFold(2).plan(df).split(df)[0]
    >>> split.test["x"].tolist()
    [10, 20]
    >>> train, test = split
    >>> train["x"].tolist()
    [30, 40]
    """

    train: Any
    test: Any


class Splits(Sequence[Split]):
    """A sequence that builds each split on demand, because a plan may have billions of them."""

    def __init__(self, applied: Applied, numbers: range, plan: Any) -> None:
        self._applied, self._numbers, self._plan = applied, numbers, plan

    @property
    def planned(self) -> tuple[Solution, range]:
        """The plan's solution and the numbers of these splits, from which `audit` picks checks."""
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
                f"Splits are indexed by number, not {at!r}. For names, use plan.parts."
            ) from None
        except IndexError:
            raise IndexError(f"There is no split {at} among {self._numbers}.") from None
        return self._make(number)

    def __repr__(self) -> str:
        return f"<lazy splits {self._numbers}>"
