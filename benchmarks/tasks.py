"""Every learning task, by name."""

from benchmarks import control_tasks, discrete_tasks
from benchmarks.offline import tasks as offline_tasks

TASKS = discrete_tasks.TASKS | control_tasks.TASKS | offline_tasks.TASKS
