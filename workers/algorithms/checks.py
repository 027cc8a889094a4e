"""Checks what an algorithm declares and returns, so that a plug-in's mistake gets a clear error."""

import re
from collections.abc import Iterable, Sequence, Sized

import tensorflow as tf

from replayforge.api_schema.actions import ActionSpace
from replayforge.plugins.algorithm import Algorithm, Choice, Loss, Objective, Step
from replayforge.workers.ops.choices import join_action, split_action
from replayforge.workers.runtime.errors import PluginInvalid

_NAME = re.compile(r"(?!target_|(torso|auxiliary|normalizer|steps)$)[a-z]\w{0,47}", re.ASCII)


def check_declarations(algorithm: Algorithm, objectives: Sequence[Objective]) -> None:
    networks = algorithm.networks
    _check_names([*networks, *(objective.name for objective in objectives)])
    trained = [name for objective in objectives for name in objective.trains]
    if not trained or not set(trained) <= set(networks):
        raise ValueError(f"the objectives train {trained}, but the networks are {list(networks)}")
    if len({objective.name for objective in objectives}) < len(objectives):
        raise ValueError("two objectives have the same name")
    if any(network is algorithm.targets.get(name) for name, network in networks.items()):
        raise ValueError("make_networks must make new layers at each call")


def check_target_is_whole(agent_type: str, name: str, weights: Sized, copies: Sized) -> None:
    if len(copies) < len(weights):
        raise PluginInvalid(
            f"{agent_type}: the losses build only a part of targets[{name!r}], so it cannot "
            "follow its network; call all of its layers, or none"
        )


def check_loss(loss: Loss, steps: int, feeds_auxiliary: bool) -> None:
    _check_names(loss.metrics)
    for name, tensor in {"steps": loss.steps, "errors": loss.errors, **loss.metrics}.items():
        if tensor is not None and tensor.shape != [steps]:
            raise ValueError(f"{name} must have the shape [N], and not {tensor.shape}")
    if feeds_auxiliary and (loss.features is None or loss.values is None):
        raise ValueError("agent.auxiliary needs `features` and `values` in the first Loss")


def checked_choice(choice: Choice, step: Step, space: ActionSpace) -> Choice:
    """The choice with int32 or clipped actions, and with 0 as the value of an illegal action."""
    action = tf.ensure_shape(choice.action, [None, *space.encoded_shape])
    if action.dtype.is_integer == bool(space.amounts):
        raise TypeError(f"{space.kind} actions cannot be {action.dtype.name}")
    values, state_value = choice.values, choice.state_value
    if values is not None:
        if not space.choices:
            raise TypeError("continuous actions have no `values`; give `state_value`")
        values = tf.where(step.mask, tf.ensure_shape(values, [None, space.mask_size]), 0.0)
    if state_value is not None:
        state_value = tf.ensure_shape(state_value, [None])
    # Replay must hold exactly the action that the environment gets.
    indices, amounts = split_action(action, space)
    indices = None if indices is None else tf.cast(indices, tf.int32)
    amounts = None if amounts is None else tf.clip_by_value(amounts, -1.0, 1.0)
    return Choice(join_action(indices, amounts, space), values, state_value)


def _check_names(names: Iterable[str]) -> None:
    for name in names:
        if not _NAME.fullmatch(name):
            raise ValueError(f"the name {name!r} is reserved, or not a short lowercase identifier")
