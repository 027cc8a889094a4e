"""The spec's JSON Schema, for editors."""

import json

from pydantic.json_schema import GenerateJsonSchema

from replayforge.api_schema.spec import ExperimentSpec


def spec_schema() -> str:
    schema = {"$schema": GenerateJsonSchema.schema_dialect} | ExperimentSpec.model_json_schema()
    return json.dumps(schema, indent=1) + "\n"
