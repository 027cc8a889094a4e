"""Imports what a spec names."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from replayforge._workers.errors import PluginInvalid, WorkerError

Part = TypeVar("Part")


def make(path: str, kind: type[Part], /, *arguments: Any, **kwargs: Any) -> Part:
    """Calls `module:name`, a subclass of `kind` or a function that returns an instance of one."""
    module, _, name = path.partition(":")
    maker: Callable[..., object] = getattr(importlib.import_module(module), name)
    wanted = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    # Allowing a module must not allow every function that it happens to import.
    is_of_kind = isinstance(maker, type) and issubclass(maker, kind)
    if not is_of_kind and not f"{getattr(maker, '__module__', '')}.".startswith(f"{module}."):
        raise TypeError(f"{name} is neither a subclass of {wanted} nor defined in {module}")
    made = maker(*arguments, **kwargs)
    if not isinstance(made, kind):
        raise TypeError(f"it returned a {type(made).__name__}, not a {wanted}")
    return made


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Around a call into a user's network or loss."""
    try:
        yield
    except WorkerError:
        raise
    except Exception as error:
        raise PluginInvalid(f"{field}: {explain(error)}") from error


def explain(error: Exception) -> str:
    # Keras sets its own messages in bold.
    words = f"{type(error).__name__}: {error}".replace("\x1b[1m", "").replace("\x1b[0m", "")
    if isinstance(error, ModuleNotFoundError) and "No module named" in words:
        return f"{words} (install it where the workers run, or put its folder on PYTHONPATH)"
    return words
