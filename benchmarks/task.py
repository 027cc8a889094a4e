"""A task shows what an agent exists for, beside a baseline that lacks it, and has a mark."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from harness.lockstep import Run
from replayforge.api_schema.parsing.documents import parse_document

Spec = dict[str, Any]
Scores = dict[str, list[float]]  # by arm, in the order of the seeds
EXAMPLES = Path(__file__).parents[1] / "examples"


class Task(NamedTuple):
    arms: Callable[[int], dict[str, Spec]]  # from a seed
    measure: Callable[[Run], float]
    mark: str
    is_met: Callable[[Scores], bool]
    costly_baseline: str | None = None  # this arm runs on the first three seeds alone


def example(name: str, **changes: Spec) -> Spec:
    [path] = EXAMPLES.rglob(f"{name}.yaml")
    spec = parse_document(path.read_bytes())
    return spec | {section: spec.get(section, {}) | new for section, new in changes.items()}


def final_return(run: Run) -> float:
    return run.final_return
