"""Between the newest plan format, which the codec speaks, and the older ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Tree: TypeAlias = dict[str, Any]

NEWEST = 2
_UNITS_OF_1 = {"by-group": "group", "by-hash": "hash", "by-position": "position", "by-time": "time"}
_SCHEMES_OF_1 = ("k-folds", "samples", "parts", "leave-out", "windows", "resamples")


def _from_1(record: Tree) -> Tree:
    """Format 1 has one locator and one scheme, and keeps a solution's origin in a record."""
    solution = record["solution"]
    locator, scheme = solution["rule"]["locator"], solution["rule"]["scheme"]
    condition = {"kind": "condition", "scheme": scheme, "units": [_UNITS_OF_1[locator["kind"]]]}
    rule = {"kind": "rule", "locators": [locator], "conditions": [condition]}
    return {**record, **solution, "rule": rule}


def _to_1(plan: Tree) -> Tree | None:
    (locator, *others), (condition, *more) = plan["rule"]["locators"], plan["rule"]["conditions"]
    scheme = condition["scheme"]
    if others or more or locator["kind"] not in _UNITS_OF_1 or scheme["kind"] not in _SCHEMES_OF_1:
        return None
    solution = {name: plan[name] for name in ("kind", "measures", "sizes", "permutation")}
    solution["rule"] = {"kind": "rule", "locator": locator, "scheme": scheme}
    origin = {name: value for name, value in plan.items() if name not in solution}
    return {"kind": "record", "solution": solution, **origin}


# For each older version: the step from it to the next, and the step back where there is one.
_STEPS: dict[int, tuple[Callable[[Tree], Tree], Callable[[Tree], Tree | None]]] = {
    1: (_from_1, _to_1),
}


def to_newest(plan: Tree, version: int) -> Tree:
    """Bring a stored plan up to date."""
    for older in range(version, NEWEST):
        plan = _STEPS[older][0](plan)
    return plan


def to_oldest(plan: Tree) -> tuple[Tree, int]:
    """Return a plan in the oldest format that can express it, which the most releases read."""
    version = NEWEST
    while version > 1 and (older := _STEPS[version - 1][1](plan)):
        plan, version = older, version - 1
    return plan, version
