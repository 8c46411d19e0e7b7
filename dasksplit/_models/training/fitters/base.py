"""Defines `Fitter`, the interface of a way to fit, and the `Job` that all fitters work on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import getitem
from typing import Any, ClassVar, TypeAlias

from dasksplit._engine.futures import Persisted, persist
from dasksplit._engine.running import run_each, unique_name
from dasksplit._engine.tasks import Graph, List, TaskRef, add_task
from dasksplit._models.adapters.stage import Stage
from dasksplit._models.data.arguments import FitOptions
from dasksplit._models.data.counts import Folds
from dasksplit._models.model import Model


@dataclass(frozen=True, eq=False)
class Step:
    """A stage together with the steps before it.

    The steps form a tree, in which candidates that begin with the same stages share those steps.
    """

    stage: Stage
    before: Step | None
    last: bool


Slot: TypeAlias = tuple[Step, int]  # A step in one split.


@dataclass(eq=False)
class Job:
    """The rows to learn from, and the model of each slot so far, which stays on the workers."""

    folds: Folds
    options: FitOptions
    tolerant: bool  # Whether an error marks only that model as failed, instead of being raised.
    validate: bool  # Whether boosters get the test rows of `folds` as their evaluation set.
    models: dict[Slot, Persisted] = field(default_factory=dict)

    def ask(self, slots: Sequence[Slot], attribute: str) -> list[Any]:
        """Return an attribute of each slot's model, without bringing the models to the client."""
        return run_each("check", getattr, [(self.models[slot], attribute) for slot in slots])

    def unfinished(self, slots: Sequence[Slot]) -> list[Slot]:
        """Return the slots whose models need another pass."""
        fitted = self.ask(slots, "fitted")
        return [slot for slot, is_done in zip(slots, fitted, strict=True) if not is_done]

    def models_of(self, slots: Sequence[Slot]) -> List:
        """Return the task argument for a list of the slots' models."""
        return List(*(self.models[slot] for slot in slots))

    def keep(self, graph: Graph, groups: Sequence[list[Slot]], results: Sequence[TaskRef]) -> None:
        """Run one task for each group of slots, which returns a list of their new models."""
        name = unique_name("pick")
        picked = {
            slot: add_task(graph, name, getitem, result, at)
            for group, result in zip(groups, results, strict=True)
            for at, slot in enumerate(group)
        }
        self.models.update(zip(picked, persist(graph, list(picked.values())), strict=True))


class Fitter(ABC):
    """Fits the stages of one class. All splits and candidates come together, to share reads."""

    fits: ClassVar[type[Stage]]

    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    def fit(self, slots: list[Slot], title: str) -> None:
        """Replace each slot's model, whose last stage is unfitted, with a fitted one.

        A stage that `repeats` gets its first epoch. `title` names the passes in progress bars.
        """


def sharing_input(slots: Sequence[Slot]) -> list[list[Slot]]:
    """Group the slots of one split and the same earlier steps, which get the same features."""
    groups = defaultdict(list)
    for step, split in slots:
        groups[step.before, split].append((step, split))
    return list(groups.values())


def first_working(models: Sequence[Model]) -> Model | None:
    """Return the first model that has not failed, if any."""
    return next((model for model in models if not model.failure), None)


def caught(tolerant: bool, model: Model, work: Callable[..., Any], *arguments: Any) -> Any:
    """Return the result of work that some models share or, if `tolerant`, its error."""
    try:
        with model.configured():
            return work(*arguments)
    except Exception as error:
        if not tolerant:
            raise
        return error.with_traceback(None)


def unless_caught(result: Any) -> Any:
    """Return a result of `caught`, or raise it if it is an error."""
    if isinstance(result, Exception):
        raise result
    return result
