"""The inputs, outputs and metadata of a policy's ONNX file."""

import json
from collections import Counter
from typing import NamedTuple

from replayforge.api_schema.actions.structure import dotted
from replayforge.api_schema.environment import MASK_KEY
from replayforge.policy.archive import PolicyManifest
from replayforge.policy.graph import ActingGraph
from replayforge.policy.onnx_export.job import NotConvertible

FORMAT_VERSION = 1
REWARD, STATE, NEXT_STATE = "reward", "state", "next_state"


class Tensor(NamedTuple):
    name: str
    dtype: str
    shape: list[int]  # without the batch axis


class Signature:
    """The state is one float32 vector: a flag that is 0 only at an episode's start, each leaf's
    frames but the oldest, and then the recurrent state. `state_sizes` has the widths of these."""

    def __init__(self, manifest: PolicyManifest, graph: ActingGraph) -> None:
        self._manifest = manifest
        self.environment = environment = manifest.environment
        leaves, actions = environment.observations, environment.actions
        kept = [(environment.frame_stack - 1) * leaf.size for leaf in leaves]
        self.state_sizes = [1, *kept, graph.state_size]
        self.state_size = sum(self.state_sizes) if any(self.state_sizes[1:]) else 0

        self.inputs = [Tensor(leaf.name, leaf.dtype, leaf.shape) for leaf in leaves]
        self.outputs = [
            Tensor(dotted("action", path), array.dtype, array.shape)
            for path, array in actions.arrays.items()
        ]
        self.takes_mask = environment.requires_mask or bool(manifest.position.has_seen_masks)
        if self.takes_mask:
            self.inputs.append(Tensor(MASK_KEY, "bool", [actions.mask_size]))
        if graph.needs_reward:
            self.inputs.append(Tensor(REWARD, "float32", []))
        if self.state_size:
            self.inputs.append(Tensor(STATE, "float32", [self.state_size]))
            self.outputs.append(Tensor(NEXT_STATE, "float32", [self.state_size]))
        [(name, count)] = Counter(x.name for x in self.inputs + self.outputs).most_common(1)
        if count > 1:
            raise NotConvertible(f"{count} arrays would have the name {name!r}; rename their keys")

    def metadata(self) -> dict[str, str]:
        """Each value is JSON."""
        environment, actions = self.environment, self.environment.actions
        values = {
            "format_version": FORMAT_VERSION,
            "observations": {
                leaf.name: leaf.model_dump(mode="json", exclude={"scale"})
                for leaf in environment.observations
            },
            "actions": {
                dotted("action", path): {"path": path} | array.model_dump(mode="json")
                for path, array in actions.arrays.items()
            },
            "action_labels": environment.action_labels,
            "action_repeat": environment.action_repeat,
            "state_size": self.state_size,
            "initial_state": "zeros" if self.state_size else None,
            "manifest": self._manifest.model_dump(mode="json"),
        }
        return {key: json.dumps(value) for key, value in values.items()}
