"""Trains Keras layers as Keras would: seeds their dropout, adds their losses, and keeps
the state that they update, such as batch statistics."""

from collections.abc import Callable

import keras
import tensorflow as tf

from replayforge.plugins.algorithm import Loss, Noise, Objective
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.networks import training_mode
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.private_apis import global_seed_generator
from replayforge.workers.ops.noise import FedNoise
from replayforge.workers.ops.window import Window

_SEED_RANGE = 2**23  # the number of distinct values of a uniform float32


def patch_training_mode(agent: Agent) -> None:
    for layer in agent.layers():
        training_mode.patch(layer)


def finish_building(agent: Agent, blank: Window) -> None:
    """After the first inference pass: builds training-only layers, and applies constraints."""
    patch_training_mode(agent)  # a layer may make others as it is built
    with keras.StatelessScope(), training_mode.training(agent.layers()):
        for objective in agent.objectives:
            agent.loss(objective, blank, FedNoise(blank.size, {}))
    patch_training_mode(agent)
    for weight in agent.variables().values():  # before the targets copy them
        if weight.trainable and weight.constraint:
            weight.assign(weight.constraint(weight))


class TrainingPass:
    """One objective's loss, with the networks that it trains in training mode."""

    def __init__(self, agent: Agent, objective: Objective, blank: Window) -> None:
        self._agent, self._objective = agent, objective
        self._layers: list[keras.Layer] = []
        self._seeds: list[keras.Variable] = []
        self._state: list[keras.Variable] = []  # the weights that a forward pass assigns
        self._global_generator: keras.random.SeedGenerator | None = None
        if not agent.options.has_user_code and agent.options.network.normalization != "batch":
            return
        self._layers = Module(*(agent.networks[name] for name in objective.trains)).layers()
        # Keras would make a global generator for each thread, which `seed` could not reach.
        self._global_generator = keras.random.SeedGenerator(0)
        with keras.StatelessScope() as scope:
            self.loss(blank, FedNoise(blank.size, {}))

        def is_assigned(variable: keras.Variable) -> bool:
            return scope.get_current_value(variable) is not None

        variables = {id(x): x for layer in agent.layers() for x in layer.variables}
        assigned = list(filter(is_assigned, [*variables.values(), self._global_generator.state]))
        self._seeds = [x for x in assigned if x.name == self._global_generator.state.name]
        weights = filter(is_assigned, agent.variables().values())
        self._state = [x for x in weights if tf.as_dtype(x.dtype).is_floating]

    def seed(self, uniform: Callable[[int], tf.Tensor]) -> None:
        """Seeds the layers' generators from the update's noise, so a checkpoint stores no seeds."""
        if self._seeds:
            draws = tf.reshape(uniform(2 * len(self._seeds)) * _SEED_RANGE, [-1, 2])
            for state, draw in zip(self._seeds, tf.unstack(draws), strict=True):
                state.assign(tf.cast(draw, state.dtype))

    def loss(self, window: Window, noise: Noise) -> Loss:
        with (
            training_mode.training(self._layers),
            training_mode.with_padding(window.valid() if window.shape.length > 1 else None),
            training_mode.collecting_losses() as added,
            global_seed_generator(self._global_generator),
        ):
            loss = self._agent.loss(self._objective, window, noise)
        return loss._replace(penalty=sum(added, loss.penalty))

    def read_state(self) -> list[tf.Tensor]:
        return [tf.identity(variable.value) for variable in self._state]

    def revert_state(self, before: list[tf.Tensor]) -> list[tf.Tensor]:
        """Undoes the changes that `loss` made to the state, and returns them to be averaged."""
        changes = []
        for variable, old in zip(self._state, before, strict=True):
            changes.append(tf.cast(variable - old, tf.float32))
            variable.assign(old)
        return changes

    def apply(self, changes: list[tf.Tensor], is_due: tf.Tensor | bool) -> None:
        """Applies the changes only if the objective is due and all of them are finite."""
        for change in changes:
            is_due &= tf.reduce_all(tf.math.is_finite(change))
        for variable, change in zip(self._state, changes, strict=True):
            variable.assign_add(tf.cast(tf.where(is_due, change, 0.0), variable.dtype))
