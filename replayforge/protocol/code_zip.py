"""A snapshot of a user's code: a zip whose id depends only on the files in it."""

import hashlib
import io
import re
import stat
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from importlib.machinery import all_suffixes
from itertools import pairwise
from pathlib import Path, PurePosixPath

from pydantic import ByteSize

from replayforge.api_schema.base import composed

MAX_ZIP_BYTES = 100 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20  # each worker unpacks a copy of its own
MAX_FILES = 10_000
SOURCE_FOLDER = "src"  # imports start here too, as in an installed project of that layout
_MAX_ENTRIES = 3 * MAX_FILES  # with the entries of folders
_MAX_NAME_BYTES, _MAX_PART_BYTES, _MAX_DEPTH = 1024, 255, 32
_CHUNK_BYTES = 2**20
_ENCRYPTED = 0x1
_DOS = 0  # the `create_system` of a zip from Windows
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)


class InvalidCode(ValueError):
    pass


class CodeTooLarge(InvalidCode):
    pass


def pack(files: Iterable[tuple[str, Path]]) -> bytes:
    """Zips each file under its name. The limits are checked before any file is read."""
    paths: dict[str, Path] = {}
    for given, path in files:
        if (name := _checked_name(given)) in paths:
            raise InvalidCode(f"two files are named {name}, in different forms of Unicode")
        paths[name] = path
        if len(paths) > MAX_FILES:
            break
    _check_limits({name: path.stat().st_size for name, path in paths.items()})
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in sorted(paths.items()):
            entry = zipfile.ZipInfo(name)
            mode = 0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=1)
    if buffer.tell() > MAX_ZIP_BYTES:
        sizes = {entry.filename: entry.compress_size for entry in archive.infolist()}
        raise _too_large("zipped", sizes, MAX_ZIP_BYTES)
    return buffer.getvalue()


