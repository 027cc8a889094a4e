"""The training step: several updates in one compiled call, on one device or many."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from replayforge.api_schema.status import Role
from replayforge.plugins.algorithm import Objective
from replayforge.workers.algorithms.agent import StatisticUpdate
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.devices import Devices
from replayforge.workers.learner.optimizer import Optimizer, is_kernel
from replayforge.workers.learner.user_layers import TrainingPass
from replayforge.workers.ops.losses import aggregate, window_priorities
from replayforge.workers.ops.noise import SeededNoise
from replayforge.workers.ops.window import StepCounts
from replayforge.workers.replay.chunk import Columns
from replayforge.workers.replay.sampler import added_columns
from replayforge.workers.runtime.context import derive_seed

Tensors = dict[str, tf.Tensor]
Gradients = dict[str, list[tf.Tensor]]  # by network

_NOISE_STREAMS = ((), (0, 0))  # appended to an objective's seed path: its loss, a user's layers


class Batches(NamedTuple):
    """This process's input to one call. Every array is `[updates_per_call, B, ...]`."""

    sampled: Columns | Tensors
    weights: np.ndarray  # the importance weights of the sampled windows
    queued: Columns  # empty unless the agent reads each step once


class Shard(NamedTuple):
    """One device's share of the batch of one update."""

    sampled: Tensors
    weights: tf.Tensor
    queued: Tensors
    replica: tf.Tensor
    counts: StepCounts


class ReplicaSums(NamedTuple):
    """What one device computes for one objective. An all-reduce sums these over the devices."""

    gradients: Gradients
    changes: list[tf.Tensor]  # to the state of layers, such as batch statistics
    sums: Tensors  # of the metrics


class TrainResult(NamedTuple):
    priorities: np.ndarray  # [updates, B]
    metrics: dict[str, np.ndarray]  # each [updates], over the global batch
    is_due: Mapping[str, np.ndarray] = {}  # when each metric of a delayed objective counts


