"""Tells whether a new process would load the same code as this one has."""

import site
import sys
import time
from pathlib import Path

_MARGIN_NS = 10**9  # for Python's own start, and for file systems with coarse times


class LoadedCode:
    """Make it after the imports, with the time at which they started."""

    def __init__(self, started_ns: int) -> None:
        # `vars`, since reading an attribute would load a lazy module.
        modules = [vars(x) for x in list(sys.modules.values()) if hasattr(x, "__dict__")]
        files = {module.get("__file__") for module in modules}
        # Installing or removing any package changes one of these folders.
        folders = [*site.getsitepackages(), site.getusersitepackages()]
        self._paths = [Path(name) for name in (*files, *folders) if isinstance(name, str)]
        self._stamps = self._read_stamps()
        loading = range(started_ns - _MARGIN_NS, time.time_ns())
        self._changed_while_loading = any(changed in loading for changed, _ in self._stamps)

    def is_current(self) -> bool:
        return not self._changed_while_loading and self._read_stamps() == self._stamps

    def _read_stamps(self) -> list[tuple[int, int]]:
        return [_stamp(path) for path in self._paths]


def _stamp(path: Path) -> tuple[int, int]:
    """The time of the last change, which unlike `st_mtime` no tool can set back, and the inode."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_ctime_ns, status.st_ino
