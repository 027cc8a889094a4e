"""What training does to a user's Keras layers beside gradients: it seeds their randomness, adds
their losses, and keeps the state that they update, such as batch statistics."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import keras
import tensorflow as tf
from keras.src.backend.common import global_state

from replayforge.workers.algorithms.base import Algorithm, Loss, Objective
from replayforge.workers.networks import mode
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.noise import FedNoise, Noise
from replayforge.workers.ops.window import Window

_UNSEEDED = "global_seed_generator"  # where Keras keeps the generator of draws with no `seed`
_SEED_RANGE = 2**23  # what a uniform float32 tells apart


def layers_of(algorithm: Algorithm) -> list[keras.Layer]:
    return Module(*algorithm.networks.values()).layers()


def adopt(algorithm: Algorithm) -> None:
    for layer in layers_of(algorithm):
        mode.adopt(layer)


def prepare(algorithm: Algorithm, blank: Window) -> None:
    """Call it once the layers have run. Those that run only in training get their weights here."""
    adopt(algorithm)  # a layer may make others as it is built
    with keras.StatelessScope(), mode.training(layers_of(algorithm)):
        for objective in algorithm.objectives:
            objective.loss(blank, FedNoise(blank.size, {}))
    adopt(algorithm)
    for weight in algorithm.variables().values():  # or targets would start outside the constraint
        if weight.trainable and weight.constraint:
            weight.assign(weight.constraint(weight))


class TrainingPass:
    """One objective's loss, with the networks that it trains in training mode."""

    def __init__(self, algorithm: Algorithm, objective: Objective, blank: Window) -> None:
        self._objective = objective
        self._layers: list[keras.Layer] = []
        self._seeds: list[keras.Variable] = []
        self._state: list[keras.Variable] = []  # the weights that a forward pass assigns
        self._unseeded: keras.random.SeedGenerator | None = None
        if not algorithm.options.has_own_code:
            return
        self._layers = Module(*(algorithm.networks[name] for name in objective.trains)).layers()
        self._unseeded = keras.random.SeedGenerator(0)
        with keras.StatelessScope() as scope:
            self.loss(blank, FedNoise(blank.size, {}))

        def is_assigned(variable: keras.Variable) -> bool:
            return scope.get_current_value(variable) is not None

        owned = {id(x): x for layer in layers_of(algorithm) for x in layer.variables}
        assigned = list(filter(is_assigned, [*owned.values(), self._unseeded.state]))
        self._seeds = [x for x in assigned if x.name == self._unseeded.state.name]
        weights = filter(is_assigned, algorithm.variables().values())
        self._state = [x for x in weights if tf.as_dtype(x.dtype).is_floating]

    def seed(self, uniform: Callable[[int], tf.Tensor]) -> None:
        """Seeds follow from the update, so a checkpoint needs none."""
        if self._seeds:
            draws = tf.reshape(uniform(2 * len(self._seeds)) * _SEED_RANGE, [-1, 2])
            for state, draw in zip(self._seeds, tf.unstack(draws), strict=True):
                state.assign(tf.cast(draw, state.dtype))

    def loss(self, window: Window, noise: Noise) -> Loss:
        with mode.training(self._layers), mode.collecting_losses() as added, self._own_generator():
            loss = self._objective.loss(window, noise)
        return loss._replace(penalty=sum(added, loss.penalty))

    def read_state(self) -> list[tf.Tensor]:
        return [tf.identity(variable.value) for variable in self._state]

    def take_back(self, before: list[tf.Tensor]) -> list[tf.Tensor]:
        """Undoes what `loss` did to the state, and returns those changes."""
        changes = []
        for variable, old in zip(self._state, before, strict=True):
            changes.append(tf.cast(variable - old, tf.float32))
            variable.assign(old)
        return changes

    def apply(self, changes: list[tf.Tensor], is_due: tf.Tensor | bool) -> None:
        """Nothing changes unless every change is finite, and due."""
        for change in changes:
            is_due &= tf.reduce_all(tf.math.is_finite(change))
        for variable, change in zip(self._state, changes, strict=True):
            variable.assign_add(tf.cast(tf.where(is_due, change, 0.0), variable.dtype))

    @contextmanager
    def _own_generator(self) -> Iterator[None]:
        """Keras would make one for each thread, which nothing here could seed."""
        before = global_state.get_global_attribute(_UNSEEDED)
        global_state.set_global_attribute(_UNSEEDED, self._unseeded)
        try:
            yield
        finally:
            global_state.set_global_attribute(_UNSEEDED, before)
