"""Add the groups of appended rows to a time plan that has `new_groups=True`.

Such a plan tests only on new groups, so it records the period in which each group first appears.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dasksplit._counting.groups import CountGroups
from dasksplit._counting.key_counts import grown_table
from dasksplit._counting.units import FindFirstPeriods
from dasksplit._engine.source import Source
from dasksplit._rules.locators import GroupLocator
from dasksplit._rules.over_time import NewGroups
from dasksplit._rules.rule import Rule


def tests_new_groups(rule: Rule) -> bool:
    """Tell whether a time rule tests only on new groups, and has a table of their keys."""
    last = rule.locators[-1]
    return last.group_table is last and rule.conditions[-1].scheme.group_periods is not None


def by_time_alone(rule: Rule) -> Rule:
    """Return a rule that tests only on new groups, without its condition on groups."""
    return Rule(rule.locators[:-1], rule.conditions[:-1])


def _group_condition(rule: Rule) -> tuple[GroupLocator, NewGroups]:
    """Return the locator and the scheme that restrict a time rule to new groups."""
    groups, periods = rule.locators[-1].group_table, rule.conditions[-1].scheme.group_periods
    assert groups is not None and periods is not None
    return groups, NewGroups(*periods)


def with_first_periods(rule: Rule, source: Source) -> Rule:
    """Return the rule with the source's groups added, each with its first period.

    Known groups keep their first period, so a row of theirs from an earlier period is refused.
    """
    by_time, (groups, scheme) = by_time_alone(rule), _group_condition(rule)
    found = source.count(CountGroups(groups.columns, groups.missing)).locator.table
    table = grown_table(groups.table, found)
    locators = [*by_time.locators, replace(groups, table=table)]
    periods = source.count(FindFirstPeriods(Rule(locators, []), scheme.starts, len(table)))
    periods[table.find(groups.table.keys)] = scheme.first_periods
    return by_time & Rule.of(replace(scheme, first_periods=periods), *locators)


def knows_first_periods(rule: Rule, other: Rule) -> bool:
    """Tell whether `rule` has every group of `other`, each with the same first period."""
    (groups, scheme), (others, other_scheme) = _group_condition(rule), _group_condition(other)
    if groups.columns != others.columns:
        return False
    found = groups.table.find(others.table.keys)
    return found.min() >= 0 and np.array_equal(
        scheme.first_periods[found], other_scheme.first_periods
    )
