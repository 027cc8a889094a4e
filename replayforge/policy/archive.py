"""The layout of a policy zip."""

from collections.abc import Mapping

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.protocol.artifacts import Manifest

FORMAT_VERSION = 1
GRAPH = "policy.tflite"
TENSORFLOW_GRAPH = "policy.savedmodel.zip"  # replaces GRAPH if LiteRT cannot run the network
WEIGHTS = "weights.safetensors"
SPEC = "spec.json"
SAVED_MODEL = "saved_model/1"  # TF Serving wants numbered versions below a model's folder


class PolicyManifest(Manifest):
    format_version: int = FORMAT_VERSION
    environment: EnvironmentSpec


def graph_in(files: Mapping[str, bytes]) -> bytes:
    return files.get(TENSORFLOW_GRAPH) or files[GRAPH]
