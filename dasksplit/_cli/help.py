"""Format `--help` in sections with examples, and suggest corrections for mistyped choices."""

from __future__ import annotations

import difflib
from typing import Any

import click

from dasksplit._cli.methods import method_options
from dasksplit._cli.options import Decorator, cluster_options, common_options, csv_options
from dasksplit._cli.planning import planning_options

EXAMPLES = {
    "dasksplit": [
        "split events/ folds/ --groups user_id",
        "audit folds/",
        "export folds/ user-folds.parquet",
    ],
    "split": [
        "split events/ folds/ --groups user_id --n-splits 5",
        "split events/ parts/ --method holdout --sizes train=0.8,test=0.2 --y label",
        "split events/ again/ --plan folds/ --only 0",
        "split events/ future/ --method time-holdout --time time --parts train,test=2025-06-01",
    ],
    "plan": [
        "plan events/ users.plan --groups user_id",
        "plan events/ weeks.plan --method time-window-split --time time --test-size 7D",
    ],
    "show": ["show users.plan", "show folds/ --plot folds.png"],
    "export": ["export users.plan users.parquet", "export folds/ owners.csv --on owner"],
    "audit": ["audit folds/", "audit folds/fold=0 folds/fold=1 --groups user_id"],
    "drop-shared": ["drop-shared events/ folds/fold=0 others/ --groups user_id"],
    "drop-unseen": ["drop-unseen events/ folds/fold=0 known/ --groups user_id"],
}


def _names(options: Decorator) -> set[str | None]:
    """Return the names of the options that a decorator adds."""
    return {option.name for option in click.command()(options(lambda: None)).params}


_UNBROKEN_HYPHEN = "\N{NON-BREAKING HYPHEN}"  # Keeps the name of a method on one line.
_OTHER = "Options"
# An option is listed in the first of these sections that contains it. `_SHOWN` gives the order in
# which the sections are printed.
_SECTIONS: dict[str, set[str | None]] = {
    "The method's parameters": _names(method_options),
    "What to split by": _names(planning_options),
    "A saved plan": {"plan_path", "unseen", "conflicts", "on"},
    "Reading files": _names(csv_options) | _names(common_options) - {"as_json"},
    "Where it runs": _names(cluster_options),
}
_SHOWN = [
    "What to split by",
    "The method's parameters",
    "A saved plan",
    _OTHER,
    "Reading files",
    "Where it runs",
]


class _Choice(click.Choice):  # type: ignore[type-arg]
    """A choice that suggests the closest values when it is mistyped."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # Ignore case and punctuation, so that a class name such as GroupKFold matches its method,
        # group-kfold.
        by_letters = {choice.replace("-", ""): choice for choice in self.choices}
        letters = "".join(filter(str.isalnum, str(value).lower()))
        if value not in self.choices and (near := difflib.get_close_matches(letters, by_letters)):
            best = [letters] if letters in near else near
            self.fail(
                f"{value!r} is not one of the choices. "
                f"Did you mean {' or '.join(repr(by_letters[each]) for each in best)}?",
                param,
                ctx,
            )
        return super().convert(value, param, ctx)


class _WithExamples(click.Command):
    """A command whose help ends with examples."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in EXAMPLES[str(self.name)]:
                formatter.write(f"  dasksplit {example}\n")


class _Command(_WithExamples):
    """A command whose help groups the options into sections."""

    def get_help(self, ctx: click.Context) -> str:
        return super().get_help(ctx).replace(_UNBROKEN_HYPHEN, "-")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # Only commands that make a plan get the planning sections. Other commands have options with
        # the same names but different meanings.
        plans = any(option.name == "method" for option in self.params)
        titles = list(_SECTIONS) if plans else ["Reading files", "Where it runs"]
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in _SHOWN}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (line := option.get_help_record(ctx)):
                title = next((t for t in titles if option.name in _SECTIONS[t]), _OTHER)
                sections[title].append((line[0], line[1].replace("-", _UNBROKEN_HYPHEN)))
        for title, lines in sections.items():
            if lines:
                with formatter.section(title):
                    formatter.write_dl(lines)


class Commands(_WithExamples, click.Group):
    """A command group that gives each of its commands this help format and these suggestions."""

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        for option in cmd.params:
            if isinstance(option.type, click.Choice):
                option.type = _Choice(option.type.choices)
        helpful = _Command(cmd.name, callback=cmd.callback, params=cmd.params, help=cmd.help)
        super().add_command(helpful, name)
