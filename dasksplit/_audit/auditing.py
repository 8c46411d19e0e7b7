"""The public `audit`, and the code that runs the registered checks on the sides of a split."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from dasksplit._audit.checks.base import Scanned
from dasksplit._audit.checks.registry import CHECKS, column_options
from dasksplit._audit.report import AuditReport, AuditReports
from dasksplit._audit.request import AuditRequest, Columns
from dasksplit._audit.rows.comparing import compare_rows
from dasksplit._audit.specs import folds_are_in_order, planned_purge, planned_request
from dasksplit._base.errors import SplitError, listed, null_rows, worded
from dasksplit._base.parts import ROLES, role_of
from dasksplit._base.settings import refuse_long_list
from dasksplit._columns.key import input_columns
from dasksplit._engine.source import Source
from dasksplit._rules.rule import TRAIN_TEST
from dasksplit._rules.solution import Solution
from dasksplit._sources.arguments import require_fields
from dasksplit._sources.tables import Table, as_source, require_table


def audit(
    sides: Mapping[str, Table] | Sequence[Table] | Sequence[Sequence[Table]],
    *,
    groups: Columns = None,
    y: Columns = None,
    time: Columns = None,
    within: Columns = None,
    label_end: Hashable | None = None,
    ignore: Columns = None,
    missing: str | None = None,
    exact_keys: bool = False,
    **other_checks: Columns,
) -> Any:
    """Check whether the sides of a split share rows, groups or times.

    Identical rows are always checked. The other checks run if their columns are given. A column
    name may be a field of a struct or JSON object, such as ``"meta.site"``.

    Parameters
    ----------
    sides : Split, pair of tables, dict of str to table, or sequence of splits
        One split is a pair of train and test, or a dict of two or more named sides with the
        earliest first. Sides called train, validation and test are put in that order. Each side
        is a Dask, pandas or Polars DataFrame, a Polars LazyFrame, an Arrow table, a `Dataset`, or
        a path or URL. A LazyFrame is streamed, and never collected.

        To audit several splits, pass a list of pairs or the result of ``plan.split(df)``. For a
        plan's splits, the plan fills in the checks that you do not give, as in `audit_output`.
    groups : str, list of str or key, optional
        The group key. No key may be on two sides. With `linked`, no value of any one column may
        be on two sides. With `text`, no text may have a copy on another side. Without a key, that
        is checked for each column of long, mostly distinct texts.
    y : str or list of str, optional
        The label whose class shares are reported.
    time : str or list of str, optional
        The time column. Each side must end before the next begins. Further columns break ties.
    within : str, list of str or Linked, optional
        Check `time` separately in each group of this key. Within a group, every row of an earlier
        side must come before every row of a later side. The sides as a whole may overlap.
    label_end : str, optional
        The column with the time at which each row's label becomes known. That time must be before
        any later side begins.
    ignore : str or list of str, optional
        Columns to leave out when rows are compared, such as a row id.
    missing : {"error", "drop", "group"}, optional
        What to do with rows that have a null key, time or label end: raise, leave them out of that
        check, or treat null as one more key. If the audit finds a leak, it reports the leak
        instead of raising. The default is "error", or "group" for the splits of a plan that was
        made with ``missing="group"``.
    exact_keys : bool, default False
        Whether keys that differ only in spelling, such as letter case or surrounding spaces, are
        different groups.
    **other_checks : str or list of str
        The column arguments of any further registered checks.

    Returns
    -------
    AuditReport or AuditReports
        One report for one split. For a sequence of splits, `AuditReports` with a report for each,
        under ``"split=<i>"``.

    Raises
    ------
    SplitError
        If no leak was found but some rows could not be checked, for example because of null keys.

    Examples
    --------
    >>> import dasksplit as ds
    >>> import pandas as pd
    >>> train = pd.DataFrame({"user": [1, 2], "x": [0.1, 0.2]})
    >>> test = pd.DataFrame({"user": [2, 3], "x": [0.3, 0.4]})
    >>> report = ds.audit({"train": train, "test": test}, groups="user")
    >>> report.ok, report.shared_groups
    (False, 1)

    A plan's splits are checked by the key that they were planned on.

    >>> df = pd.concat([train, test], ignore_index=True)
    >>> reports = ds.audit(ds.GroupKFold(2).plan(df, groups="user").split(df))
    >>> reports.ok, reports["split=0"].shared_groups
    (True, 0)
    """
    if unknown := [name for name in other_checks if name not in column_options()]:
        raise TypeError(f"audit() got an unexpected keyword argument {unknown[0]!r}")
    columns = {"groups": groups, "y": y, "time": time, "within": within, "label_end": label_end}
    columns |= {"ignore": ignore, **other_checks}
    solution, numbers = getattr(sides, "planned", (None, count()))
    request = AuditRequest.of(columns, missing or default_missing(solution), exact_keys)
    if solution is None and not _holds_splits(sides):
        return audit_sources(_sources_of(sides), request)
    if not len(sides):
        raise SplitError("There is no split to audit. Pass at least one.")
    refuse_long_list(len(sides), "audits")
    reports = AuditReports()
    for number, split in zip(numbers, sides, strict=False):
        sources = _sources_of(split)
        reports[f"split={number}"] = (
            audit_planned(sources, request, solution, number)
            if solution
            else audit_sources(sources, request)
        )
    return reports


def _holds_splits(sides: Any) -> bool:
    """Tell whether `sides` is a list of several splits rather than the sides of one."""
    return (
        isinstance(sides, tuple | list)
        and bool(sides)
        and all(isinstance(each, tuple | list) for each in sides)
    )


def _sources_of(sides: Any) -> Mapping[str, Source]:
    """Validate the sides of one split, and return them as named sources, the earliest first."""
    if isinstance(sides, tuple | list) and len(sides) == len(TRAIN_TEST):
        sides = dict(zip(TRAIN_TEST, sides, strict=True))
    if not isinstance(sides, Mapping):
        raise TypeError(
            "sides must be a Split, the splits of a plan, or a dict of tables such as "
            '{"train": train, "test": test}.'
        )
    if len(set(map(str, sides))) < len(sides):
        raise SplitError("Two sides have the same name as text. Rename one.")
    for name, side in sides.items():
        require_table(side, f"In sides, {name!r}")
    return in_role_order({str(name): as_source(side) for name, side in sides.items()})


def default_missing(solution: Solution | None) -> str:
    """Return the default for `missing`: "group" if the plan used that, and otherwise "error"."""
    return "group" if solution and solution.rule.locators[0].missing == "group" else "error"


def audit_planned(
    sides: Mapping[str, Source], given: AuditRequest, solution: Solution, split: int | None
) -> AuditReport:
    """Audit one split of a plan, adding the checks that the plan calls for.

    If `split` is None, the sides are all the folds of the plan.
    """
    first = next(iter(sides.values()))
    first.settle_columns()
    request, notes = planned_request(solution, given, first)
    if split is None:
        request = replace(request, in_order=folds_are_in_order(solution))
    else:
        request = replace(request, purge=planned_purge(solution, split, first))
    report = audit_sources(sides, request)
    report.warnings += notes
    return report


def in_role_order(sides: Mapping[str, Source]) -> Mapping[str, Source]:
    """Order the sides as train, validation and test, if their names show their roles.

    If there are two sides and one is train, the other is taken to be test unless its name says
    otherwise.
    """
    roles = {name: role_of(name) for name in sides}
    if len(sides) == 2 and "train" in roles.values():
        roles = {name: role or "test" for name, role in roles.items()}
    # Keep the given order if a role is unknown or repeats, as with several time windows.
    if None in roles.values() or len(set(roles.values())) < len(roles):
        return sides
    return {name: sides[name] for name in sorted(sides, key=lambda n: ROLES.index(str(roles[n])))}


def audit_sources(sides: Mapping[str, Source], request: AuditRequest) -> AuditReport:
    """Run every requested check on the sides, and collect the findings in one report."""
    if len(sides) < 2:
        raise SplitError(f"An audit compares two or more sides, and got {len(sides)}.")
    resolve = next(iter(sides.values())).resolve
    named = {role: list(map(resolve, names)) for role, names in request.columns.items()}
    request = replace(request, columns=named)
    checks = [check for kind in CHECKS if (check := kind(sides, request)).is_wanted]
    columns = [name for check in checks for name in check.columns]
    for source in sides.values():
        source.require(columns)
        source.check_cluster()
    require_fields(list(sides.values()), columns)
    wanted = [check.aggregations() for check in checks]
    report = AuditReport()
    aggregations = [each for own in wanted for each in own.values()]
    compared = compare_rows(sides, request, input_columns(columns), aggregations, report)
    totals, forms = compared.totals, compared.digester.forms
    row_warnings, report.warnings, remaining = report.warnings, [], iter(totals)
    unchecked = []
    for check, own in zip(checks, wanted, strict=True):
        finding = check.conclude(Scanned({name: next(remaining) for name in own}, forms), report)
        report.failed += [type(check).__name__] if finding.is_leak else []
        report.details |= finding.details
        report._lines += finding.lines
        report._by_side |= finding.by_side
        unchecked += [each for each in finding.unchecked if each.rows]
    for rows, names, can_group in unchecked:
        if request.missing != "drop" and report.ok:
            raise null_rows(rows, names, can_group=can_group)
        report.warnings.append(
            f"{rows:,} {'row has' if rows == 1 else 'rows have'} a null in {listed(names)}, "
            "so that check could not cover them."
        )
    report.warnings += row_warnings
    report.warnings += [f"{name} has no rows." for name, rows in report.rows.items() if not rows]
    report.warnings = list(map(worded, report.warnings))
    return report
