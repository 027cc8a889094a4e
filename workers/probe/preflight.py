"""The checks that run before training. The probe and `validate` both use them."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ByteSize

from replayforge.api_schema.agents.sizes import Networks, Size
from replayforge.api_schema.datasets import DatasetSummary
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import MemoryEstimate
from replayforge.protocol.messages import EventReport
from replayforge.workers.offline.datasets import Datasets, load_datasets
from replayforge.workers.offline.summaries import check_summaries
from replayforge.workers.probe.agent_choice import choose_agent, follow_source
from replayforge.workers.probe.declared_source import DeclaredSource
from replayforge.workers.probe.network_memory import (
    MIN_BYTES_PER_WEIGHT,
    NetworkBytes,
    TooManyWeights,
    network_bytes,
    network_sizes_of,
)
from replayforge.workers.probe.python_source import PythonSource
from replayforge.workers.probe.source_spaces import check_source_spaces
from replayforge.workers.probe.sources import StepSource
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import WorkerError

_MIB = 2**20
# The resident memory of each process with a small network, an empty replay and no environment.
_LEARNER_BYTES = 1120 * _MIB
_ACTOR_BYTES = 90 * _MIB
_TENSORFLOW_POLICY_BYTES = 700 * _MIB  # the process that runs a policy which LiteRT cannot


class NetworkTooLarge(WorkerError):
    reason = Reason.INSUFFICIENT_MEMORY


class Preflight:
    """Call `choose_agent` and `check_env` first. Each check adds what it found to `spec`."""

    def __init__(
        self,
        spec: ExperimentSpec,
        warn: Callable[[EventReport], None],
        is_inline: bool = False,
        activity: ActivityTracker | None = None,
        artifacts_url: str = "",
    ) -> None:
        self._warn, self._is_inline, self._artifacts_url = warn, is_inline, artifacts_url
        self.source: StepSource
        if spec.env.source:
            self.spec, self.source = spec, PythonSource(spec, warn, not is_inline, activity)
        else:
            self.source = declared = DeclaredSource(spec, artifacts_url)
            self.spec = declared.spec
        self.networks: Networks = {}
        self._datasets = Datasets()
        self._dry_run: Any = None

    def choose_agent(self) -> str | None:
        """Picks an agent, unless the spec names one, and returns why."""
        if not self.spec.awaits_agent:
            return None
        self.spec, why = follow_source(self.spec, self._artifacts_url)
        if self.spec.awaits_agent:
            task = self.source.survey(self.spec)
            self.spec, why = choose_agent(self.spec, task, self._artifacts_url)
        return why

    def check_env(
        self, seed: Callable[[int], int], resumed: EnvironmentSpec | None = None
    ) -> EnvironmentSpec:
        self._checked = checked = self.source.check(self.spec, seed, resumed)
        self.spec = checked.spec
        url = self._artifacts_url
        if not resumed and (assumed := check_source_spaces(self.spec, checked.environment, url)):
            self._warn_of(Reason.DATASET_LABELS_SORTED, assumed)
        self.networks = network_sizes_of(self.spec, checked.environment)
        return checked.environment

    def build_networks(self, machine_bytes: float) -> bool:
        """Builds the networks in TensorFlow, and tries any user code.

        Returns false, before building anything large, if one learner would not fit the machine.
        """
        spec, environment = self.spec, self._checked.environment
        if self._exceeds(machine_bytes):
            return False
        # Imported here, since a probe without user code never loads TensorFlow.
        module: Any = importlib.import_module("replayforge.workers.learner.dry_run")
        max_weights = (machine_bytes - _LEARNER_BYTES) / MIN_BYTES_PER_WEIGHT
        try:
            self._dry_run = dry_run = module.DryRun(spec, environment, max_weights)
        except TooManyWeights:
            allowed = ByteSize(machine_bytes).human_readable(separator=" ")
            raise NetworkTooLarge(
                f"The networks are too large: with your own code they have over {max_weights:,.0f} "
                f"weights, target networks included, but this machine allows {allowed}. Make "
                "agent.network smaller."
            ) from None
        self.spec = dry_run.spec
        if spec.agent.has_user_code:
            # The dry run measures the layers, but not a distributional loss's temporaries.
            in_loss = Size(in_loss=sum(self.networks.values(), Size()).in_loss)
            self.networks = dry_run.weights()
            if self._exceeds(machine_bytes):
                return False
            dry_run.try_user_code(self._warn_of)
            self.spec = dry_run.spec
            self.networks = dry_run.weights() | {"activations": dry_run.activations() + in_loss}
        return True

    def check_datasets(self) -> None:
        self._datasets = load_datasets(self._artifacts_url, self.spec, self._checked.environment)
        for warning in self._datasets.warnings:
            self._warn(warning)

    def check_dataset_shapes(self, summaries: Mapping[str, DatasetSummary]) -> None:
        """Checks what needs no dataset's files. `summaries` is keyed by dataset id."""
        check_summaries(summaries, self.spec, self._checked.environment)

    def check_initial_weights(self) -> None:
        """Needs `build_networks`. In a run, the learner checks the weights as it loads them."""
        self._dry_run.load_initial_weights(self._artifacts_url)

    def memory(self) -> MemoryEstimate:
        networks = self._network_bytes()
        replay = self._checked.sample.estimate(self.spec, self._datasets)
        process = self._checked.env_bytes + _ACTOR_BYTES * (not self._is_inline)
        learner_env = self._checked.env_bytes if self.spec.replay.hindsight else 0
        if self._dry_run and self._dry_run.needs_tensorflow:
            process += _TENSORFLOW_POLICY_BYTES
        return MemoryEstimate(
            redis_bytes=replay.redis + networks.redis,
            learner_bytes=_LEARNER_BYTES + replay.learner + networks.learner + learner_env,
            actor_bytes=process + self._checked.extra_envs_bytes + networks.actor,
            evaluator_bytes=process + networks.evaluator,
            network_bytes=networks.learner,
        )

    def close(self) -> None:
        self.source.close()

    def _network_bytes(self) -> NetworkBytes:
        spec, size = self.spec, sum(self.networks.values(), Size())
        replicas = 1 if self._is_inline else spec.learner.replicas
        return network_bytes(spec, self._checked.environment, size, replicas)

    def _exceeds(self, machine_bytes: float) -> bool:
        return _LEARNER_BYTES + self._network_bytes().learner > machine_bytes

    def _warn_of(self, reason: Reason, message: str) -> None:
        self._warn(EventReport(level="warning", reason=reason, message=message))
