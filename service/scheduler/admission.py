"""The scheduler's answer for one queued experiment."""

from dataclasses import dataclass
from enum import StrEnum, auto

from replayforge.api_schema.reasons import Reason


class Verdict(StrEnum):
    ADMIT = auto()
    WAIT = auto()
    REFUSE = auto()  # the experiment could not start even on an idle machine, and fails


@dataclass(frozen=True)
class Admission:
    verdict: Verdict
    reason: Reason = Reason.PROBING  # what the experiment shows next
    message: str = ""
    gpus: tuple[str, ...] = ()
    why_no_gpu: str | None = None  # why `gpus: auto` gets no GPU, though the machine has some
    replicas: int | None = None  # of the learner, if the backend overrides the spec's count
