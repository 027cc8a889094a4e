"""Action spaces, in a form that needs no Gymnasium to read.

An action has two forms. The environment's form is what `env.step` takes. The encoded form is what
networks output and replay stores: each choice's index from 0, and then each amount in [-1, 1].

NumPy is imported on first use, so that the client starts without it.
"""

from replayforge.api_schema.actions.space import ActionKind, ActionSpace
from replayforge.api_schema.actions.stored import (
    AnyActionSpace,
    ContinuousActions,
    DiscreteActions,
    StructuredActions,
)
from replayforge.api_schema.actions.structure import ActionArray, ActionGroup, ActionPart

__all__ = [
    "ActionArray",
    "ActionGroup",
    "ActionKind",
    "ActionPart",
    "ActionSpace",
    "AnyActionSpace",
    "ContinuousActions",
    "DiscreteActions",
    "StructuredActions",
]
