"""What an editor of specs needs: examples to start from, and a check of what has been typed."""

from typing import Literal

from pydantic import BaseModel, Field

from replayforge.api_schema.parsing.problems import Fault

DraftKind = Literal["experiment", "sweep"]


class Example(BaseModel):
    name: str = Field(description="Its path in `examples/`, without `.yaml`.", examples=["acrobot"])
    text: str = Field(description="The spec or sweep as YAML, with its comments.")


class DraftCheck(BaseModel):
    kind: DraftKind = Field(description="A document with `base` is a sweep.")
    errors: list[Fault] = Field(description="Those that submitting it would give.")