class CodeZip:
    """Raises `InvalidCode` for a zip that is damaged, too large, or unsafe to unpack."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self._archive = _open(content)
        self._entries = _files_of(self._archive)
        _check_limits({name: entry.file_size for name, entry in self._entries.items()})
        _check_no_file_is_a_folder(self._entries)

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def modules(self) -> set[str]:
        """The dotted path of each module, even of one in a folder such as `my-tools`."""
        found: set[str] = set()
        for name in self._entries:
            for suffix in filter(name.endswith, all_suffixes()):
                path = name.removesuffix(suffix).removesuffix("/__init__")
                if path.rpartition("/")[2].isidentifier():
                    forms = path, path.removeprefix(f"{SOURCE_FOLDER}/")
                    found.update(form.replace("/", ".") for form in forms)
        return found

    @cached_property
    def id(self) -> str:
        """A hash of each file's name, bytes and executable bit. It finds damage in any file."""
        total = hashlib.sha256()
        for name, entry in self._entries.items():
            own = hashlib.sha256()
            for chunk in self._chunks(name):
                own.update(chunk)
            total.update(f"{name}\0{_is_executable(entry):d}\0{own.hexdigest()}\0".encode())
        return total.hexdigest()

    def outline(self) -> bytes:
        """A zip of the same modules, all empty. A dry run needs no more."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in [x for x in self._entries if x.endswith(tuple(all_suffixes()))] or ["none"]:
                archive.writestr(name, b"")
        return buffer.getvalue()

    def unpack(self, folder: Path) -> None:
        for name, entry in self._entries.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:  # a disk that ignores case may have the name already
                file.writelines(self._chunks(name))
            path.chmod(0o755 if _is_executable(entry) else 0o644)

    def _chunks(self, name: str) -> Iterator[bytes]:
        """zipfile stops at the size that the entry declares, and checks its CRC."""
        with (
            _refusing_damage(f"{name} is damaged in the zip"),
            self._archive.open(self._entries[name]) as file,
        ):
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk


@contextmanager
def _refusing_damage(message: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InvalidCode(message) from error


def _open(content: bytes) -> zipfile.ZipFile:
    damaged = "the code is not a zip, or is damaged or cut short"
    if (end := content.rfind(b"PK\x05\x06")) < 0:
        raise InvalidCode(damaged)
    # The last record counts the entries, so a huge directory is refused before it is parsed.
    count = int.from_bytes(content[end + 10 : end + 12], "little")
    if count > _MAX_ENTRIES:
        raise CodeTooLarge(f"the code has more than {MAX_FILES:,} files")
    try:  # macOS writes names in UTF-8, and does not say so
        archive = zipfile.ZipFile(io.BytesIO(content), metadata_encoding="utf-8")
    except UnicodeDecodeError as error:
        name = error.object[:200].decode(errors="replace")
        raise InvalidCode(
            f"the name {name!r} is not in UTF-8; rename the file, or zip it with UTF-8 names"
        ) from None
    except _DAMAGE as error:
        raise InvalidCode(damaged) from error
    if len(archive.infolist()) != count:  # zipfile takes a damaged directory for a shorter one
        raise InvalidCode(damaged)
    return archive


def _files_of(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """By name, in order. Folders have no entries."""
    files = {}
    for entry in archive.infolist():
        given = entry.orig_filename
        if entry.create_system == _DOS:
            given = given.replace("\\", "/")
        name = _checked_name(given)
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise InvalidCode(f"{name} is a link or a device; zip the file itself")
        if given.endswith("/"):
            continue
        if entry.flag_bits & _ENCRYPTED:
            raise InvalidCode(f"{name} is encrypted; make the zip without a password")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidCode(f"{name} has a compression that is not supported; use Deflate")
        if name in files:
            raise InvalidCode(f"{name} is in the zip twice")
        files[name] = entry
        if len(files) > MAX_FILES:
            break
    return dict(sorted(files.items()))


def _check_no_file_is_a_folder(names: Iterable[str]) -> None:
    """In sorted order, a folder comes just before what it holds."""
    for name, following in pairwise([*sorted(f"{name}/" for name in names), ""]):
        if name == "./" or following.startswith(name):
            raise InvalidCode(f"{name[:-1]} is both a file and a folder in the zip")


def _checked_name(name: str) -> str:
    """The name without `./` or doubled slashes, and with accents composed, as people type them."""
    shown = repr(name[:200])
    if re.search(r"[\\\x00\ud800-\udfff]", name):
        raise InvalidCode(f"the name {shown} has a backslash, or is not valid text")
    if name.count("/") > _MAX_DEPTH:
        raise InvalidCode(f"the name {shown} is more than {_MAX_DEPTH} folders deep")
    if len(name) <= _MAX_NAME_BYTES:  # a longer one is refused below
        name = composed(name)
    longest_part = max(map(len, name.encode().split(b"/")))
    if len(name.encode()) > _MAX_NAME_BYTES or longest_part > _MAX_PART_BYTES:
        raise InvalidCode(f"the name {shown} is too long")
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:/", name):
        raise InvalidCode(f"the name {shown} leads out of the code's folder")
    return str(path)


def _is_executable(entry: zipfile.ZipInfo) -> bool:
    return bool(entry.external_attr >> 16 & stat.S_IXUSR)


def _check_limits(sizes: Mapping[str, int]) -> None:
    if not sizes:
        raise InvalidCode("the code has no files")
    if len(sizes) > MAX_FILES:
        counts = _by_top_name(dict.fromkeys(sizes, 1)).most_common(3)
        most = ", ".join(f"{name} ({count:,})" for name, count in counts)
        raise CodeTooLarge(f"the code has more than {MAX_FILES:,} files, most of them in {most}")
    if sum(sizes.values()) > MAX_UNPACKED_BYTES:
        raise _too_large("unpacked", sizes, MAX_UNPACKED_BYTES)


def _too_large(form: str, sizes: Mapping[str, int], limit: int) -> CodeTooLarge:
    largest = _by_top_name(sizes).most_common(3)
    if (file := Counter(sizes).most_common(1)[0]) not in largest:
        largest.append(file)
    return CodeTooLarge(
        f"the code takes {_readable(sum(sizes.values()))} {form}, and the limit is "
        f"{_readable(limit)}. The largest parts are "
        + ", ".join(f"{name} ({_readable(size)})" for name, size in largest)
    )


def _by_top_name(amounts: Mapping[str, int]) -> Counter[str]:
    """The sum for each file or folder at the top."""
    totals: Counter[str] = Counter()
    for name, amount in amounts.items():
        totals["".join(name.partition("/")[:2])] += amount
    return totals


def _readable(size: int) -> str:
    return ByteSize(size).human_readable(separator=" ")
