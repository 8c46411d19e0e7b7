"""Bring plans of older formats to the newest, which the codec speaks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Tree: TypeAlias = dict[str, Any]

NEWEST = 2
_UNITS_OF_1 = {"by-group": "group", "by-hash": "hash", "by-position": "position", "by-time": "time"}


def _from_1(record: Tree) -> Tree:
    """Format 1 has one locator and one scheme, and keeps a solution's origin in a record."""
    solution = record["solution"]
    locator, scheme = solution["rule"]["locator"], solution["rule"]["scheme"]
    condition = {"kind": "condition", "scheme": scheme, "units": [_UNITS_OF_1[locator["kind"]]]}
    rule = {"kind": "rule", "locators": [locator], "conditions": [condition]}
    return {**record, **solution, "rule": rule}


# For each older version, the step from it to the next.
_STEPS: dict[int, Callable[[Tree], Tree]] = {1: _from_1}


def to_newest(plan: Tree, version: int) -> Tree:
    """Bring a stored plan up to date."""
    for older in range(version, NEWEST):
        plan = _STEPS[older](plan)
    return plan
