"""Data-parallel training: the `tf.distribute` strategy, and TensorFlow's thread pools."""

import math
import os
import signal
from contextlib import nullcontext

import numpy as np
import tensorflow as tf

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.sections import LearnerSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.system.cgroups import usable_cores
from replayforge.workers.learner.gpus import select_gpus
from replayforge.workers.learner.loopback import loopback_only
from replayforge.workers.replay.table import ReplicaShard
from replayforge.workers.runtime.errors import DevicesMissing

_MIN_THREADED_MATMUL = 2**23  # multiplications; twice a batch of 64 through 256 x 256


def limit_threads(spec: ExperimentSpec, environment: EnvironmentSpec) -> None:
    """Sizes TensorFlow's thread pools. By default it counts the machine's cores, whatever the
    container's limit, and splits even small matmuls over threads, which slows them down."""
    cores = usable_cores()
    if spec.learner.cpus:
        cores = min(cores, math.ceil(spec.learner.cpus))
    largest_matmul = spec.steps_per_batch * max(spec.agent.network.hidden, default=1) ** 2
    has_images = any(leaf.kind == "image" for leaf in environment.observations)
    is_small = largest_matmul < _MIN_THREADED_MATMUL and not has_images
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(1 if is_small else cores))
    # Each GPU needs an inter-op thread to launch its operations.
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(max(cores, spec.learner.most_gpus)))


class Devices:
    """The devices, in this process and in others, over which each batch is split."""

    def __init__(self, strategy: tf.distribute.Strategy, share: ReplicaShard) -> None:
        self.strategy = strategy
        self.share = share
        self.count: int = strategy.num_replicas_in_sync  # over all processes
        self.local_count = self.count // share.processes
        # Batches are prefetched to a single GPU. Several GPUs each copy their rows from the host.
        has_one_gpu = len(tf.config.get_visible_devices("GPU")) == 1
        self.staging = "GPU:0" if has_one_gpu else "CPU:0"
        self._sum_over_processes = tf.function(self._sum, autograph=False)

    @classmethod
    def claim(cls, spec: LearnerSpec, share: ReplicaShard) -> "Devices":
        """Must run before any TensorFlow operation. Finds other processes through TF_CONFIG."""
        select_gpus(spec.gpus)
        gpus = tf.config.get_visible_devices("GPU")
        if spec.gpus != "auto" and len(gpus) < spec.gpus:
            raise DevicesMissing(
                f"learner.gpus is {spec.gpus}, but TensorFlow sees {len(gpus)}; "
                "is the cuda extra installed?"
            )
        if share.processes > 1:
            cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
            host, _, port = (
                cluster.cluster_spec().task_address("worker", share.rank).rpartition(":")
            )
            # By default, TensorFlow sends gradients through the host and gRPC.
            kinds = tf.distribute.experimental.CommunicationImplementation
            options = tf.distribute.experimental.CommunicationOptions(
                implementation=kinds.NCCL if gpus else kinds.RING
            )
            with loopback_only(int(port)) if host == "127.0.0.1" else nullcontext():
                strategy = tf.distribute.MultiWorkerMirroredStrategy(cluster, options)
            # The strategy replaces the SIGTERM handler. Restore ours, which saves a checkpoint.
            signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            return cls(strategy, share)
        if len(gpus) > 1:
            return cls(tf.distribute.MirroredStrategy(), share)
        return cls(tf.distribute.get_strategy(), share)

    def gather(self, values: np.ndarray) -> np.ndarray:
        """All-gathers `[n]` to `[processes, n]`. Every process must call it, in the same order."""
        if self.share.processes == 1:
            return values[None]
        rows = np.zeros((self.share.processes, len(values)))
        rows[self.share.rank] = values
        return self._sum_over_processes(tf.constant(rows)).numpy()

    def _sum(self, values: tf.Tensor) -> tf.Tensor:
        def once_per_process(context: tf.distribute.experimental.ValueContext) -> tf.Tensor:
            is_first = context.replica_id_in_sync_group % self.local_count == 0
            return values if is_first else tf.zeros_like(values)

        per_replica = self.strategy.experimental_distribute_values_from_function(once_per_process)
        return self.strategy.reduce(
            "SUM", self.strategy.run(tf.identity, (per_replica,)), axis=None
        )
