"""The codes of reasons, and the one place that writes them."""

import re
from pathlib import Path

from replayforge.api_schema.reasons import Reason
from replayforge.service.lifecycle.records import Notice

ROOT = Path(__file__).parents[3]


def read(*patterns):
    return {path: path.read_text() for pattern in patterns for path in ROOT.glob(pattern)}


def test_every_reason_is_used():
    source = "".join(read("service/**/*.py", "workers/**/*.py").values())
    assert {reason.name for reason in Reason} <= set(re.findall(r"\bReason\.([A-Z_]+)", source))


def test_a_code_of_another_release_loads_and_is_stored_unchanged():
    text = '{"kind":"unknown","reason":"inference_mode","message":""}'
    notice = Notice.model_validate_json(text).model_copy(deep=True)
    assert (notice.reason, notice.model_dump_json()) == ("inference_mode", text)
    assert "inference_mode" not in list(Reason)


def test_only_the_transition_functions_plan_writes_a_records_state_and_reason():
    assignment = re.compile(r"(record|stored)\.(state|reason|message)(, [\w.]+)* = ")
    writers = [path for path, text in read("service/**/*.py").items() if assignment.search(text)]
    assert writers == [ROOT / "service" / "lifecycle" / "plan.py"]
