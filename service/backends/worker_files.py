"""Each local worker's log, which spans its attempts, and each attempt's process."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from replayforge._exchange.messages import WorkerId

_MAX_LINE_BYTES = 64 * 1024


class WorkerFiles:
    def __init__(self, data_dir: Path) -> None:
        self._root = data_dir / "workers"

    def process_file(self, worker: WorkerId) -> Path:
        return self._root / worker.experiment_id / f"{worker.name}.{worker.attempt}.pid"

    def begin_log(self, worker: WorkerId) -> Path:
        log = self._log(worker)
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("a") as file:
            print(self._heading(worker), file=file)
        return log

    def last_line(self, worker: WorkerId) -> str:
        """Empty if this attempt wrote nothing."""
        if not self._log(worker).exists():
            return ""
        with self._log(worker).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 500))
            line = file.read().decode(errors="replace").strip().rpartition("\n")[2]
        return "" if line.endswith(self._heading(worker)) else line

    def lines(self, experiment_id: str, offsets: dict[str, int]) -> Iterator[tuple[str, str]]:
        for log in sorted((self._root / experiment_id).glob("*.log")):
            with log.open("rb") as file:
                file.seek(offsets.get(log.stem, 0))
                while line := file.readline(_MAX_LINE_BYTES):
                    offsets[log.stem] = file.tell()
                    yield log.stem, line.decode(errors="replace").rstrip("\r\n")

    def remove(self, experiment_id: str) -> None:
        shutil.rmtree(self._root / experiment_id, ignore_errors=True)

    def _log(self, worker: WorkerId) -> Path:
        return self._root / worker.experiment_id / f"{worker.name}.log"

    @staticmethod
    def _heading(worker: WorkerId) -> str:
        return f"--- attempt {worker.attempt} ---"
