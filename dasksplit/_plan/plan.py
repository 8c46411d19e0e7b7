"""The plan: one class for every scheme."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import dask.dataframe as dd
import pandas as pd

from dasksplit._base.errors import SplitError, warn
from dasksplit._base.settings import refuse_long_list, setting
from dasksplit._engine.running import Broadcast
from dasksplit._frames.source import Attached, FrameSource
from dasksplit._frames.views import Fold, Marked, Side, lazy_view
from dasksplit._plan import file as plan_file
from dasksplit._plan.display import plan_html, plan_text
from dasksplit._plan.extending import extended
from dasksplit._plan.sizes import sizes_as_dict, sizes_as_text
from dasksplit._plan.writing import write_plan
from dasksplit._rules.solution import Solution
from dasksplit._sources.dataset import Dataset, as_frame, as_source
from dasksplit._storage.layout import Mark
from dasksplit._storage.paths import FsPath, PathLike, StorageOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Split(NamedTuple):
    """The two lazy frames of one split.

    Attributes
    ----------
    train, test : dask.dataframe.DataFrame
    """

    train: dd.DataFrame
    test: dd.DataFrame


class _Splits(Sequence[Split]):
    """Makes each split when it is asked for, since there may be billions."""

    def __init__(self, make: Callable[[int], Split], numbers: range) -> None:
        self._make, self._numbers = make, numbers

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
            return _Splits(self._make, self._numbers[at])
        try:
            number = self._numbers[at]
        except IndexError:
            raise IndexError(f"There is no split {at} among {self._numbers}.") from None
        return self._make(number)

    def __repr__(self) -> str:
        return f"<lazy splits {self._numbers}>"


class Plan:
    """Which rows train and which test in each split.

    A plan comes from a splitter's ``plan`` method or from `load_plan`. It holds no rows. Only
    `write` and `extend` compute.

    Attributes
    ----------
    n_splits : int
        The number of splits.
    seed : int or None
        The ``random_state`` that gives this plan again; drawn, if the splitter had none.
    permutation : {"sklearn", "keyed"} or None
        How rows were shuffled, if they were.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from dasksplit import GroupKFold
    >>> df = dd.from_dict({"user": [1, 1, 1, 2, 2, 3]}, npartitions=2)
    >>> GroupKFold(2).plan(df, groups="user").assign(df).fold.compute().tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def __init__(
        self, solution: Solution, attached: Attached | None = None, mark: Mark | None = None
    ) -> None:
        self._mark = mark  # That of the output which the plan was loaded from.
        self._solution = solution
        self._attached = attached or {}
        self._rule = Broadcast(solution.rule)
        self._scheme = solution.rule.scheme

    @property
    def n_splits(self) -> int:
        """The number of splits."""
        return self._scheme.n_splits

    @property
    def seed(self) -> int | None:
        """The ``random_state`` that gives this plan again."""
        return self._solution.seed

    @property
    def permutation(self) -> str | None:
        """How rows were shuffled: "sklearn", "keyed", or None."""
        return self._solution.permutation

    def summary(self) -> pd.DataFrame:
        """Return the sizes of the splits, without computing anything.

        Returns
        -------
        pandas.DataFrame
            One row per split, up to ``dasksplit.max-listed``: ``train_rows``, ``test_rows``, and
            the groups and the rows of each class where the plan knows them.
        """
        shown = min(self.n_splits, setting("max-listed"))
        if shown < self.n_splits:
            warn(
                f"The summary lists the first {shown:,} of {self.n_splits:,} splits. "
                "Raise dasksplit.max-listed for more."
            )
        return self._solution.split_table(range(shown))

    def split(self, df: dd.DataFrame | Dataset, *, unseen: str = "error") -> Sequence[Split]:
        """Return the lazy train and test frames of every split.

        Parameters
        ----------
        df : dask.dataframe.DataFrame or Dataset
            The planned frame or, unless the plan goes by row position, any with the key columns.
        unseen : {"error", "drop"}, default "error"
            What happens, at compute time, to rows whose key the plan has never met.

        Returns
        -------
        sequence of Split
            The frames keep the columns, types, index, row order and divisions of `df`.
        """
        source = self._source(df, unseen)
        source.warn_of_unsteady_order()

        def make(split: int) -> Split:
            return Split(*(lazy_view(source, self._rule, Side(split, at), unseen) for at in (0, 1)))

        return _Splits(make, range(self.n_splits))

    def assign(
        self,
        df: dd.DataFrame | Dataset,
        column: Hashable = "fold",
        *,
        split: int | None = None,
        unseen: str = "error",
    ) -> dd.DataFrame:
        """Return the frame with a lazy fold column.

        Parameters
        ----------
        df : dask.dataframe.DataFrame or Dataset
        column : str, default "fold"
            The name of the new column.
        split : int, optional
            Mark the rows of this split as "train", "test" or null. Without it the column holds the
            number of the split in which a row tests (-1: none), or the name of its part.
        unseen : {"error", "drop"}, default "error"
            As in `split`.

        Returns
        -------
        dask.dataframe.DataFrame
            All rows once, but for those that ``missing="drop"`` or ``unseen="drop"`` leave out.
        """
        source = self._source(df, unseen)
        source.refuse_column(column)
        if split is None:
            self._folds()
        elif not -self.n_splits <= operator.index(split) < self.n_splits:
            raise SplitError(
                f"split={split} is out of range: the plan has {self.n_splits:,} splits."
            )
        view = Marked(column, None if split is None else int(split) % self.n_splits)
        return lazy_view(source, self._rule, view, unseen)

    def parts(
        self, df: dd.DataFrame | Dataset, *, unseen: str = "error"
    ) -> dict[Any, dd.DataFrame]:
        """Return the lazy rows of each fold.

        Parameters
        ----------
        df : dask.dataframe.DataFrame or Dataset
        unseen : {"error", "drop"}, default "error"
            As in `split`.

        Returns
        -------
        dict
            A frame for each value of the fold column.
        """
        source, folds = self._source(df, unseen), self._folds()
        refuse_long_list(len(folds), "frames")
        source.warn_of_unsteady_order()
        return {
            fold: lazy_view(source, self._rule, Fold(-1 if fold == -1 else code), unseen)
            for code, fold in enumerate(folds)
        }

    def write(
        self,
        df: dd.DataFrame | Dataset,
        out: PathLike,
        *,
        overwrite: bool = False,
        unseen: str = "error",
        column: str = "fold",
        format: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        """Write all folds into hive-style folders, in one pass.

        Parameters
        ----------
        df : dask.dataframe.DataFrame or Dataset
        out : str or path
            A folder or fsspec URL. It gets ``fold=<fold>/`` with each row once or, if the scheme
            has no single fold column, ``split=<i>/fold=<train|test>/``.
        overwrite : bool, default False
            Replace an earlier output, once the new one is whole.
        unseen : {"error", "drop"}, default "error"
            As in `split`.
        column : str, default "fold"
            The name that the directories give the fold.
        format : {"parquet"}, optional
            Write Parquet whatever the source is. By default a `Dataset` keeps its own format.
        storage_options : dict, optional
            Passed to the filesystem of `out`.
        """
        write_plan(
            self._solution,
            self._rule,
            as_source(df, self._attached),
            FsPath.of(out, storage_options),
            column=column,
            overwrite=overwrite,
            unseen=unseen,
            format=format,
        )

    def save(self, path: PathLike, *, storage_options: StorageOptions = None) -> None:
        """Save the plan as one file, which `load_plan` reads.

        Parameters
        ----------
        path : str or path
            A file name or fsspec URL. A file that is there is replaced.
        storage_options : dict, optional
            Passed to the filesystem.
        """
        plan_file.save(self._solution, FsPath.of(path, storage_options))

    def extend(self, df: dd.DataFrame | Dataset) -> Plan:
        """Return a plan in which known groups stay put and new ones even out the sizes.

        Parameters
        ----------
        df : dask.dataframe.DataFrame or Dataset
            The data as it is now. Known groups that it lacks keep their fold, with no rows.

        Returns
        -------
        Plan
            A new group k-fold or hold-out plan. This one is unchanged.
        """
        return Plan(extended(self._solution, as_source(df, self._attached)), self._attached)

    def plot(self) -> Figure:
        """Draw the splits, their sizes and their class balance. Needs the ``plot`` extra.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from dasksplit._plan.plot import draw

        return draw(self._solution)

    def to_dict(self) -> dict[str, Any]:
        """Return the settings and sizes as plain values, as ``dasksplit show --json`` prints them.

        Returns
        -------
        dict
            For a plan that was loaded from an output, the sizes are those that were written.
        """
        return sizes_as_dict(self._solution, self._mark)

    def to_text(self) -> str:
        """Return the settings and the first folds' sizes, as ``dasksplit show`` prints them.

        Returns
        -------
        str
        """
        return sizes_as_text(self._solution, self._mark)

    def __repr__(self) -> str:
        return plan_text(self._solution)

    def _repr_html_(self) -> str:
        return plan_html(self._solution)

    def _source(self, df: dd.DataFrame | Dataset, unseen: str) -> FrameSource:
        source = FrameSource(as_frame(df), self._attached)
        source.inputs(self._rule.value, list(df.columns), unseen)
        return source

    def _folds(self) -> Sequence[int] | Sequence[str]:
        if self._scheme.folds is None:
            raise SplitError(
                f"One fold column cannot express {self._solution.splitter}. "
                "Use plan.split(df), or plan.assign(df, split=i) for one split."
            )
        return self._scheme.folds


def load_plan(path: PathLike, *, storage_options: StorageOptions = None) -> Plan:
    """Read a saved plan. No code in the file is run.

    Parameters
    ----------
    path : str or path
        A file from `Plan.save` or a complete output folder, local or at an fsspec URL.
    storage_options : dict, optional
        Passed to the filesystem.

    Returns
    -------
    Plan

    Raises
    ------
    ValueError
        If the file is damaged or from a newer version, or the output is incomplete.
    """
    solution, mark = plan_file.load_with_mark(FsPath.of(path, storage_options))
    return Plan(solution, mark=mark)
