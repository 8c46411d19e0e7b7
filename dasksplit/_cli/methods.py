"""Offer each splitter as a `--method`, with options generated from its signature."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

import dasksplit
from dasksplit import SplitError

DEFAULT_METHOD = "group-kfold"
METHODS: dict[str, type[Any]] = {
    "-".join(re.findall("[A-Z][a-z]*", name.replace("KFold", "Kfold"))).lower(): kind
    for name in dasksplit.__all__
    if isinstance(kind := getattr(dasksplit, name), type) and hasattr(kind, "get_n_splits")
}
_COLUMNS = ("time", "label_end", "test_fold", "item")
_EXAMPLES = {
    "sizes": "train=0.8,test=0.2",
    "parts": "train,test=2025-11-01",
    "n": "validation=1,test=1",
}
_HELP = {
    "time": "The column of times. For leave-last-out it may repeat, to break ties.",
    "gap": "The gap between train and test: rows, a duration such as 1D, or periods.",
    "n": "What each group holds out: a count, a fraction, or parts such as validation=1,test=1.",
    "min_train": "The least that a group must keep for training, or else it trains whole.",
    "n_splits": "The number of folds or splits. For time windows, all is as many as fit.",
    "random_state": "The seed. Without it, one is drawn and shown.",
    "test_size": "A fraction, a number of rows or groups, or a window's duration or periods.",
    "max_train_size": "The largest train set: rows, or a window's duration or periods.",
    "train_size": "A fraction, or a number of rows or groups.",
}


def flag(parameter: str) -> str:
    """Return the option that sets a splitter's parameter."""
    return "--seed" if parameter == "random_state" else "--" + parameter.replace("_", "-")


def _parameters(kind: type[Any]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(kind).parameters)


def _help(parameter: str) -> str:
    """Return the first sentence about a parameter from the first splitter that documents it."""
    for kind in METHODS.values():
        pattern = rf"^{parameter} : .*\n((?: .*\n?)+)"
        if match := re.search(pattern, inspect.getdoc(kind) or "", re.MULTILINE):
            return " ".join(match[1].split()).partition(". ")[0].rstrip(".") + "."
    return ""


PARAMETERS = {name: p for kind in METHODS.values() for name, p in _parameters(kind).items()}


def method_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add an option for each parameter that any splitter has."""
    for name in sorted(PARAMETERS, reverse=True):
        is_switch = isinstance(PARAMETERS[name].default, bool)
        metavar = "COLUMN" if name in _COLUMNS else "VALUE"
        kind: dict[str, Any] = {"is_flag": True} if is_switch else {"metavar": metavar}
        kind["multiple"] = name == "time"
        text = _HELP.get(name) or _help(name)
        command = click.option(flag(name), name, default=None, help=text, **kind)(command)
    return command


def build_splitter(method: str, given: dict[str, Any]) -> Any:
    """Make a splitter from the options that were set."""
    accepted = _parameters(METHODS[method])
    if extra := [flag(name) for name in given if name not in accepted]:
        own = ", ".join(map(flag, accepted)) or "no options"
        raise SplitError(f"--method {method} does not take {', '.join(extra)}. It takes {own}.")
    needed = [name for name, parameter in accepted.items() if parameter.default is parameter.empty]
    if absent := [flag(name) for name in needed if name not in given]:
        raise SplitError(f"--method {method} needs {', '.join(absent)}.")
    if len(given.get("time", ())) > 1 and METHODS[method] is not dasksplit.LeaveLastOut:
        raise SplitError(f"--method {method} takes one --time.")
    return METHODS[method](**{name: _parse(name, text) for name, text in given.items()})


def _parse(name: str, text: Any) -> Any:
    """Convert an option's text to the value that the splitter's parameter takes."""
    if name == "time":
        return text[0] if len(text) == 1 else list(text)
    if name in (*_COLUMNS, "end") or not isinstance(text, str):
        return text
    if name == "n_splits" and text.lower() in ("all", "none"):
        return None
    if name in ("sizes", "parts") or (name == "n" and "=" in text):
        return _parse_parts(name, text)
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def _parse_parts(name: str, text: str) -> dict[str, Any]:
    """Read ``train=0.8,test=0.2``, or ``train,test=2025-11-01``, whose first part has no start."""
    items = [item if "=" in item or name != "parts" else f"{item}=" for item in text.split(",")]
    pairs = [item.rpartition("=") for item in items]
    parts = {part.strip(): value.strip() for part, _, value in pairs}
    if len(parts) < len(pairs) or "" in parts:
        raise SplitError(f"{flag(name)} {text!r} must name each part once, as {_EXAMPLES[name]}.")
    if name == "parts" and not all("." in v and "-" not in v for v in parts.values()):
        return {part: None if v.lower() in ("", "none") else v for part, v in parts.items()}
    return {part: _parse("", value) for part, value in parts.items()}
