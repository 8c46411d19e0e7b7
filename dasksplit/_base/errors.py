"""The errors and warnings of dasksplit, and the messages that several modules share."""

from __future__ import annotations

import difflib
import os
import re
import warnings
from collections.abc import Hashable, Sequence
from inspect import currentframe
from pathlib import Path

import dask.config

# The suffix of the name given to a key or label that was passed as a computed Series.
DERIVED = " (derived)"
NO_TABLE = (
    "or use HashKFold (--method hash-kfold) or a hold-out with stable=True (--stable), which need "
    "no table"
)
UNSEEN_WAYS = (
    'Plan again on this data, or pass unseen="drop" (--unseen drop). In Python, a group k-fold or '
    "hold-out plan also takes them with plan.extend(df)."
)
WITHOUT_A_TABLE = (
    "Write the folds with plan.write (dasksplit split --plan), or use plan.assign in Python."
)
_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_CALL = r"\w[\w.]*\([^()]*\)(?:\.\w+\([^()]*\))?"
_VALUE = rf"""{_CALL}|\{{[^{{}}]*\}}|\[\.\.\.\]|"[^"]*"|'[^']*'|[\w.]+"""
# Matches a Python argument followed by its flag, such as: missing="drop" (--missing drop)
_BOTH_FORMS = re.compile(
    rf"(?P<argument>(?:\w+=)?(?:{_VALUE})) \((?P<flag>(?:dasksplit \w+ )?--[a-z][^()]*)\)"
)


class SplitError(ValueError):
    """Raised when the data or the arguments cannot be used as they are.

    It is a `ValueError`. The message names the cause and the fix.

    Examples
    --------
    >>> import dasksplit as ds
    >>> import pandas as pd
    >>> df = pd.DataFrame({"user": [1, 1, 2, 3]})
    >>> try:
    ...     ds.GroupKFold(2).plan(df, groups="users")
    ... except ds.SplitError as error:
    ...     print(error)
    There is no column 'users'. Did you mean 'user'?
    """

    def __str__(self) -> str:
        return worded(super().__str__())


class SplitWarning(UserWarning):
    """Warns that a result is correct, but may not be what you intended.

    It is a `UserWarning`. Use the `warnings` module to silence it or to turn it into an error.

    Examples
    --------
    A summary warns when it lists only some of the splits.

    >>> import warnings
    >>> import dask
    >>> import dasksplit as ds
    >>> import pandas as pd
    >>> plan = ds.KFold(5).plan(pd.DataFrame({"x": range(10)}))
    >>> with dask.config.set({"dasksplit.max-listed": 2}):
    ...     with warnings.catch_warnings(record=True) as caught:
    ...         warnings.simplefilter("always", ds.SplitWarning)
    ...         summary = plan.summary()
    >>> print(caught[0].message)
    The summary lists the first 2 of 5 splits. Raise dasksplit.max-listed for more.
    """


class NullRowsError(SplitError):
    """Rows that have a null in a key, label or time. `null_rows` makes this error."""

    count: int
    columns: Sequence[Hashable]


class ContinuousLabelError(SplitError):
    """Raised when a label is continuous, so that its values cannot be used as classes."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "The label is continuous, not binary or multiclass. Pass bins=N (--bins N) to "
            "stratify by its quantiles, or use a splitter that does not stratify."
        )


def worded(message: str) -> str:
    """Word a message for Python or for the command line, whichever is in use.

    Messages name each option in both forms, as in ``missing="drop" (--missing drop)``. This keeps
    the flag on the command line, and the Python argument everywhere else.
    """
    on_command_line = dask.config.get("dasksplit.command-line", False)
    return _BOTH_FORMS.sub(r"\g<flag>" if on_command_line else r"\g<argument>", message)


def listed(names: Sequence[object], most: int = 10) -> str:
    """Quote the first few names."""
    return ", ".join(map(repr, names[:most])) + (", ..." if len(names) > most else "")


def printable(text: object) -> str:
    """Escape control characters, so that a terminal shows them instead of acting on them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def unknown_column(name: Hashable, available: Sequence[Hashable]) -> SplitError:
    """Return the error for a missing column, which suggests the closest names."""
    if str(name).endswith(DERIVED):
        return SplitError(
            "The plan was made from a computed Series, which this data does not have. Apply it to "
            "the frame that it was made from. Or assign that Series as a column, and plan with "
            "the column's name."
        )
    by_folded = {str(column).strip().casefold(): column for column in available}
    folded = str(name).strip().casefold()
    if folded in by_folded:
        hint = f"Did you mean {by_folded[folded]!r}? Letter case and spaces count."
    elif near := difflib.get_close_matches(folded, by_folded):
        hint = f"Did you mean {listed([by_folded[match] for match in near])}?"
    else:
        hint = f"The columns are {listed(available, 20)}."
    return SplitError(f"There is no column {name!r}. {hint}")


def check_missing(missing: str) -> None:
    """Validate the `missing` argument, which says what happens to rows with nulls."""
    if missing not in ("error", "drop", "group"):
        raise SplitError(f'missing must be "error", "drop" or "group", not {missing!r}.')


def null_rows(count: int, columns: Sequence[Hashable], *, can_group: bool = True) -> SplitError:
    """Return the error for rows that have a null key, label or time."""
    keep = ', or missing="group" (--missing group) to treat null as one more value'
    error = NullRowsError(
        f"{count:,} {'row has' if count == 1 else 'rows have'} a null in {listed(columns)}. "
        f'Pass missing="drop" (--missing drop) to leave such rows out{keep if can_group else ""}.'
    )
    error.count, error.columns = count, columns
    return error


def warn(message: str) -> None:
    """Issue a `SplitWarning` that points at the first calling line outside dasksplit."""
    frame, level = currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(worded(message)), SplitWarning, stacklevel=level)
