"""Every learning task, by name."""

from benchmarks import control_tasks, discrete_tasks

TASKS = discrete_tasks.TASKS | control_tasks.TASKS
