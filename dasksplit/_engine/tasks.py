"""The building blocks of Dask task graphs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from dask.task_spec import DataNode, List, Task, TaskRef

__all__ = ["DataNode", "Graph", "List", "Task", "TaskRef", "add_task", "inlined"]

Graph: TypeAlias = dict[Any, Any]
_LONGEST_CHAIN = 8


def add_task(graph: Graph, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
    """Add a task to a graph, and return the argument that stands for its result."""
    key = (name, len(graph))
    graph[key] = Task(key, function, *arguments)
    return TaskRef(key)


def inlined(graph: Graph, results: Sequence[TaskRef]) -> list[Any]:
    """Return for each result an argument that computes it inside the task that takes it.

    The argument includes the chain of tasks that lead to this result alone.
    """
    uses = Counter(key for task in graph.values() for key in getattr(task, "dependencies", ()))

    def chain(task: Task, depth: int) -> Any:
        own = [key for key in task.dependencies if uses[key] == 1 and type(graph.get(key)) is Task]
        if len(own) != 1 or depth == _LONGEST_CHAIN:
            return task
        return task.substitute({own[0]: chain(graph[own[0]], depth + 1)})

    return [chain(graph[result.key], 0) for result in results]
