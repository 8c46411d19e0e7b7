"""The building blocks of Dask task graphs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from dask.task_spec import DataNode, List, Task, TaskRef

__all__ = ["DataNode", "Graph", "List", "Task", "TaskRef", "add_task"]

Graph: TypeAlias = dict[Any, Any]


def add_task(graph: Graph, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
    """Add a task to a graph, and return the argument that stands for its result."""
    key = (name, len(graph))
    graph[key] = Task(key, function, *arguments)
    return TaskRef(key)
