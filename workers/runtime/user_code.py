"""Imports the user's code that a spec names, and finds the line at which it failed."""

import copy
import importlib
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from replayforge.workers.runtime.errors import PluginInvalid, WorkerError
from replayforge.workers.runtime.working_copy import is_in_working_copy, shown_path

Part = TypeVar("Part")

# Packages that call a user's code or check its arguments, and so are never blamed for an error.
_FRAMEWORKS = {"replayforge", "gymnasium", "keras", "tensorflow", "numpy", "optree", "pydantic"}
_INSTALLED = {"site-packages", "dist-packages"}
_MAX_ERROR_LENGTH = 1500  # leaves room for the file and line in a run's failure message
_IN_THE_CODE = (
    "the folder that `code` names, whose ignored files are left out unless its "
    ".replayforgeignore has a line `!NAME`"
)


def make(path: str, kind: type[Part], /, *arguments: Any, **kwargs: Any) -> Part:
    """Calls `module:name`, a subclass of `kind` or a function that returns an instance of one."""
    module, _, name = path.partition(":")
    maker: Callable[..., object] = getattr(importlib.import_module(module), name)
    wanted = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    # Allowing a module must not allow every function that it happens to import.
    is_of_kind = isinstance(maker, type) and issubclass(maker, kind)
    if not is_of_kind and not f"{getattr(maker, '__module__', '')}.".startswith(f"{module}."):
        raise TypeError(f"{name} is neither a subclass of {wanted} nor defined in {module}")
    made = maker(*arguments, **copy.deepcopy(kwargs))  # `kwargs` belongs to a shared spec
    if not isinstance(made, kind):
        raise TypeError(f"{name} returned a {type(made).__name__}, not a {wanted}")
    return made


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Turns an error in a user's network or loss into `PluginInvalid`, naming the spec's field."""
    try:
        yield
    except WorkerError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginInvalid(f"{field}: {explain(error)}") from error


def explain(error: BaseException) -> str:
    """The exception, with the file and line of the user's code that raised it."""
    # Keras sets its own messages in bold, and a KeyError would show their line breaks escaped.
    is_escaped = isinstance(error, KeyError) and "\\n" in str(error)
    text = error.args[0] if is_escaped else error
    words = f"{type(error).__name__}: {text}".replace("\x1b[1m", "").replace("\x1b[0m", "")
    words = words[:_MAX_ERROR_LENGTH].removesuffix(": ")
    if advice := _advice(error):
        words += f" ({advice})"
    place = locate(error)
    return f"{words} ({place})" if place else words


def _advice(error: BaseException) -> str | None:
    """What helps if a module or a file was not found where the user expected it."""
    if hidden := _hidden_file(error):
        return f"your {hidden} has the name of an installed module, which comes first; rename it"
    if isinstance(error, ModuleNotFoundError) and "No module named" in str(error):
        if is_in_working_copy():
            return f"install it where the workers run, or put it in {_IN_THE_CODE}"
        return (
            "install it where the workers run, or put it beside the spec file. A serving "
            "controller does not look there: it needs the folder as the spec's `code`, or on its "
            "own PYTHONPATH"
        )
    if isinstance(error, FileNotFoundError) and is_in_working_copy():
        return f"the code runs in a copy of {_IN_THE_CODE}"
    if isinstance(error, FileNotFoundError) and not str(error.filename).startswith("/"):
        return f"relative paths start at {Path.cwd()}"
    return None


def _hidden_file(error: BaseException) -> Path | None:
    """A file in the working folder with the name of the module that lacked something."""
    module = error.obj if isinstance(error, AttributeError) else None
    if isinstance(error, ImportError):
        module = sys.modules.get(str(error.name).partition(".")[0])
    if not isinstance(module, ModuleType) or not (own := Path(f"{module.__name__}.py")).is_file():
        return None
    return None if own.resolve() == Path(getattr(module, "__file__", "") or "").resolve() else own


def locate(error: BaseException) -> str | None:
    """The innermost line of the user's code in the traceback, if it has any.

    An installed package counts as the user's if a framework called it, but not if the user did.
    """
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return f"{shown_path(Path(error.filename))}, line {error.lineno}"
    place, own_packages, is_called_by_framework = None, set(), True
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        path = Path(frame.f_code.co_filename)
        if package in sys.stdlib_module_names or not path.is_file():
            continue
        if package not in _FRAMEWORKS:
            if is_called_by_framework or not _INSTALLED & set(path.parts):
                own_packages.add(package)
            if package in own_packages:
                place = f"{shown_path(path)}, line {line}, in {frame.f_code.co_name}"
        is_called_by_framework = package in _FRAMEWORKS
    # Gymnasium raises an error of its own in place of a failed import or constructor.
    return locate(error.__cause__) if place is None and error.__cause__ else place
