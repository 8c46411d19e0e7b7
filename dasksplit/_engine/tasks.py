"""The parts that task graphs are built from."""

from __future__ import annotations

from typing import Any, TypeAlias

from dask.task_spec import DataNode, List, Task, TaskRef

__all__ = ["DataNode", "Graph", "List", "Task", "TaskRef"]

Graph: TypeAlias = dict[Any, Any]
