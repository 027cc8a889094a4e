"""Each module here is one task, named after it, and sets `TASK`. A mask goes in `info`."""

import importlib
import pkgutil

from benchmarks.first_try.task import Task

TASKS: dict[str, Task] = {
    name.replace("_", "-"): importlib.import_module(f"{__name__}.{name}").TASK
    for _, name, _ in pkgutil.iter_modules(__path__)
}
