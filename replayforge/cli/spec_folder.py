"""Finds modules beside a spec file, and remembers that folder for later commands on the run.

The folder is kept in this machine's data folder. No spec, request or policy can name one.
"""

import importlib.util
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.cli import display
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.settings import Settings


def of_file(spec_file: Path) -> Path:
    """Standard input and pipes lie in no folder, and so count as in the working one."""
    path = spec_file.expanduser()
    return path.absolute().parent.resolve() if path.is_file() else Path.cwd()


def needed(folder: Path, modules: Iterable[str]) -> Path | None:
    """`folder`, if it has one of the modules and Python would not find that one elsewhere."""
    is_needed = False
    for name in dict.fromkeys(module.partition(".")[0] for module in modules):
        if (beside := PathFinder.find_spec(name, [str(folder)])) is None:
            continue
        if (installed := _installed(name)) is None or (beside.origin and not installed.origin):
            is_needed = True
        elif beside.origin:
            _report_if_hidden(Path(beside.origin), installed)
    return folder if is_needed else None


def needed_by(specs: Sequence[ExperimentSpec], folder: Path) -> Path | None:
    """A spec with `code` imports from that alone."""
    plain = [spec for spec in specs if not spec.code]
    return needed(folder, (name for spec in plain for name in spec.imported_modules().values()))


def remember(settings: Settings, experiment_ids: Iterable[str], folder: Path | None) -> None:
    """Call it before the experiments' workers are launched."""
    if folder:
        for experiment_id in experiment_ids:
            WorkerFiles(settings.data_dir).set_code_folder(experiment_id, folder)


def remembered(settings: Settings, experiment_id: str) -> Path | None:
    return WorkerFiles(settings.data_dir).code_folder(experiment_id)


def _installed(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except ValueError:  # `__main__`, which is loaded but has no spec
        return ModuleSpec(name, None, origin="the running program")


def _report_if_hidden(file: Path, installed: ModuleSpec) -> None:
    if Path(installed.origin or "").resolve() == file.resolve():
        return
    if installed.name in sys.stdlib_module_names:
        raise ValueError(f"{file} is hidden by Python's own module {installed.name}; rename it")
    message = f"Warning: {file} is not used, since {installed.origin} has the same module name."
    print(display.printable(message), file=sys.stderr)
