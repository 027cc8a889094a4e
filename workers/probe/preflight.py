"""All that is checked before a run trains. The probe and `validate` both go through it."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

import psutil
from pydantic import ByteSize

from replayforge.api_schema.agents.sizes import Networks, Size
from replayforge.api_schema.datasets import DatasetSummary
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import MemoryEstimate
from replayforge.protocol.messages import Noted
from replayforge.workers.envs.build import make_env
from replayforge.workers.offline.datasets import Datasets, load_datasets
from replayforge.workers.offline.summaries import check_summaries
from replayforge.workers.probe.env_check import EnvCheck
from replayforge.workers.probe.network_memory import (
    LEAST_BYTES_PER_WEIGHT,
    NetworkBytes,
    TooManyWeights,
    described_networks,
    network_bytes,
)
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import WorkerError

# Resident, with a small network and an empty replay. An actor's is before its environment.
_LEARNER_BYTES = 1120 * 2**20
_ACTOR_BYTES = 90 * 2**20
_GRAPH_SERVER_BYTES = 700 * 2**20  # TensorFlow beside an actor, where LiteRT cannot run the policy


class NetworkTooLarge(WorkerError):
    reason = Reason.INSUFFICIENT_MEMORY


class Preflight:
    """Call `check_env` first. Each check replaces `spec` with one that holds what it found."""

    def __init__(
        self,
        spec: ExperimentSpec,
        note: Callable[[Noted], None],
        is_inline: bool = False,
        activity: ActivityTracker | None = None,
    ) -> None:
        self.spec, self._note, self._is_inline = spec, note, is_inline
        self._resident_before = psutil.Process().memory_info().rss
        self._activity = activity
        self.env = make_env(spec.env, 0, activity)
        self.networks: Networks = {}
        self._datasets = Datasets()
        self._dry_run: Any = None

    def check_env(
        self, seed: Callable[[int], int], resumed: EnvironmentSpec | None = None
    ) -> EnvironmentSpec:
        self._env_check = EnvCheck(
            self.spec, self.env, seed, self._note, not self._is_inline, resumed, self._activity
        )
        self.spec = self._env_check.spec
        self._env_bytes = max(0, psutil.Process().memory_info().rss - self._resident_before)
        self.networks = described_networks(self.spec, self._env_check.environment)
        return self._env_check.environment

    def build_networks(self, machine_bytes: float) -> bool:
        """Loads TensorFlow, and tries a user's code. False, with nothing large built, if one
        learner would not fit the machine; `memory` then says so too."""
        spec, environment = self.spec, self._env_check.environment
        if self._exceeds(machine_bytes):
            return False
        module: Any = importlib.import_module("replayforge.workers.learner.dry_run")
        most = (machine_bytes - _LEARNER_BYTES) / LEAST_BYTES_PER_WEIGHT
        try:
            self._dry_run = dry_run = module.DryRun(spec, environment, most)
        except TooManyWeights:
            allowed = ByteSize(machine_bytes).human_readable(separator=" ")
            raise NetworkTooLarge(
                f"The networks are too large: with your own code they have over {most:,.0f} "
                f"weights, targets included, but this machine allows {allowed}. Make "
                "agent.network smaller."
            ) from None
        self.spec = dry_run.spec
        if spec.agent.has_own_code:
            in_loss = Size(in_loss=sum(self.networks.values(), Size()).in_loss)
            self.networks = dry_run.weights()
            if self._exceeds(machine_bytes):
                return False
            dry_run.try_own_code(self._warn)
            self.spec = dry_run.spec
            self.networks = dry_run.weights() | {"activations": dry_run.activations() + in_loss}
        return True

    def check_datasets(self, artifacts_url: str) -> None:
        self._datasets = load_datasets(artifacts_url, self.spec, self._env_check.environment)
        for warning in self._datasets.warnings:
            self._note(warning)

    def check_dataset_shapes(self, summaries: Mapping[str, DatasetSummary]) -> None:
        """What can be told without the files. `summaries` is by the datasets' ids."""
        check_summaries(summaries, self.spec, self._env_check.environment)

    def check_initial_weights(self, artifacts_url: str) -> None:
        """After `build_networks`. In a run the learner does it, as it takes them."""
        self._dry_run.borrow(artifacts_url)

    def memory(self) -> MemoryEstimate:
        networks = self._network_bytes()
        replay = self._env_check.sample.estimate(self.spec, self._datasets)
        process = self._env_bytes + _ACTOR_BYTES * (not self._is_inline)
        if self._dry_run and self._dry_run.needs_tensorflow:
            process += _GRAPH_SERVER_BYTES
        return MemoryEstimate(
            redis_bytes=replay.redis + networks.redis,
            learner_bytes=_LEARNER_BYTES + replay.learner + networks.learner,
            actor_bytes=process + networks.actor,
            evaluator_bytes=process + networks.evaluator,
            network_bytes=networks.learner,
        )

    def close(self) -> None:
        self.env.close()

    def _network_bytes(self) -> NetworkBytes:
        spec, size = self.spec, sum(self.networks.values(), Size())
        replicas = 1 if self._is_inline else spec.learner.replicas
        return network_bytes(spec, self._env_check.environment, size, replicas)

    def _exceeds(self, machine_bytes: float) -> bool:
        return _LEARNER_BYTES + self._network_bytes().learner > machine_bytes

    def _warn(self, reason: Reason, message: str) -> None:
        self._note(Noted(level="warning", reason=reason, message=message))
