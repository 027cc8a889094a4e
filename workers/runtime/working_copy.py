"""A process's own unpacked copy of a spec's `code`. What it writes there, no other worker sees."""

import importlib.util
import logging
import sys
import sysconfig
import tempfile
import tomllib
import uuid
from collections.abc import Iterable
from importlib.machinery import all_suffixes
from pathlib import Path

from replayforge.protocol.code_store import CodeStore, verified
from replayforge.protocol.code_zip import SOURCE_FOLDER, CodeZip, InvalidCode
from replayforge.system.node_folder import NodeFolder
from replayforge.workers.runtime.errors import FileDamaged, PluginInvalid

log = logging.getLogger(__name__)

_FOLDER = "replayforge-code"
_ALGORITHMS = "replayforge.algorithms"


def stored_code(artifacts_url: str, code_id: str) -> CodeZip:
    advice = "upload the same files again, or restore it from a backup"
    try:
        return verified(CodeStore(artifacts_url).read(code_id), code_id)
    except FileNotFoundError:
        raise FileDamaged(f"code/{code_id}.zip is missing; {advice}") from None
    except InvalidCode as error:
        raise FileDamaged(f"code/{code_id}.zip is damaged ({error}); {advice}") from None


def is_in_working_copy() -> bool:
    return _FOLDER in Path.cwd().parts


def shown_path(path: Path) -> str:
    """A file of a working copy goes by its name in the user's folder."""
    return str(path).rpartition(f"/{_FOLDER}/")[2]


def require_unhidden(copy: Path, modules: Iterable[str]) -> None:
    """Raises if Python would take a module that the copy holds from somewhere else."""
    for module in modules:
        stems = [root.joinpath(*module.split(".")) for root in _import_roots(copy)]
        endings = [start + suffix for start in ("", "/__init__") for suffix in all_suffixes()]
        if not any(Path(f"{stem}{ending}").is_file() for stem in stems for ending in endings):
            continue
        found = importlib.util.find_spec(package := module.partition(".")[0])
        if found and found.origin and not Path(found.origin).is_relative_to(copy):
            raise PluginInvalid(
                f"{module} is in the spec's `code`, but Python would take {package} from "
                f"{found.origin}. Give your package an __init__.py if it has none, or rename it"
            )


class WorkingCopy:
    """Makes the modules importable for good: after Python's own, but before any installed ones,
    since the image may hold an older version of the same package."""

    def __init__(self, code: CodeZip) -> None:
        root = Path(tempfile.gettempdir()).resolve()
        self._folder = NodeFolder(f"code-{uuid.uuid4().hex[:12]}", root)
        self.path = self._folder.path / _FOLDER
        try:
            code.unpack(self.path)
            _install_entry_points(self.path / "pyproject.toml", self._folder.path / "metadata")
        except BaseException:
            self.close()
            raise
        standard = [entry for entry in sys.path if _is_standard_library(entry)]
        others = [entry for entry in sys.path if entry not in standard]
        own = map(str, [self._folder.path / "metadata", *_import_roots(self.path)])
        sys.path[:] = [*standard, *own, *others]

    def close(self) -> None:
        """Deletes the copy. That of a killed process goes when the next one is made or closed."""
        self._folder.leave()


def _import_roots(copy: Path) -> list[Path]:
    return [copy, copy / SOURCE_FOLDER]


def _is_standard_library(entry: str) -> bool:
    library = Path(sysconfig.get_path("stdlib"))
    return Path(entry) in (library, library / "lib-dynload")


def _install_entry_points(pyproject: Path, folder: Path) -> None:
    """Registers the project's algorithms, as installing it would."""
    try:
        declared = tomllib.loads(pyproject.read_text("utf-8-sig"))["project"]["entry-points"]
        lines = [f"{name} = {target}" for name, target in declared[_ALGORITHMS].items()]
    except (FileNotFoundError, KeyError):
        return
    except (ValueError, TypeError, AttributeError) as error:
        log.warning("the entry points of the code's pyproject.toml cannot be read: %s", error)
        return
    (metadata := folder / "uploaded_code-0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: uploaded-code\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("\n".join([f"[{_ALGORITHMS}]", *lines]), "utf-8")
