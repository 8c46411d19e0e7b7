"""The checks that an audit can make, in the order in which its report shows them."""

from __future__ import annotations

from dasksplit._audit.checks.base import Check
from dasksplit._audit.checks.buffers import Buffers
from dasksplit._audit.checks.classes import ClassShares
from dasksplit._audit.checks.groups import SharedGroups
from dasksplit._audit.checks.identical_rows import IdenticalRows
from dasksplit._audit.checks.purging import PurgedTrain
from dasksplit._audit.checks.texts import CopiedTexts
from dasksplit._audit.checks.times import TimeOrder

CHECKS: list[type[Check]] = [
    SharedGroups,
    CopiedTexts,
    Buffers,
    ClassShares,
    IdenticalRows,
    TimeOrder,
    PurgedTrain,
]


def column_options() -> dict[str, str]:
    """Return the arguments that name columns, each with its help for the command line."""
    return {name: text for check in CHECKS for name, text in check.options.items()}
