"""The queue's rules, which put the backend's limits and the memory checks together."""

from collections.abc import Sequence

from replayforge.api_schema.reasons import Reason
from replayforge.service.backends.base import Backend
from replayforge.service.lifecycle.records import Record
from replayforge.service.scheduler import memory
from replayforge.service.scheduler.admission import Admission, Verdict


class QueuePass:
    """One walk through the queue, in its order. Add each run that starts to `active`.

    Runs start strictly in order, so that small ones cannot starve a large one. Only a run whose
    sweep is at its cap lets others pass.
    """

    def __init__(
        self, backend: Backend, capacity: memory.MemoryCapacity, active: Sequence[Record]
    ) -> None:
        self._backend, self._capacity = backend, capacity
        self._first_waiting: str | None = None
        self.active = list(active)

    def admit(self, record: Record) -> Admission:
        if capped := self._check_sweep_cap(record):
            return capped
        admission = self._check_resources(record)
        if self._first_waiting and admission.verdict != Verdict.REFUSE:
            message = f"Waits in the queue behind {self._first_waiting}."
            return Admission(Verdict.WAIT, Reason.WAITING_IN_QUEUE, message)
        if admission.verdict == Verdict.WAIT:
            self._first_waiting = record.id
        return admission

    def _check_sweep_cap(self, record: Record) -> Admission | None:
        sweep = record.sweep
        if sweep is None or sum(run.sweep == sweep for run in self.active) < sweep.max_concurrent:
            return None
        message = f"Waits for its turn; sweep {sweep.id} runs {sweep.max_concurrent} at once."
        return Admission(Verdict.WAIT, Reason.WAITING_FOR_SWEEP, message)

    def _check_resources(self, record: Record) -> Admission:
        admission = self._backend.admit(record, self.active)
        if admission.verdict != Verdict.ADMIT:
            return admission
        # A stored estimate is from before the last resume, so only the next probe's can refuse.
        misfit = memory.check_fit(record, self._capacity, self.active)
        if misfit and misfit.verdict == Verdict.WAIT:
            return misfit
        return memory.check_eviction_policy(self._capacity) or admission
