"""The control loop of searches: observe, decide, and store the decision with its experiments."""

import logging
from collections.abc import Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from zipfile import BadZipFile

from pydantic import ValidationError
from sqlalchemy.exc import SQLAlchemyError

from replayforge.api_schema.base import MAX_COUNT
from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.api_schema.references import SOURCE_FIELD
from replayforge.api_schema.search_resolution import SECTION
from replayforge.api_schema.sections import InitialWeightsSpec
from replayforge.api_schema.status import State
from replayforge.api_schema.variants import Template
from replayforge.protocol import initial_weights
from replayforge.protocol.artifacts import Artifacts
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.records import Record, RequestedAction
from replayforge.service.lifecycle.search_records import SearchRecord
from replayforge.service.lifecycle.sweep_records import SweepRecord
from replayforge.service.reconciler.artifacts_status import ArtifactsStatus
from replayforge.service.search.decision import Observed, Step, decide, watched
from replayforge.service.store.store import Store, UnknownExperiment
from replayforge.service.store.sweeps import UnknownSweep

logger = logging.getLogger(__name__)

_YOUNG_SECONDS = 20


@dataclass
class Searches:
    """Advances the searches of `command` that were submitted since `admits_since`."""

    store: Store
    artifacts: ArtifactsStatus
    files: WorkerFiles
    command: ProcessRef | None
    admits_since: datetime | None
    _handled: dict[str, set[Hashable]] = field(default_factory=dict)  # each search's last mark
    _open: Collection[str] = ()

    def is_young_trial(self, run: Record) -> bool:
        """Whether a long pause between passes would let the run go far past its pruning."""
        is_young = run.state == State.RUNNING and run.progress.seconds < _YOUNG_SECONDS
        return is_young and run.sweep is not None and run.sweep.id in self._open

    def run_pass(self) -> None:
        """Costs one query, unless a search has news or belongs to another command."""
        self._open = marks = self.store.sweeps.open_searches()
        self._handled = {id_: x for id_, x in self._handled.items() if marks.get(id_) == x}
        for sweep_id, mark in marks.items():
            try:
                if sweep_id not in self._handled and self._advance_or_fail(sweep_id):
                    self._handled[sweep_id] = mark
            except (SQLAlchemyError, OSError) as error:
                logger.warning("Search %s: will try again after %r", sweep_id, error)

    def _advance_or_fail(self, sweep_id: str) -> bool:
        """False if it must be tried again, even with no news. An exception fails the search."""
        try:
            sweep = self.store.sweeps.get(sweep_id)
        except (UnknownSweep, ValidationError):  # deleted, or written by a later release
            return True
        assert sweep.search
        try:
            return self._advance(sweep, sweep.search)
        except (SQLAlchemyError, OSError):
            raise
        except InvalidInput as error:
            message = str(error)
            self.store.request_for_all(sweep.experiments, RequestedAction.CANCEL)
        except Exception as error:
            message = f"The controller could not go on: {type(error).__name__}: {error}"
            logger.exception("Search %s: %s", sweep_id, message)
        sweep.search.end(State.FAILED, message)
        return self.store.sweeps.save(sweep)

    def _advance(self, sweep: SweepRecord, search: SearchRecord) -> bool:
        if self.admits_since and sweep.created_at < self.admits_since:
            return True
        if search.command != self.command:
            if self.command is None and search.command and not search.command.is_alive():
                search.command = None  # the data folder's controller takes over
                self.store.sweeps.save(sweep)
            return self.command is not None
        step = self._decide(sweep, search)
        for id_, why in step.pruned.items():
            with suppress(UnknownExperiment):
                self.store.change(id_, partial(Record.prune, why=why))
        return step.sweep == sweep or self._save(step)

    def _decide(self, sweep: SweepRecord, search: SearchRecord) -> Step:
        runs = self.store.sweeps.members(sweep.id, watched(sweep))
        trials = runs.keys() & {trial.experiment or "" for trial in search.trials}
        curves = {x: self.store.points(x, None, MAX_COUNT, is_score=True).items for x in trials}
        sources = search.ids.get(SOURCE_FIELD, {})
        template = Template(search.base, SECTION, lambda name: self.store.find_spec(sources[name]))
        return decide(sweep, Observed(runs, curves), template)

    def _save(self, step: Step) -> bool:
        """Files come first. After a crash, the same ids come again and take those files over."""
        sweep, tuned = step.sweep, [run for run in step.new if run.spec.initial_weights]
        if tuned and not self._copy_weights(sweep, tuned):
            return False
        if folder := self.files.code_folder(sweep.id):
            for run in step.new:
                self.files.set_code_folder(run.id, folder)
        if self.store.sweeps.save(sweep, step.new):
            return True
        for run in step.new:  # the search was cancelled or deleted meanwhile
            self.files.remove(run.id)
        for run in tuned:
            Artifacts(self.artifacts.url, run.id).delete_all()
        return False

    def _copy_weights(self, sweep: SweepRecord, runs: list[Record]) -> bool:
        """False while the artifacts' store does not answer."""
        if self.artifacts.error:
            return False
        members = self.store.sweeps.members(sweep.id, sweep.experiments)
        with self.artifacts.recording_outage():
            for run in runs:
                self._pin_like_earlier(run, [members[x] for x in sweep.experiments if x in members])
            return True
        return False

    def _pin_like_earlier(self, run: Record, earlier: list[Record]) -> None:
        """Takes an earlier run's copy, so that all start alike even if the source trains on."""
        url, source = self.artifacts.url, run.spec.initial_weights
        assert source
        for other in earlier:
            theirs = other.spec.initial_weights
            if theirs and theirs.is_pinned and _agree(source, theirs):
                source = theirs
        runs = (Artifacts(url, id_) for id_ in self.store.started_from(source))
        with suppress(FileNotFoundError, BadZipFile):  # the run's probe then says what is wrong
            weights = initial_weights.read(url, source, runs)
            weights.copy_to(Artifacts(url, run.id))
            source = weights.source
        run.spec = run.spec.replace(initial_weights=source)


def _agree(asked: InitialWeightsSpec, pinned: InitialWeightsSpec) -> bool:
    return all(value in (None, getattr(pinned, name)) for name, value in asked)
