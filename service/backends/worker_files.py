"""What this machine keeps for a run's workers: logs, pid files, bookmarks, the code's folder."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from replayforge.protocol.messages import WorkerId
from replayforge.service.backends import log_keeper

_MAX_LINE_BYTES = 64 * 1024
_LEAST_TAIL_BYTES = 256
_CODE_FOLDER = "code_folder"


class WorkerFiles:
    def __init__(self, data_dir: Path) -> None:
        self._root = data_dir / "workers"

    def process_file(self, worker: WorkerId) -> Path:
        return self._root / worker.experiment_id / f"{worker.name}.{worker.attempt}.pid"

    def bookmark_file(self, worker: WorkerId) -> Path:
        return self.process_file(worker).with_suffix(".copied")

    def code_folder(self, experiment_id: str) -> Path | None:
        """The folder in which `run` found the spec's modules, if it did and that still exists."""
        try:
            text = os.fsdecode((self._root / experiment_id / _CODE_FOLDER).read_bytes())
        except FileNotFoundError:
            return None
        return Path(text) if text and Path(text).is_dir() else None

    def set_code_folder(self, experiment_id: str, folder: Path) -> None:
        (self._root / experiment_id).mkdir(parents=True, exist_ok=True)
        (self._root / experiment_id / _CODE_FOLDER).write_bytes(os.fsencode(folder))

    def append(self, worker: WorkerId, output: bytes, limit_bytes: int) -> None:
        log_keeper.append(self._root / worker.experiment_id, worker.name, output, limit_bytes)

    def begin_log(self, worker: WorkerId) -> Path:
        (self._root / worker.experiment_id).mkdir(parents=True, exist_ok=True)
        log = self._newest_segment(worker)
        with log.open("a") as file:
            print(self._heading(worker), file=file)
        return log

    def keeper_command(self, worker: WorkerId, limit_bytes: int) -> list[str]:
        """The command of a process that appends its standard input to the worker's log."""
        arguments = (self._root / worker.experiment_id, worker.name, limit_bytes)
        return [sys.executable, "-I", "-S", log_keeper.__file__, *map(str, arguments)]

    def last_line(self, worker: WorkerId) -> str:
        """The last line of the worker's log, or an empty string if this attempt wrote nothing."""
        line = ""
        with suppress(FileNotFoundError), self._newest_segment(worker).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 500))
            line = file.read().decode(errors="replace").strip().rpartition("\n")[2]
        return "" if line.endswith(self._heading(worker)) else line

    def lines(self, experiment_id: str, offsets: dict[str, int]) -> Iterator[tuple[str, str]]:
        for name, segments in log_keeper.all_segments(self._root / experiment_id).items():
            for start, segment in segments:
                with suppress(FileNotFoundError), segment.open("rb") as file:  # rotated meanwhile
                    if (dropped := start - offsets.get(name, 0)) > 0:
                        offsets[name] = start
                        yield (
                            name,
                            f"--- {dropped} bytes dropped; see REPLAYFORGE_MAX_LOG_BYTES ---",
                        )
                    file.seek(offsets.get(name, 0) - start)
                    while line := file.readline(_MAX_LINE_BYTES):
                        offsets[name] = start + file.tell()
                        yield name, line.decode(errors="replace").rstrip("\r\n")

    def tail_offsets(
        self, experiment_id: str, is_wanted: Callable[[str], bool], size: int
    ) -> dict[str, int]:
        """The offsets from which `lines` gives about the last `size` bytes, in equal shares for
        the wanted workers, and nothing of the others."""
        logs = log_keeper.all_segments(self._root / experiment_id)
        share = max(size // max(1, sum(map(is_wanted, logs))), _LEAST_TAIL_BYTES)
        return {
            name: log_keeper.tail_offset(segments, share if is_wanted(name) else 0)
            for name, segments in logs.items()
        }

    def remove(self, experiment_id: str) -> None:
        shutil.rmtree(self._root / experiment_id, ignore_errors=True)

    def _newest_segment(self, worker: WorkerId) -> Path:
        return log_keeper.segments(self._root / worker.experiment_id, worker.name)[-1][1]

    @staticmethod
    def _heading(worker: WorkerId) -> str:
        return f"--- attempt {worker.attempt} ---"
