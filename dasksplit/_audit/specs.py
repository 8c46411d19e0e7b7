"""Turn a plan's audit spec into checks.

The audit spec is what a splitter records about the guarantees of its splits, such as the time
column by which they are ordered.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from dasksplit._audit.request import AuditRequest, Purge
from dasksplit._audit.rows.comparing import UNNAMED_INDEX
from dasksplit._base.errors import SplitError, listed
from dasksplit._base.parts import role_of
from dasksplit._columns.blocks import INDEX
from dasksplit._columns.key import Key, identifiers_of, input_columns
from dasksplit._engine.source import Source
from dasksplit._rules.solution import Solution


def _audit_spec(solution: Solution) -> dict[str, Any]:
    """Return the splitter's audit spec. If it recorded none, derive one from the rule."""
    if "audit" in solution.about:
        return dict(solution.about["audit"])
    times = solution.rule.by_time
    return dict(zip(("time", "label_end"), times.columns, strict=False)) if times else {}


def _as_list(names: Any) -> list[Hashable]:
    return [] if names is None else names if isinstance(names, list) else [names]


def part_order(solution: Solution) -> list[str]:
    """Return the names of the parts, the earliest first, if they are ordered in time."""
    return [str(name) for name in _audit_spec(solution).get("order", ())]


def planned_request(
    solution: Solution, given: AuditRequest, source: Source
) -> tuple[AuditRequest, list[str]]:
    """Add the checks that a plan calls for, except where the user gave that argument.

    Return the new request, and a warning if the sides lack the planned label. Raise if they lack
    any other planned column.
    """
    audit_spec, labels = _audit_spec(solution), solution.labels
    is_within = solution.parts_each_group
    planned = {
        "within" if is_within else "groups": solution.group_key,
        "y": labels.columns if labels and labels.edges is None else None,
    }
    if items := audit_spec.get("items"):  # Each pair of a group and an item is on one side.
        key = (
            input_columns(solution.group_key)
            if identifiers_of(solution.group_key)
            else solution.group_key
        )
        planned = {"groups": [*key, *items]}
    if "spans" not in audit_spec:
        planned |= {role: audit_spec.get(role) for role in ("time", "label_end")}
    chosen, notes = {}, []
    for role, names in planned.items():
        if given[role]:
            continue
        columns = [_as_stored(name, source) for name in _as_list(names)]
        if absent := [name for name in input_columns(columns) if not source.info.has(name)]:
            said = f"The sides do not hold {listed(absent)}, which they were planned on"
            if role != "y":
                raise SplitError(
                    f"{said}, so that cannot be checked. Make it a column before planning, name "
                    "another key with groups=... (--groups), or audit the sides one pair at a time."
                )
            notes.append(f"{said}, so there are no class shares.")
        else:
            chosen[role] = columns
    kinds = tuple(audit_spec.get("kinds", ())) if chosen.get("time") else ()
    return replace(
        given,
        columns=given.columns | chosen,
        planned=frozenset(chosen),
        time_kinds=kinds,
        in_pairs=bool(items),
    ), notes


def _as_stored(name: Hashable, source: Source) -> Hashable:
    """Return the name that a planned column has in a side. Files store all names as strings."""
    if isinstance(name, Key) or source.info.has(name):
        return name
    if name == INDEX:
        return next((n for n in source.stored_columns if UNNAMED_INDEX.fullmatch(str(n))), INDEX)
    return str(name)


def folds_are_in_order(solution: Solution) -> bool:
    """Tell whether the folds have an order in time.

    They do if the audit spec gives one, or if every part has a name such as train or test. Numbered
    folds do not.
    """
    parts = solution.rule.scheme.parts
    return bool(part_order(solution) or (parts and all(map(role_of, parts.names))))


def planned_purge(solution: Solution, split: int, source: Source) -> Purge | None:
    """Return the test spans that one split's train rows must avoid, or None if it is not purged."""
    audit_spec, times = _audit_spec(solution), solution.rule.by_time
    if "spans" not in audit_spec or times is None:
        return None
    columns = [*_as_list(audit_spec["time"])[:1], *_as_list(audit_spec.get("label_end"))]
    return Purge(
        [_as_stored(name, source) for name in columns],
        [first for first, _ in audit_spec["spans"][split]],
        audit_spec.get("embargo") or 0,
        times,
    )