class Trainer:
    """On one device XLA compiles the whole loop. XLA cannot compile an all-reduce, so on several
    devices it compiles the pieces between the all-reduces. With convolutions it compiles one update
    at a time, since on a CPU they run ten times slower inside an XLA loop."""

    def __init__(self, builder: AgentBuilder, devices: Devices) -> None:
        self._builder = builder
        self._devices = devices
        self._options = options = builder.spec.agent
        with devices.strategy.scope():
            self.agent = agent = builder.build_for_training()
            self._optimizers = {
                name: Optimizer(
                    agent.networks[name].weights, options, agent.optimizer_overrides.get(name)
                )
                for objective in agent.objectives
                for name in objective.trains
            }
            # A variable, so that runs which differ in their seeds compile to the same program.
            seeds = [
                [derive_seed(builder.spec.seed, Role.LEARNER, index, *x) for x in _NOISE_STREAMS]
                for index in range(len(agent.objectives))
            ]
            self._seeds = tf.Variable(seeds, dtype=tf.int64, trainable=False)
            window = builder.blank_window()
            self._passes = [TrainingPass(agent, x, window) for x in agent.objectives]
            uses_xla = builder.uses_xla(agent)
            self._compiles_pieces = devices.count > 1 and not builder.has_synchronized_layers(agent)
        self.updates_per_call = builder.updates_per_call(agent)
        self.batch_size = options.batch_size // devices.share.processes  # for this process
        self._metric_names: list[str] = []
        self._metric_periods: dict[str, int] = {}  # of the metrics of delayed objectives
        self.busy_seconds = 0.0  # spent inside compiled calls
        self.is_launched = threading.Event()  # set just before a call releases the GIL
        # The loop is traced below for fixed shapes, so that no later call traces or compiles again.
        leading = (self.updates_per_call, self.batch_size)
        blank = {
            name: np.zeros((*leading, *column.shape[1:]), column.dtype)
            for name, column in builder.blank_windows(1).items()
        }
        rows = blank.keys() - added_columns(builder.spec, builder.environment)
        queued = {name: blank[name] for name in rows if options.reads_each_step_once}
        self._blank = Batches(blank, np.zeros(leading, np.float32), queued)
        convolves = builder.may_convolve(agent)
        is_single_device = devices.count == 1
        self._compiled = partial(tf.function, jit_compile=uses_xla, autograph=False)
        self._one_update = (
            self._compiled(self._update) if is_single_device and convolves else self._update
        )
        loop = self._compiled(
            self._loop, jit_compile=uses_xla and is_single_device and not convolves
        )
        self._call = loop.get_concrete_function(
            tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), self._blank),
            tf.TensorSpec([3], tf.int64),
        )

    @property
    def graph(self) -> tf.types.experimental.ConcreteFunction:
        """The traced call, from which the cache of compiled updates makes its key."""
        return self._call

    def variables(self) -> dict[str, keras.Variable]:
        return self.agent.variables() | {
            f"optimizer/{name}/{index}": variable
            for name, optimizer in self._optimizers.items()
            for index, variable in enumerate(optimizer.state)
        }

    def compile(self, updates: int = 0) -> TrainResult:
        """Trains on blank batches, so that later calls are already compiled."""
        return self.train(self._blank, 0, updates)

    def stage(self, sampled: Columns) -> Tensors:
        """Prefetches windows to the device, while the previous call may still run. Windows keep
        their stored dtypes, so pixels are bytes until the update scales them."""
        with tf.device(self._devices.staging):
            return {name: tf.constant(column) for name, column in sampled.items()}

    def train(self, batches: Batches, first: int, count: int, env_steps: int = 0) -> TrainResult:
        """Makes updates `first` to `first + count`, from the first `count` of the batches."""
        arguments = (batches, np.array([first, count, env_steps], np.int64))
        tensors = tf.nest.map_structure(tf.convert_to_tensor, arguments)
        started = time.monotonic()
        self.is_launched.set()
        priorities, metrics = self._call(*tensors)
        columns = metrics.numpy()[:count].T
        self.busy_seconds += time.monotonic() - started
        made = np.arange(first, first + count) + 1
        return TrainResult(
            priorities.numpy()[:count],
            dict(zip(self._metric_names, columns, strict=True)),
            {name: made % period == 0 for name, period in self._metric_periods.items()},
        )

    def _loop(self, batches: Batches, span: tf.Tensor) -> list[tf.Tensor]:
        """`span` holds the first update, the number of updates, and the environment steps."""
        strategy, local_count = self._devices.strategy, self._devices.local_count
        rows_each = self.batch_size // local_count

        def update(index: tf.Tensor, priorities: tf.TensorArray, metrics: tf.TensorArray) -> tuple:
            counts = StepCounts(span[0] + tf.cast(index, tf.int64), span[2])

            def shard_for(context: tf.distribute.experimental.ValueContext) -> Shard:
                replica = context.replica_id_in_sync_group
                start = replica % local_count * rows_each
                rows = tf.nest.map_structure(lambda x: x[index][start : start + rows_each], batches)
                return Shard(rows.sampled, rows.weights, rows.queued, tf.constant(replica), counts)

            shard = strategy.experimental_distribute_values_from_function(shard_for)
            local = strategy.experimental_local_results(strategy.run(self._one_update, (shard,)))
            joined = tf.concat([each for each, _ in local], axis=0)
            return index + 1, priorities.write(index, joined), metrics.write(index, local[0][1])

        size, count = self.updates_per_call, tf.cast(span[1], tf.int32)
        _, *results = tf.while_loop(
            lambda index, *_: index < count,
            update,
            (0, tf.TensorArray(tf.float32, size), tf.TensorArray(tf.float32, size)),
            parallel_iterations=1,
        )
        return [result.stack() for result in results]

    def _update(self, shard: Shard) -> tuple[tf.Tensor, tf.Tensor]:
        """One update on one device."""
        for statistic_update in self.agent.statistic_updates:
            sums = self._piece(partial(self._batch_sums, statistic_update))(shard)
            self._piece(statistic_update.statistic.update)(self._sum_over_devices(sums))
        priorities = tf.ones_like(shard.weights)
        metrics: Tensors = {}
        for index, objective in enumerate(self.agent.objectives):
            if objective.period > 1:
                metrics |= self._descend_if_due(index, shard)
                continue
            new_metrics, new_priorities = self._descend(index, shard)
            metrics |= new_metrics
            priorities = priorities if new_priorities is None else new_priorities
        for names, metric_update in self.agent.metric_updates.items():
            self._piece(metric_update)(*map(metrics.pop, names))
        self._piece(self._update_targets)(shard.counts.updates + 1)
        self._metric_names = list(metrics)
        return priorities, tf.stack(list(metrics.values()))

    def _descend(self, index: int, shard: Shard) -> tuple[Tensors, tf.Tensor | None]:
        """One objective's gradient step. Gives its metrics, and its priorities if it has any."""
        objective = self.agent.objectives[index]
        local, priorities = self._piece(partial(self._gradients, index))(shard)
        gradients, changes, sums = self._sum_over_devices(local)
        metrics = self._piece(partial(self._apply, index))(gradients, changes, shard.counts)
        steps = sums.pop("steps")
        metrics[objective.name] = sums.pop(objective.name)
        return metrics | {name: total / steps for name, total in sums.items()}, priorities

    def _descend_if_due(self, index: int, shard: Shard) -> Tensors:
        """One device skips the work. Several cannot all-reduce in a conditional, so they do it,
        and their optimizers stand still."""
        objective, metrics = self.agent.objectives[index], {}

        def descend() -> Tensors:
            metrics.update(self._descend(index, shard)[0])
            return metrics

        if self._devices.count == 1:
            is_due = objective.is_due(shard.counts.updates)
            result = tf.cond(is_due, descend, lambda: dict.fromkeys(metrics, 0.0))
        else:
            result = descend()
        self._metric_periods |= dict.fromkeys(result, objective.period)
        return result

    def _batch_sums(self, statistic_update: StatisticUpdate, shard: Shard) -> tf.Tensor:
        rows = shard.queued if statistic_update.from_queue else shard.sampled
        window = self._builder.window(rows, shard.counts)
        scaled = window.with_reward_scale(self.agent.reward_scale.scaled)
        sums = statistic_update.statistic.batch_sums(scaled)
        if statistic_update.when is None:
            return sums
        return tf.where(statistic_update.when(shard.counts.updates), sums, tf.zeros_like(sums))

    def _gradients(self, index: int, shard: Shard) -> tuple[ReplicaSums, tf.Tensor | None]:
        objective, training = self.agent.objectives[index], self._passes[index]
        window = self._builder.window(shard.sampled, shard.counts)
        loss_seed, layers_seed = tf.unstack(self._seeds.value()[index])
        noise = self._noise(shard, window.size, loss_seed)
        training.seed(self._noise(shard, 1, layers_seed).uniform)
        state = training.read_state()
        by_window = partial(tf.reshape, shape=[window.batch_size, window.shape.length])
        valid = by_window(window.valid())
        trained = {
            name: [w.value for w in self._optimizers[name].weights] for name in objective.trains
        }
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(trained)
            loss = training.loss(window, noise)
            total = aggregate(by_window(loss.steps), valid, shard.weights, self._options.batch_size)
            total += (loss.penalty + self._weight_penalty(objective)) / self._devices.count
        gradients = tape.gradient(total, trained, unconnected_gradients="zero")
        per_step = {**loss.metrics, "steps": tf.ones(window.size)}
        sums = {
            name: tf.reduce_sum(tf.where(window.valid(), x, 0.0)) for name, x in per_step.items()
        }
        errors = loss.errors
        priorities = None if errors is None else window_priorities(by_window(errors), valid)
        changes = [change / self._devices.count for change in training.revert_state(state)]
        return ReplicaSums(gradients, changes, sums | {objective.name: total}), priorities

    def _noise(self, shard: Shard, rows: int, stream: tf.Tensor) -> SeededNoise:
        seed = tf.stack([stream, shard.counts.updates])
        return SeededNoise(seed, rows, shard.replica, self._devices.count)

    def _weight_penalty(self, objective: Objective) -> tf.Tensor | float:
        """Keras regularizers and `agent.l2`, over the weights that the objective trains."""
        weights = [w for name in objective.trains for w in self._optimizers[name].weights]
        penalty = sum((weight.regularizer(weight) for weight in weights if weight.regularizer), 0.0)
        if l2 := self._options.l2:
            kernels = filter(is_kernel, weights)
            penalty += l2 * sum(tf.reduce_sum(tf.square(kernel)) for kernel in kernels)
        return penalty

    def _apply(
        self, index: int, gradients: Gradients, changes: list[tf.Tensor], counts: StepCounts
    ) -> Tensors:
        is_due = self.agent.objectives[index].is_due(counts.updates)
        self._passes[index].apply(changes, is_due)
        return {
            f"{name}_gradient_norm": self._optimizers[name].apply(gradient, is_due, counts.updates)
            for name, gradient in gradients.items()
        }

    def _update_targets(self, updates: tf.Tensor) -> None:
        networks = self.agent.networks
        for update in self.agent.target_updates:
            is_due = tf.equal(updates % update.period, 0)
            pairs = zip(
                networks[update.source].weights, networks[update.target].weights, strict=True
            )
            for online, target in pairs:
                is_float = tf.as_dtype(online.dtype).is_floating  # integer counters are copied
                moved = (1 - update.tau) * target + update.tau * online if is_float else online
                target.assign(tf.where(is_due, moved, target))

    def _piece(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compiles a part of the update that lies between two all-reduces, on several devices."""
        return self._compiled(function) if self._compiles_pieces else function

    def _sum_over_devices(self, nest: Any) -> Any:
        if self._devices.count == 1:
            return nest
        tensors = tf.nest.flatten(nest)  # one all-reduce costs far less than one per tensor
        packed = tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)
        summed = tf.distribute.get_replica_context().all_reduce("SUM", packed)
        parts = tf.split(summed, [math.prod(tensor.shape) for tensor in tensors])
        shaped = [tf.reshape(x, t.shape) for x, t in zip(parts, tensors, strict=True)]
        return tf.nest.pack_sequence_as(nest, shaped)
