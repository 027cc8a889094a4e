"""What a learner does before it trains: claim its devices, and load its first weights."""

import os
import zlib

from replayforge.api_schema.reasons import Reason
from replayforge.protocol.messages import DeviceChosen
from replayforge.system.network_namespace import REFUSAL_VARIABLE
from replayforge.workers.learner import checkpoints
from replayforge.workers.learner.build_cache import BuildCache
from replayforge.workers.learner.checkpoints import Checkpoint
from replayforge.workers.learner.devices import Devices, limit_threads
from replayforge.workers.learner.gpus import describe_device, select_gpus
from replayforge.workers.learner.hooks.xla_cache import XlaCache
from replayforge.workers.learner.replica_sync import ReplicaSync
from replayforge.workers.learner.trainer import Trainer
from replayforge.workers.replay.table import ReplicaShard
from replayforge.workers.runtime.context import Context


def start_xla_cache(context: Context) -> XlaCache | None:
    """Only for a single learner on the CPU, with a process of its own. Call it first of all."""
    learner = context.spec.learner
    is_on_cpu = os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    if context.shares_process or learner.replicas > 1 or not (is_on_cpu and learner.jit_compile):
        return None
    cache = BuildCache.from_environment()
    return XlaCache.start(cache, context.link.worker) if cache else None


def claim_devices(context: Context) -> Devices:
    spec, link = context.spec, context.link
    share = (
        ReplicaShard()
        if context.shares_process
        else ReplicaShard(link.worker.rank, spec.learner.replicas)
    )
    limit_threads(spec, context.environment)
    why_no_gpu = select_gpus(spec.learner.gpus)
    link.report(DeviceChosen(device=describe_device(share.processes, why_no_gpu)))
    if share.rank == 0 and (refusal := os.environ.get(REFUSAL_VARIABLE)):
        link.warn(
            Reason.REPLICA_PORT_OPEN,
            f"This system gives the learner's replicas no network namespace ({refusal}). Other "
            "users of this machine or container can run code through the port between them.",
        )
    return Devices.claim(spec.learner, share)


def load_start(context: Context, trainer: Trainer, sync: ReplicaSync, is_chief: bool) -> Checkpoint:
    """Restores the newest undamaged checkpoint. With none, loads any `initial_weights`."""
    artifacts, link, source = context.artifacts, context.link, context.spec.initial_weights
    restored = checkpoints.restore(artifacts, trainer.variables())
    if source and not restored:
        variables, amounts = trainer.agent.variables(), trainer.agent.environment.actions.amounts
        networks = checkpoints.load_initial_weights(
            artifacts.url, source, variables, artifacts, amounts
        )
        trainer.agent.forget_constant_observations()
        checksum = sum(zlib.crc32(x.tobytes()) for x in checkpoints.read_values(variables).values())
        if not sync.all_equal(checksum):
            raise RuntimeError(f"{source.experiment} saved new weights while replicas read them")
        if is_chief:
            point = "" if source.updates is None else f" at its update {source.updates}"
            message = f"Starts with {', '.join(networks)} from {source.experiment}{point}."
            link.inform(Reason.INITIAL_WEIGHTS, message)
    start = restored or Checkpoint()
    name, updates = artifacts.checkpoint(start.position), start.position.updates
    if is_chief and (newest := max(artifacts.checkpoints(), default=name)) > name:
        message = f"{newest} is damaged, so training goes on from update {updates}."
        link.warn(Reason.CHECKPOINT_DAMAGED, message)
    return start
