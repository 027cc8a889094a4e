"""Replayforge: a distributed training service for off-policy reinforcement learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from replayforge._auxiliary import AuxiliaryBatch, AuxiliaryLoss
    from replayforge._client import ApiError, Client, UnreachableError
    from replayforge._policy.policy import Policy, load_policy

    __version__: str

__all__ = [
    "ApiError",
    "AuxiliaryBatch",
    "AuxiliaryLoss",
    "Client",
    "Policy",
    "UnreachableError",
    "__version__",
    "load_policy",
]

# Loaded on first use: every worker imports this package, and needs none of them.
_HOMES = {
    "ApiError": "replayforge._client",
    "AuxiliaryBatch": "replayforge._auxiliary",
    "AuxiliaryLoss": "replayforge._auxiliary",
    "Client": "replayforge._client",
    "UnreachableError": "replayforge._client",
    "Policy": "replayforge._policy.policy",
    "load_policy": "replayforge._policy.policy",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
