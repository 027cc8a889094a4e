"""Replayforge: a distributed training service for off-policy reinforcement learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from replayforge.client import ApiError, Client, UnreachableError
    from replayforge.driving import Episode, RunOver, drive
    from replayforge.plugins.algorithm import Algorithm, Batch, Choice, Loss, Objective, Step
    from replayforge.plugins.auxiliary import AuxiliaryBatch, AuxiliaryLoss
    from replayforge.policy.policy import Policy, load_policy

    __version__: str

__all__ = [
    "Algorithm",
    "ApiError",
    "AuxiliaryBatch",
    "AuxiliaryLoss",
    "Batch",
    "Choice",
    "Client",
    "Episode",
    "Loss",
    "Objective",
    "Policy",
    "RunOver",
    "Step",
    "UnreachableError",
    "__version__",
    "drive",
    "load_policy",
]

# Loaded on first use: every worker imports this package, and some load TensorFlow.
_MODULES = {
    "plugins.algorithm": ("Algorithm", "Batch", "Choice", "Loss", "Objective", "Step"),
    "plugins.auxiliary": ("AuxiliaryBatch", "AuxiliaryLoss"),
    "client": ("ApiError", "Client", "UnreachableError"),
    "driving": ("Episode", "RunOver", "drive"),
    "policy.policy": ("Policy", "load_policy"),
}
_MODULE_OF = {name: f"{__name__}.{module}" for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
