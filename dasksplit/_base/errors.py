"""The errors that bad input raises, and the messages that several modules share."""

from __future__ import annotations

import difflib
import os
import re
import warnings
from collections.abc import Hashable, Sequence
from inspect import currentframe
from pathlib import Path

import dask.config

DERIVED = " (derived)"  # Ends the name of a key that was given as a Series.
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
_BOTH_FORMS = re.compile(
    rf"(?P<argument>(?:\w+=)?(?:{_VALUE})) \((?P<flag>(?:dasksplit \w+ )?--[a-z][^()]*)\)"
)


class SplitError(ValueError):
    """Input that cannot be split. The message names the cause and the fix."""

    def __str__(self) -> str:
        return worded(super().__str__())


class SplitWarning(UserWarning):
    """Advice about a result that is right, but may not be what was meant."""


class ContinuousLabelError(SplitError):
    """A label with too many values to serve as classes."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "The label is continuous, not binary or multiclass. Pass bins=N (--bins N) to "
            "stratify by its quantiles, or use a splitter that does not stratify."
        )


def worded(message: str) -> str:
    """Keep one form of each option in a message: the argument, or on the command line the flag.

    Messages give both, as in ``missing="drop" (--missing drop)``.
    """
    on_command_line = dask.config.get("dasksplit.command-line", False)
    return _BOTH_FORMS.sub(r"\g<flag>" if on_command_line else r"\g<argument>", message)


def listed(names: Sequence[object], most: int = 10) -> str:
    """Quote the first few names."""
    return ", ".join(map(repr, names[:most])) + (", ..." if len(names) > most else "")


def printable(text: object) -> str:
    """Spell out the control characters that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def unknown_column(name: Hashable, available: Sequence[Hashable]) -> SplitError:
    """Describe a missing column, with the nearest names."""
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
    """Check the argument that says what happens to nulls."""
    if missing not in ("error", "drop", "group"):
        raise SplitError(f'missing must be "error", "drop" or "group", not {missing!r}.')


def null_rows(count: int, columns: Sequence[Hashable], *, can_group: bool = True) -> SplitError:
    """Describe rows with a null key, label or time."""
    keep = ', or missing="group" (--missing group) to treat null as one more value'
    return SplitError(
        f"{count:,} {'row has' if count == 1 else 'rows have'} a null in {listed(columns)}. "
        f'Pass missing="drop" (--missing drop) to leave such rows out{keep if can_group else ""}.'
    )


def warn(message: str) -> None:
    """Warn from the line of the caller outside this package."""
    frame, level = currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(worded(message)), SplitWarning, stacklevel=level)
