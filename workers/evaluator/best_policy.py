"""The best policy and its checkpoint, which only the evaluator writes."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from zipfile import BadZipFile

from replayforge.api_schema.reasons import Reason
from replayforge.policy.archive import PolicyManifest
from replayforge.protocol.artifacts import (
    BEST_CHECKPOINT,
    MANIFEST,
    SNAPSHOT_CHECKPOINT,
    VARIABLES,
    Manifest,
    pack,
)
from replayforge.protocol.messages import Score
from replayforge.workers.runtime.context import Context

AWAITS_REBUILD = "the learner to rebuild the best policy"  # the learner reacts to this wait


class BestPolicy:
    def __init__(self, context: Context) -> None:
        self._link, self._artifacts = context.link, context.artifacts
        self._name = self._artifacts.policy("best")
        self._artifacts.delete_partial(self._name)
        self._artifacts.delete_partial(BEST_CHECKPOINT)
        self.files: dict[str, bytes] = {}
        self.score: Score | None = None
        with suppress(FileNotFoundError, BadZipFile):
            self.files = self._artifacts.files(self._name)
        if self.files:
            self.score = Manifest.model_validate_json(self.files[MANIFEST]).score
            self._repair_checkpoint()

    def awaits_rebuild(self, snapshots: Collection[str]) -> bool:
        """Whether the policy is lost, and only its checkpoint still has its weights."""
        if self.files or (saved := self._artifacts.intact_manifest(BEST_CHECKPOINT)) is None:
            return False
        return self._artifacts.snapshot(saved.position) not in snapshots

    def replace(self, snapshot: dict[str, bytes], score: Score) -> None:
        """Makes a snapshot the best. The checkpoint goes first, as it can rebuild the policy."""
        self._artifacts.write(BEST_CHECKPOINT, snapshot.pop(SNAPSHOT_CHECKPOINT))
        self._write(snapshot, score)

    def restore(self, rebuilt: Mapping[str, bytes], score: Score) -> None:
        """Takes the policy that the learner has exported again from the best checkpoint."""
        self._write(rebuilt, score)
        self._report_rebuilt(self._name, BEST_CHECKPOINT)

    def repair(self) -> None:
        """Writes the policy again, if its file was damaged since it was read or written."""
        if self.files and not self._artifacts.is_intact(self._name):
            self._artifacts.write(self._name, pack(self.files))
            self._report_rebuilt(self._name, "the evaluator's copy")

    def _write(self, files: Mapping[str, bytes], score: Score) -> None:
        manifest = PolicyManifest.model_validate_json(files[MANIFEST])
        self.score = manifest.score = score
        self.files = {**files, MANIFEST: manifest.model_dump_json(indent=2).encode()}
        self._artifacts.write(self._name, pack(self.files))

    def _repair_checkpoint(self) -> None:
        """Only another checkpoint can replace it: a policy lacks targets, critics and optimizer."""
        source = self._artifacts.best_checkpoint()
        if source is None:
            message = (
                f"{BEST_CHECKPOINT} is damaged or missing. Until there is a new best policy, other "
                "runs can start only from the latest checkpoint."
            )
            self._link.warn(Reason.CHECKPOINT_DAMAGED, message)
        elif source != BEST_CHECKPOINT:
            files = self._artifacts.files(source)
            without_replay = {name: files[name] for name in (MANIFEST, VARIABLES)}
            self._artifacts.write(BEST_CHECKPOINT, pack(without_replay))
            self._report_rebuilt(BEST_CHECKPOINT, source)

    def _report_rebuilt(self, name: str, source: str) -> None:
        message = f"{name} was damaged or missing, and is rebuilt from {source}."
        self._link.inform(Reason.FILE_REBUILT, message)
