"""Every learning task, by name."""

from benchmarks import control_tasks, discrete_tasks
from benchmarks.task import example

__all__ = ["TASKS", "example"]

TASKS = discrete_tasks.TASKS | control_tasks.TASKS
