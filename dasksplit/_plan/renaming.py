"""Implement `on`, which applies a plan to a table whose columns have different names."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeAlias

from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.key import Key, input_columns
from dasksplit._rules.rule import Rule
from dasksplit._rules.solution import Solution

On: TypeAlias = str | Sequence[Hashable] | Mapping[Any, Hashable] | None

# The fields that hold column names: in a solution's dataclasses, and in its audit spec.
_NAME_FIELDS = ("columns", "watched")
_NAMES_IN_AUDIT_SPEC = ("columns", "groups", "within", "time", "label_end", "items")


def renamed(solution: Solution, on: On) -> Solution:
    """Return the solution with its columns renamed.

    A name or a list renames the key's columns. A mapping renames any planned columns.
    """
    read = _names(solution)
    names = dict(on) if isinstance(on, Mapping) else _key_names(solution, on)
    if unknown := [name for name in names if name not in read]:
        raise SplitError(
            f"on names {listed(unknown)}, but the plan reads {listed(read)}. Map the plan's names "
            "to the table's, as {planned: actual} (--on PLANNED=ACTUAL)."
        )
    after = [names.get(name, name) for name in read]
    if twice := [name for name in dict.fromkeys(after) if after.count(name) > 1]:
        raise SplitError(
            f"With on (--on), {listed(twice)} would name several columns. Give each its own name."
        )
    if after == read:
        return solution
    # Clear `data`, because the planned sizes do not apply to other columns, even in the same files.
    result: Solution = replace(_rename(solution, names), data="")
    result.groups = [_new_name(name, names) for name in solution.groups]
    if "audit" in solution.about:
        result.about = solution.about | {
            "audit": _rename_audit_spec(solution.about["audit"], names)
        }
    for old, new in zip(solution.rule.locators, result.rule.locators, strict=True):
        if new.required != [names.get(name, name) for name in old.required]:
            raise RuntimeError(f"{type(old).__name__} holds names outside {_NAME_FIELDS}.")
    return result


def with_key(rule: Rule, old: Key, new: Key) -> Rule:
    """Return the rule with another key in place of `old`, at any depth."""
    changed: Rule = _rename(rule, {old: new})
    return changed


def _key_names(solution: Solution, on: Any) -> dict[Hashable, Hashable]:
    """Map the key's planned column names to those in `on`, in order."""
    if solution.rule.by_position:
        raise SplitError(
            f"{solution.splitter} goes by row position, so it has no key for on (--on) to name. "
            "Leave it out, or plan with groups."
        )
    key = input_columns(solution.groups) or solution.rule.locators[0].required
    given = list(on) if isinstance(on, list | tuple) else [on]
    if not all(isinstance(name, Hashable) for name in given):
        raise TypeError(f"on must be the names of columns, not this {type(on).__name__}.")
    if len(given) != len(key):
        raise SplitError(
            f"The plan's key is {listed(key)}, so on (--on) needs {len(key)} "
            f"name{'s' * (len(key) != 1)} in that order, not {len(given)}."
        )
    return dict(zip(key, given, strict=True))


def _parts(value: Any) -> dict[str, Any]:
    """Return the fields of a dataclass by name. Any other value has none."""
    return {f.name: getattr(value, f.name) for f in fields(value)} if is_dataclass(value) else {}


def _holds_names(field: str, value: Any) -> bool:
    return field in _NAME_FIELDS and isinstance(value, list | tuple)


def _names(value: Any) -> list[Hashable]:
    """Collect the column names in a value, searching nested dataclasses and lists."""
    found: list[Hashable] = []
    if isinstance(value, list):
        return [name for item in value for name in _names(item)]
    for field, part in _parts(value).items():
        if _holds_names(field, part):
            found += [
                n for name in part for n in (_names(name) if isinstance(name, Key) else [name])
            ]
        else:
            found += _names(part)
    return list(dict.fromkeys(found))


def _rename(value: Any, names: dict[Hashable, Hashable]) -> Any:
    """Return a copy of a value with its column names replaced, at any depth."""
    if not _names(value):
        return value  # Do not copy it, so that a key table keeps the index that it has built.
    if isinstance(value, list):
        return [_rename(item, names) for item in value]
    changed = {
        field: type(part)(_new_name(name, names) for name in part)
        if _holds_names(field, part)
        else _rename(part, names)
        for field, part in _parts(value).items()
    }
    return replace(value, **changed)


def _new_name(name: Hashable, names: dict[Hashable, Hashable]) -> Any:
    is_inside = isinstance(name, Key) and name not in names
    return _rename(name, names) if is_inside else names.get(name, name)


def _rename_audit_spec(
    audit_spec: dict[str, Any], names: dict[Hashable, Hashable]
) -> dict[str, Any]:
    result = dict(audit_spec)
    for field, value in audit_spec.items():
        if isinstance(value, dict):
            result[field] = _rename_audit_spec(value, names)
        elif field in _NAMES_IN_AUDIT_SPEC and isinstance(value, list):
            result[field] = [names.get(name, name) for name in value]
        elif field in _NAMES_IN_AUDIT_SPEC:
            result[field] = names.get(value, value)
    return result
