"""The public `Plan` class, which every splitter returns, and `load_plan`."""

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
from dasksplit._output.writer import (
    WriteOptions,
    check_output,
    chosen_folds,
    in_format,
    write_output,
)
from dasksplit._plan import exporting
from dasksplit._plan.appending import append_by_plan
from dasksplit._plan.applying import Applied, AppliedToDask
from dasksplit._plan.display import SHOWN, plan_html, plan_text
from dasksplit._plan.extending import extended
from dasksplit._plan.late_copies import check_copies_are_known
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
    """Says which rows train and which rows test in each split.

    Get a plan from a splitter's ``plan`` method or from `load_plan`. A plan holds no rows. Its
    methods take any table: a Dask, pandas or Polars DataFrame, a Polars LazyFrame, an Arrow table,
    a `Dataset`, or a path or URL. A column name may be a field of a struct or JSON object, such as
    ``"meta.site"``.

    On lazy data, only `write` and `extend` compute. The exception is a Dask frame with a step
    whose result may vary, such as ``map_partitions``. Such a frame may be read once when it is
    split, so that later computes can be checked against it.

    Attributes
    ----------
    n_splits : int
        The number of splits.
    seed : int or None
        The ``random_state`` that reproduces this plan. If a random splitter was given none, this
        is the seed that it drew.
    permutation : {"sklearn", "keyed"} or None
        How the rows were shuffled, or None if they were not.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import dasksplit as ds
    >>> df = dd.from_dict({"user": [1, 1, 1, 2, 2, 3]}, npartitions=2)
    >>> plan = ds.GroupKFold(2).plan(df, groups="user")
    >>> plan.n_splits
    2
    >>> plan.assign(df)["fold"].compute().tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def __init__(
        self, solution: Solution, attached: Attached | None = None, manifest: Manifest | None = None
    ) -> None:
        self._manifest = manifest  # Set if the plan was loaded from an output folder.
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
        """The ``random_state`` that reproduces this plan."""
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
            One row per split, up to ``dasksplit.max-listed``. The columns are ``train_rows`` and
            ``test_rows``, plus the number of groups and the rows of each class if the plan counted
            them.

        Examples
        --------
        >>> import dasksplit as ds
        >>> import pandas as pd
        >>> df = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3]})
        >>> summary = ds.GroupKFold(2).plan(df, groups="user").summary()
        >>> summary["test_rows"].tolist(), summary["test_groups"].tolist()
        ([3, 3], [1, 2])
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
        """Return the train and test tables of every split.

        Parameters
        ----------
        df : table
            A Dask, pandas or Polars DataFrame, a Polars LazyFrame, an Arrow table, a `Dataset`, or
            a path or URL. It must have the columns that the plan reads. A plan by row position
            accepts only the planned rows, in the planned order.
        unseen : {"error", "drop"}, default "error"
            What to do with rows whose key is not in the plan. On lazy data, the error is raised
            when such a row is computed.
        missing : {"error", "drop", "group"}, optional
            What to do with rows that have a null key or time: raise, leave them out, or treat null
            as one more key. The default is the setting that the plan was made with.
        conflicts : {"error", "drop"}, default "error"
            What to do with rows that would link groups from two different folds. This applies only
            to a plan by `linked` columns.
        on : str, list of str or dict, optional
            The names of the key's columns in `df`, if they differ from the planned names. A dict
            ``{planned: actual}`` renames any planned column.

        Returns
        -------
        sequence of Split
            Tables of the same kind as `df`, with its columns, types, index, row order and
            divisions. Lazy data stays lazy. A path or a `Dataset` gives Dask frames.

        Examples
        --------
        >>> import dask.dataframe as dd
        >>> import dasksplit as ds
        >>> df = dd.from_dict({"user": [1, 1, 1, 2, 2, 3]}, npartitions=2)
        >>> plan = ds.GroupKFold(2).plan(df, groups="user")
        >>> for train, test in plan.split(df):
        ...     print(train["user"].compute().tolist(), test["user"].compute().tolist())
        [2, 2, 3] [1, 1, 1]
        [1, 1, 1] [2, 2, 3]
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
        """Return the data with a fold column added.

        Parameters
        ----------
        df : table
            Any table, as in `split`.
        column : str, default "fold"
            The name of the new column.
        split : int, optional
            Label each row with its side in this split: "train", "test", or null if it is unused.
            By default, the column holds the number of the split that tests on the row, or -1 if
            none does. In a plan with named parts, it holds the name of the row's part, or null if
            the row lies between parts.
        unseen, missing, conflicts, on
            As in `split`.

        Returns
        -------
        table
            The same kind of table as `df`. A path or a `Dataset` gives a Dask frame. Each row
            appears once, unless `unseen`, `missing` or `conflicts` drops it.

        Raises
        ------
        SplitError
            If `split` is not given and one column cannot express the plan, as with repeated or
            random splits.

        Examples
        --------
        >>> import dasksplit as ds
        >>> import pandas as pd
        >>> df = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3]})
        >>> plan = ds.GroupKFold(2).plan(df, groups="user")
        >>> plan.assign(df)["fold"].tolist()
        [0, 0, 0, 1, 1, 1]
        >>> plan.assign(df, "side", split=0)["side"].tolist()
        ['test', 'test', 'test', 'train', 'train', 'train']

        The plan also applies to another table that has the key, under any name.

        >>> orders = pd.DataFrame({"buyer": [3, 1]})
        >>> plan.assign(orders, on="buyer")["fold"].tolist()
        [1, 0]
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
        """Return the rows of each fold as a separate table.

        Parameters
        ----------
        df : table
            Any table, as in `split`.
        unseen, missing, conflicts, on
            As in `split`.

        Returns
        -------
        dict
            For each value of the fold column, a table of the same kind as `df`. A path or a
            `Dataset` gives Dask frames.

        Raises
        ------
        SplitError
            If one fold column cannot express the plan, as with repeated or random splits.

        Examples
        --------
        >>> import dasksplit as ds
        >>> import pandas as pd
        >>> df = pd.DataFrame({"x": range(10)})
        >>> plan = ds.Holdout({"train": 0.8, "test": 0.2}, random_state=0).plan(df)
        >>> {name: len(part) for name, part in plan.parts(df).items()}
        {'train': 8, 'test': 2}
        """
        folds = self._folds()
        refuse_long_list(len(folds), "frames")
        applied = self._renamed(on)._handling(missing, conflicts)._apply(df, unseen)
        return {fold: applied.fold(-1 if fold == -1 else code) for code, fold in enumerate(folds)}

    def to_frame(self, column: str = "fold", *, on: On = None) -> pd.DataFrame:
        """Return a table of each group's fold, which other tools can join with their data.

        Parameters
        ----------
        column : str, default "fold"
            The name of the fold column.
        on : str, list of str or dict, optional
            Other names for the key's columns, as in `split`.

        Returns
        -------
        pandas.DataFrame
            The key's columns and the fold. If the plan has no single fold column, the table has a
            ``split`` column and a row for each split and key. The fold is then "train", "test" or
            null. A group that a bootstrap drew twice has two rows. Linked groups have a row for
            each value of each column, with nulls in the other columns.

        Raises
        ------
        SplitError
            If the plan splits by row position, by hash or by time, and so has no such table.

        Examples
        --------
        >>> import dasksplit as ds
        >>> import pandas as pd
        >>> df = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3]})
        >>> ds.GroupKFold(2).plan(df, groups="user").to_frame()
           user  fold
        0     1     0
        1     2     1
        2     3     1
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
        """Write the table that `to_frame` returns to one file.

        Parameters
        ----------
        path : str or path
            A file name or fsspec URL that ends in ``.parquet`` or ``.csv``.
        column, on
            As in `to_frame`.
        overwrite : bool, default False
            Whether to replace an existing file.
        storage_options : dict, optional
            Passed to the filesystem.

        Examples
        --------
        >>> import tempfile
        >>> import dasksplit as ds
        >>> import pandas as pd
        >>> df = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ds.GroupKFold(2).plan(df, groups="user").export(f"{folder}/folds.csv")
        ...     pd.read_csv(f"{folder}/folds.csv").to_dict("list")
        {'user': [1, 2, 3], 'fold': [0, 1, 1]}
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
        """Write the folds to hive-style folders, in one pass over the data.

        Parameters
        ----------
        df : table
            Any table, as in `split`. A Polars LazyFrame is streamed, and never collected.
        out : str or path
            A folder or fsspec URL. Each row is written once, under ``fold=<fold>/``. If the plan
            has no single fold column, each split is written under ``split=<i>/fold=<train|test>/``.
        overwrite : bool, default False
            Whether to replace an earlier output. It is replaced only once the new one is complete.
        unseen, missing, conflicts
            As in `split`. In an append, rows that are newer than the plan's last time window also
            count as unseen.
        column : str, default "fold"
            The name of the fold column in the folder names.
        format : {"parquet", "jsonl"}, optional
            Write Parquet or JSON Lines whatever the source's format. By default, a path or a
            `Dataset` is written in its own format, and any other table as Parquet.
        append : bool, default False
            Add the rows to the existing output at `out`. The plan stored there is used, and must
            agree with this one. Known groups keep their folds, and new groups are placed to
            balance the sizes. A file or frame that was written before is skipped. Afterwards,
            ``load_plan(out)`` returns the extended plan.
        repeats : {"error", "skip", "keep"}, default "error"
            What an append does with new rows that equal rows of the output. "error" raises,
            "skip" leaves out as many copies as the output already has, and "keep" adds them all.
        only : int, str or list of them, optional
            Write only these folds or parts. If the plan has no single fold column, pass "train"
            or "test".
        on : str, list of str or dict, optional
            As in `split`. The plan that is stored in the output uses the new names.
        storage_options : dict, optional
            Passed to the filesystem of `out`.

        Examples
        --------
        >>> import tempfile
        >>> import dasksplit as ds
        >>> import pandas as pd
        >>> df = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ds.GroupKFold(2).plan(df, groups="user").write(df, f"{folder}/folds")
        ...     pd.read_parquet(f"{folder}/folds/fold=1")["user"].tolist()
        [2, 2, 3]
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
        check_copies_are_known(plan._solution, lambda: source)
        source = in_format(source, rule, format)
        plan = plan._handling(missing, conflicts)
        encode = partial(plan_file.encode, plan._solution)
        write_output(plan._solution, encode, plan._rule, source, location, options, overwrite)

    def save(self, path: PathLike, *, storage_options: StorageOptions = None) -> None:
        """Save the plan as one file, which `load_plan` reads.

        Parameters
        ----------
        path : str or path
            A file name or fsspec URL. An existing plan file is replaced. Any other existing file
            raises an error.
        storage_options : dict, optional
            Passed to the filesystem.

        Examples
        --------
        >>> import tempfile
        >>> import dasksplit as ds
        >>> import pandas as pd
        >>> df = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ds.GroupKFold(2).plan(df, groups="user").save(f"{folder}/users.plan")
        ...     ds.load_plan(f"{folder}/users.plan").n_splits
        2
        """
        plan_file.save(self._solution, FsPath.of(path, storage_options))

    def extend(self, df: Table, *, missing: str | None = None, conflicts: str = "error") -> Plan:
        """Return a plan that also covers the new groups in the data.

        Known groups keep their folds. New groups are placed to balance the sizes of the folds.

        Parameters
        ----------
        df : table
            All of the current data, as any table that `split` takes. A Polars LazyFrame is
            streamed, and never collected. A known group that is no longer in the data keeps its
            fold, and counts as having no rows.
        missing, conflicts
            As in `split`. The new plan remembers `missing`, but not `conflicts`. Its sizes leave
            out the rows that were dropped as conflicts. Applying it to those rows raises, unless
            you pass ``conflicts="drop"`` again.

        Returns
        -------
        Plan
            A new plan. This one is unchanged.

        Raises
        ------
        SplitError
            If the plan is not a group k-fold, a grouped hold-out or a plan by hash. A plan by hash
            already covers every key, so the new plan is the same.

        Examples
        --------
        >>> import dasksplit as ds
        >>> import pandas as pd
        >>> old = pd.DataFrame({"user": [1, 1, 1, 2]})
        >>> plan = ds.GroupKFold(2).plan(old, groups="user")
        >>> new = pd.DataFrame({"user": [1, 1, 1, 2, 3, 3]})
        >>> plan.extend(new).assign(new)["fold"].tolist()
        [0, 0, 0, 1, 1, 1]
        """
        solution = self._handling(missing, conflicts)._solution
        labels = solution.labels.columns if solution.labels else []
        source = as_source(df, self._attached, needed=[*solution.group_key, *labels])
        source.check_cluster()
        return Plan(extended(solution, source, None), self._attached)

    def plot(self) -> Figure:
        """Draw the splits, their sizes and their class balance. Needs the ``plot`` extra.

        Returns
        -------
        matplotlib.figure.Figure
            A figure of the first 20 splits.

        Examples
        --------
        >>> import dasksplit as ds
        >>> import matplotlib.pyplot as plt
        >>> import pandas as pd
        >>> figure = ds.KFold(3).plan(pd.DataFrame({"x": range(9)})).plot()
        >>> figure.axes[0].get_ylabel()
        'split'
        >>> plt.close(figure)
        """
        from dasksplit._plan.plot import draw

        return draw(self._solution)

    def to_dict(self) -> dict[str, Any]:
        """Return the settings and sizes as plain values, as ``dasksplit show --json`` prints them.

        Returns
        -------
        dict
            The settings, and the sizes under ``"folds"`` and ``"splits"``. If the plan was loaded
            from an output, these are the sizes that were written.

        Examples
        --------
        >>> import dasksplit as ds
        >>> import pandas as pd
        >>> df = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3]})
        >>> ds.GroupKFold(2).plan(df, groups="user").to_dict()["folds"]
        [{'fold': 0, 'rows': 3, 'groups': 1}, {'fold': 1, 'rows': 3, 'groups': 2}]
        """
        return sizes_as_dict(self._solution, self._manifest)

    def to_text(self) -> str:
        """Return the settings and the first folds' sizes, as ``dasksplit show`` prints them.

        Returns
        -------
        str
            The splitter, a line of settings, and a table of sizes if they are known.

        Examples
        --------
        >>> import dasksplit as ds
        >>> import pandas as pd
        >>> df = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3]})
        >>> plan = ds.GroupKFold(2).plan(df, groups="user")
        >>> print(plan.to_text())  # doctest: +NORMALIZE_WHITESPACE
        GroupKFold(n_splits=2, random_state=None, shuffle=False)
        2 splits, grouped by 'user'
        fold  rows  groups
           0     3       1
           1     3       2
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
        """Return the plan with these settings for nulls and conflicts."""
        if missing is None and conflicts == "error":
            return self
        rule = self._solution.rule.handling(missing, conflicts)
        return Plan(replace(self._solution, rule=rule), self._attached, self._manifest)

    def _apply(self, df: Table, unseen: str) -> Applied:
        key = self._solution.group_key
        check_copies_are_known(self._solution, partial(as_source, df, self._attached, needed=key))
        if is_in_memory(df) or is_lazy_frame(df):
            return applied_locally(df, self._rule.value, unseen)
        return AppliedToDask(as_frame(df, self._rule.value), self._attached, self._rule, unseen)

    def _folds(self) -> Sequence[int] | Sequence[str]:
        """Return the values of the fold column, or raise if the plan has no single fold column."""
        if self._scheme.folds is None:
            why = ", which leaves other rows out of each split" * self._scheme.leaves_rows_out
            raise SplitError(
                f"One fold column cannot express {self._solution.splitter}{why}. "
                "Use plan.split(df), or plan.assign(df, split=i) for one split."
            )
        return self._scheme.folds


def load_plan(path: PathLike, *, storage_options: StorageOptions = None) -> Plan:
    """Read a saved plan. Loading never runs code from the file.

    Parameters
    ----------
    path : str or path
        A file from `Plan.save`, or a complete output folder from `Plan.write`. It may be local or
        an fsspec URL.
    storage_options : dict, optional
        Passed to the filesystem.

    Returns
    -------
    Plan
        The plan as it was saved.

    Raises
    ------
    ValueError
        If the file is damaged or from a newer version, or the output is incomplete.

    Examples
    --------
    >>> import tempfile
    >>> import dasksplit as ds
    >>> import pandas as pd
    >>> df = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ds.GroupKFold(2).plan(df, groups="user").save(f"{folder}/users.plan")
    ...     plan = ds.load_plan(f"{folder}/users.plan")
    >>> plan.assign(pd.DataFrame({"user": [3, 1]}))["fold"].tolist()
    [1, 0]
    """
    solution, manifest = plan_file.load_with_manifest(FsPath.of(path, storage_options))
    return Plan(solution, manifest=manifest)
