"""The plan: one class for every scheme."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import pandas as pd

from dasksplit._base.errors import SplitError, warn
from dasksplit._base.settings import refuse_long_list, setting
from dasksplit._base.terminal import Screen
from dasksplit._engine.running import Broadcast
from dasksplit._frames.source import Attached
from dasksplit._output.writer import WriteOptions, check_output, chosen_folds, write_output
from dasksplit._plan import exporting
from dasksplit._plan.appending import append_by_plan
from dasksplit._plan.applying import Applied, AppliedToDask
from dasksplit._plan.display import SHOWN, plan_html, plan_text
from dasksplit._plan.extending import extended
from dasksplit._plan.local_tables import applied_locally
from dasksplit._plan.renaming import On, renamed
from dasksplit._plan.sizes import sizes_as_dict, sizes_as_parts, sizes_as_text
from dasksplit._plan.splits import Split, Splits
from dasksplit._plan_file import archive as plan_file
from dasksplit._rules.solution import Solution
from dasksplit._sources.discovery.files import refuse_inside_source
from dasksplit._sources.tables import Table, as_frame, as_source, is_in_memory, is_lazy_frame
from dasksplit._storage.layout import Manifest
from dasksplit._storage.paths import FsPath, PathLike, StorageOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Plan:
    """Which rows train and which test in each split.

    A plan comes from a splitter's ``plan`` method or from `load_plan`. It holds no rows, and
    applies to Dask, pandas, Polars and Arrow data. On lazy data, only `write` and `extend`
    compute, unless the frame goes through a function whose rows may vary.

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
        self, solution: Solution, attached: Attached | None = None, manifest: Manifest | None = None
    ) -> None:
        self._manifest = manifest  # That of the output which the plan was loaded from.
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

    def split(
        self,
        df: Table,
        *,
        unseen: str = "error",
        missing: str | None = None,
        conflicts: str = "error",
        on: On = None,
    ) -> Sequence[Split]:
        """Return the train and test frames of every split.

        Parameters
        ----------
        df : DataFrame, Dataset, LazyFrame or Arrow table
            Dask, pandas, Polars or Arrow data with the key columns. A plan by row position takes
            only the planned rows, in their order.
        unseen : {"error", "drop"}, default "error"
            What happens to rows whose key the plan has never met. On lazy data the error comes
            when such a row is computed.
        missing : {"error", "drop", "group"}, optional
            What happens to rows with a null key or time; by default, what the plan does.
        conflicts : {"error", "drop"}, default "error"
            What happens to rows that would link groups of two folds, in a plan by `linked` columns.
        on : str, list of str or dict, optional
            What `df` calls the key's columns; or ``{planned: actual}``, for any planned column.

        Returns
        -------
        sequence of Split
            Frames of the kind of `df`, with its columns, types, index, row order and divisions.
            Lazy data stays lazy, and a `Dataset` gives Dask frames.
        """
        self._scheme.require_splits()
        plan = self._renamed(on)._handling(missing, conflicts)
        return Splits(plan._apply(df, unseen), range(self.n_splits), plan)

    def assign(
        self,
        df: Table,
        column: Hashable = "fold",
        *,
        split: int | None = None,
        unseen: str = "error",
        missing: str | None = None,
        conflicts: str = "error",
        on: On = None,
    ) -> Any:
        """Return the data with a fold column.

        Parameters
        ----------
        df : DataFrame, Dataset, LazyFrame or Arrow table
            As in `split`.
        column : str, default "fold"
            The name of the new column.
        split : int, optional
            Mark the rows of this split as "train", "test" or null. Without it the column holds the
            number of the split in which a row tests (-1: none), or the name of its part (null: it
            lies between parts).
        unseen, missing, conflicts, on
            As in `split`.

        Returns
        -------
        DataFrame, LazyFrame or Arrow table
            All rows once, but for those that `unseen`, `missing` or `conflicts` leave out.
        """
        if not isinstance(column, Hashable):
            raise TypeError(f"column must be the name of one column, not {column!r}.")
        if split is None:
            self._folds()
        elif not isinstance(split, Integral):
            raise TypeError(f"split must be the number of a split, not {split!r}.")
        elif not -self.n_splits <= int(split) < self.n_splits:
            raise SplitError(
                f"split={split} is out of range: the plan has {self.n_splits:,} splits."
            )
        else:
            self._scheme.require_splits()
        applied = self._renamed(on)._handling(missing, conflicts)._apply(df, unseen)
        return applied.marked(column, None if split is None else int(split) % self.n_splits)

    def parts(
        self,
        df: Table,
        *,
        unseen: str = "error",
        missing: str | None = None,
        conflicts: str = "error",
        on: On = None,
    ) -> dict[Any, Any]:
        """Return the rows of each fold.

        Parameters
        ----------
        df : DataFrame, Dataset, LazyFrame or Arrow table
            As in `split`.
        unseen, missing, conflicts, on
            As in `split`.

        Returns
        -------
        dict
            A frame of the kind of `df` for each value of the fold column.
        """
        folds = self._folds()
        refuse_long_list(len(folds), "frames")
        applied = self._renamed(on)._handling(missing, conflicts)._apply(df, unseen)
        return {fold: applied.fold(-1 if fold == -1 else code) for code, fold in enumerate(folds)}

    def to_frame(self, column: str = "fold", *, on: On = None) -> pd.DataFrame:
        """Return the table from each group to its fold, to join with elsewhere.

        Parameters
        ----------
        column : str, default "fold"
            The name of the fold column.
        on : str, list of str or dict, optional
            Other names for the key's columns.

        Returns
        -------
        pandas.DataFrame
            The key's columns and the fold. If the plan has no single fold column, there is a row
            for each ``split`` and key, whose fold is "train", "test" or null. A group that a
            bootstrap drew twice has two rows. Linked groups have a row for each value of each
            column, with nulls in the other columns.

        Raises
        ------
        SplitError
            If the plan goes by row position, by hash or by time, and so has no such table.
        """
        return exporting.fold_frame(self._renamed(on)._solution, column)

    def export(
        self,
        path: PathLike,
        *,
        column: str = "fold",
        on: On = None,
        overwrite: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        """Write the table of `to_frame` as one file.

        Parameters
        ----------
        path : str or path
            A file name or fsspec URL that ends in ``.parquet`` or ``.csv``.
        column, on
            As in `to_frame`.
        overwrite : bool, default False
            Replace a file that is there.
        storage_options : dict, optional
            Passed to the filesystem.
        """
        location = FsPath.of(path, storage_options)
        exporting.export(self._renamed(on)._solution, location, column, overwrite)

    def write(
        self,
        df: Table,
        out: PathLike,
        *,
        overwrite: bool = False,
        unseen: str = "error",
        missing: str | None = None,
        conflicts: str = "error",
        column: str = "fold",
        format: str | None = None,
        append: bool = False,
        repeats: str = "error",
        only: int | str | Sequence[int | str] | None = None,
        on: On = None,
        storage_options: StorageOptions = None,
    ) -> None:
        """Write the folds into hive-style folders, in one pass.

        Parameters
        ----------
        df : dask.dataframe.DataFrame or Dataset
        out : str or path
            A folder or fsspec URL. It gets ``fold=<fold>/`` with each row once or, if the scheme
            has no single fold column, ``split=<i>/fold=<train|test>/``.
        overwrite : bool, default False
            Replace an earlier output, once the new one is whole.
        unseen, missing, conflicts
            As in `split`. An append also takes rows newer than a plan's last window for unseen.
        column : str, default "fold"
            The name that the directories give the fold.
        format : {"parquet"}, optional
            Write Parquet whatever the source is. By default a `Dataset` keeps its own format.
        append : bool, default False
            Add the rows to the output at `out`, by the plan that it holds, which must agree with
            this one. Known groups keep their folds, and new ones even out the sizes. A file or
            frame that was written before is skipped. ``load_plan(out)`` gives the grown plan.
        repeats : {"error", "skip", "keep"}, default "error"
            What an append does with other rows that equal rows of the output: refuse them, leave
            them out as often as the output holds them, or add them.
        only : int, str or list of them, optional
            Write just these folds or parts; without a single fold column, "train" or "test".
        on : str, list of str or dict, optional
            As in `split`. The output's plan has these names.
        storage_options : dict, optional
            Passed to the filesystem of `out`.
        """
        plan = self._renamed(on)
        folds = chosen_folds(plan._solution.rule, only)
        options = WriteOptions(column, format, folds, unseen, missing, conflicts, repeats)
        if append and overwrite:
            raise SplitError(
                "Pass append=True (--append) or overwrite=True (--overwrite), not both."
            )
        if repeats != "error" and not append:
            raise SplitError(
                "repeats (--repeats) compares new rows with those of an output, and a first "
                "write keeps every row. Leave it out, or pass append=True (--append)."
            )
        location, rule = FsPath.of(out, storage_options), plan._solution.rule
        source = as_source(df, self._attached, rule=None if append else rule)
        if append:
            refuse_inside_source(source.locations(), location, "output")
            source.check_cluster()
            append_by_plan(plan._solution, source, location, options)
            return
        check_output(source, location, column, overwrite)
        source.check_cluster()
        source = source.written_as_parquet(rule) if format else source
        plan = plan._handling(missing, conflicts)
        encode = partial(plan_file.encode, plan._solution)
        write_output(plan._solution, encode, plan._rule, source, location, options, overwrite)

    def save(self, path: PathLike, *, storage_options: StorageOptions = None) -> None:
        """Save the plan as one file, which `load_plan` reads.

        Parameters
        ----------
        path : str or path
            A file name or fsspec URL. A plan that is there is replaced, and any other file is not.
        storage_options : dict, optional
            Passed to the filesystem.
        """
        plan_file.save(self._solution, FsPath.of(path, storage_options))

    def extend(self, df: Table, *, missing: str | None = None, conflicts: str = "error") -> Plan:
        """Return a plan in which known groups stay put and new ones even out the sizes.

        Parameters
        ----------
        df : dask.dataframe.DataFrame or Dataset
            The data as it is now. Known groups that it lacks keep their fold, with no rows.
        missing, conflicts
            As in `split`. The new plan keeps `missing`. It does not count rows that are dropped
            as conflicts, and refuses them unless it too is given ``conflicts="drop"``.

        Returns
        -------
        Plan
            A new group k-fold or hold-out plan. This one is unchanged.
        """
        solution = self._handling(missing, conflicts)._solution
        labels = solution.labels.columns if solution.labels else []
        source = as_source(df, self._attached, needed=[*solution.group_key, *labels])
        source.check_cluster()
        return Plan(extended(solution, source), self._attached)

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
        return sizes_as_dict(self._solution, self._manifest)

    def to_text(self) -> str:
        """Return the settings and the first folds' sizes, as ``dasksplit show`` prints them.

        Returns
        -------
        str
        """
        return sizes_as_text(self._solution, self._manifest)

    def __repr__(self) -> str:
        return plan_text(self._solution)

    def __rich__(self) -> Screen:
        (title, *lines), table, total = sizes_as_parts(self._solution, self._manifest)
        more = [f"... and {total - SHOWN:,} more"] if total > SHOWN else []
        return Screen(title, lines if table is None else [*lines, table[:SHOWN], *more])

    def _repr_html_(self) -> str:
        return plan_html(self._solution)

    def _renamed(self, on: On) -> Plan:
        return (
            self
            if on is None
            else Plan(renamed(self._solution, on), self._attached, self._manifest)
        )

    def _handling(self, missing: str | None, conflicts: str) -> Plan:
        if missing is None and conflicts == "error":
            return self
        rule = self._solution.rule.handling(missing, conflicts)
        return Plan(replace(self._solution, rule=rule), self._attached, self._manifest)

    def _apply(self, df: Table, unseen: str) -> Applied:
        if is_in_memory(df) or is_lazy_frame(df):
            return applied_locally(df, self._rule.value, unseen)
        return AppliedToDask(as_frame(df, self._rule.value), self._attached, self._rule, unseen)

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
    solution, manifest = plan_file.load_with_manifest(FsPath.of(path, storage_options))
    return Plan(solution, manifest=manifest)
