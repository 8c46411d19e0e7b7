"""Upgrade plans in older formats to the newest one, which is the only one the codec reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Tree: TypeAlias = dict[str, Any]

NEWEST = 3
_UNITS_OF_1 = {"by-group": "group", "by-hash": "hash", "by-position": "position", "by-time": "time"}


def _from_1(record: Tree) -> Tree:
    """Upgrade a plan from format 1 to format 2.

    In format 1, a rule has exactly one locator and one scheme. The fields that say how the solution
    was made are stored in a record around it, and format 2 moves them into the solution.
    """
    solution = record["solution"]
    locator, scheme = solution["rule"]["locator"], solution["rule"]["scheme"]
    condition = {"kind": "condition", "scheme": scheme, "units": [_UNITS_OF_1[locator["kind"]]]}
    rule = {"kind": "rule", "locators": [locator], "conditions": [condition]}
    return {**record, **solution, "rule": rule}


def _from_2(tree: Any) -> Any:
    """Upgrade a plan from format 2 to format 3, in which a `linked` key has `same_ids`."""
    if isinstance(tree, list):
        return list(map(_from_2, tree))
    if not isinstance(tree, dict):
        return tree
    added = {"same_ids": False} if tree.get("kind") == "linked" else {}
    return {name: _from_2(value) for name, value in tree.items()} | added


# For each older version, the function that upgrades it to the next version.
_STEPS: dict[int, Callable[[Tree], Tree]] = {1: _from_1, 2: _from_2}


def to_newest(plan: Tree, version: int) -> Tree:
    """Bring a stored plan up to date."""
    for older in range(version, NEWEST):
        plan = _STEPS[older](plan)
    return plan
