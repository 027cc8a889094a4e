"""The layout of a policy zip."""

from replayforge._api_schema.environment import Environment
from replayforge._exchange.artifacts import Manifest

FORMAT_VERSION = 1
GRAPH = "policy.tflite"
WEIGHTS = "weights.safetensors"
SPEC = "spec.json"
SAVED_MODEL = "saved_model/1"  # TF Serving wants numbered versions below a model's folder


class PolicyManifest(Manifest):
    format_version: int = FORMAT_VERSION
    environment: Environment
