"""The checks that a plan calls for."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from dasksplit._audit.checks import Checks
from dasksplit._audit.identical import UNNAMED_INDEX
from dasksplit._audit.purging import Purge
from dasksplit._base.errors import SplitError, listed
from dasksplit._base.parts import role_of
from dasksplit._keys.blocks import INDEX
from dasksplit._rules.locators import TimeLocator
from dasksplit._rules.schemes import Parts
from dasksplit._rules.solution import Solution


def _promises(solution: Solution) -> dict[str, Any]:
    """Return what the splitter said of itself or, if nothing, what its rule shows."""
    if "audit" in solution.about:
        return dict(solution.about["audit"])
    times = solution.rule.locator(TimeLocator)
    return dict(zip(("time", "label_end"), times.columns, strict=False)) if times else {}


def _as_list(names: Any) -> list[Hashable]:
    return [] if names is None else names if isinstance(names, list) else [names]


def part_order(solution: Solution) -> list[str]:
    """Return the parts' names from the earliest, if they follow each other in time."""
    return [str(name) for name in _promises(solution).get("order", ())]


def planned_checks(
    solution: Solution, given: Checks, stored: list[Hashable]
) -> tuple[Checks, list[str]]:
    """Fill in the checks that were not given, and tell of those that the output cannot serve."""
    promises, labels = _promises(solution), solution.labels
    links, within_links = promises.get("linked") or {}, promises.get("within_linked") or {}
    planned = {
        "groups": promises.get("groups", [] if links else solution.groups),
        "linked": links.get("columns"),
        "y": labels.columns if labels and labels.edges is None else None,
        **{role: promises.get(role) for role in ("time", "label_end")},
        "within": within_links.get("columns") or promises.get("within"),
    }
    if given.groups or given.linked:
        del planned["groups"], planned["linked"]
    if "spans" in promises:
        del planned["time"], planned["label_end"]

    index = next((name for name in stored if UNNAMED_INDEX.fullmatch(str(name))), INDEX)
    chosen: dict[str, Any] = {}
    notes = []
    for role, names in planned.items():
        if given.roles[role]:
            continue
        columns = [index if name == INDEX else str(name) for name in _as_list(names)]
        if absent := [name for name in columns if name not in stored]:
            said = f"The output does not hold {listed(absent)}, which it was planned on"
            if role != "y":
                raise SplitError(
                    f"{said}, so that cannot be checked. Make it a column before planning, name "
                    "another key with groups=... (--groups), or audit the folders as datasets."
                )
            notes.append(f"{said}, so it has no class shares.")
        else:
            chosen[role] = columns
    if chosen.get("linked"):
        chosen["placeholders"] = tuple(links.get("ignore", ()))
    if within_links and chosen.get("within"):
        chosen["within_placeholders"] = tuple(within_links["ignore"])
    if chosen.get("time"):
        chosen["time_kinds"] = tuple(promises.get("kinds", ()))
    # Numbered folds have no order, and neither have parts whose names say nothing.
    in_order = bool(chosen.get("time")) or solution.rule.scheme.folds is None
    if isinstance(scheme := solution.rule.scheme, Parts):
        in_order |= all(map(role_of, scheme.names))
    return replace(given, **chosen, in_order=in_order), notes


def planned_purge(solution: Solution, split: int) -> Purge | None:
    """Return the spans that one split's train rows must keep clear of, if it has any."""
    promises, times = _promises(solution), solution.rule.locator(TimeLocator)
    if "spans" not in promises:
        return None
    columns = [*_as_list(promises["time"])[:1], *_as_list(promises.get("label_end"))]
    return Purge(
        list(map(str, columns)),
        [first for first, _ in promises["spans"][split]],
        promises.get("embargo") or 0,
        times.zone if times else None,
    )
