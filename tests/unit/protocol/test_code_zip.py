import hashlib
import os
import random
import stat
import zipfile
from contextlib import suppress

import pytest

from replayforge.protocol import code_zip
from replayforge.protocol.code_zip import CodeTooLarge, CodeZip, InvalidCode, pack
from tests.support.own_code import write_files, zip_of


def entry(name, **fields):
    info = zipfile.ZipInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def packed(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return CodeZip(pack((str(path.relative_to(folder)), path) for path in files))


def with_bytes_at(content, offset, new):
    """Changes a field of the first entry in the zip's directory."""
    at = content.index(b"PK\x01\x02") + offset
    return content[:at] + new + content[at + len(new) :]


def test_the_id_depends_on_names_bytes_and_the_executable_bit_alone(tmp_path):
    folder = write_files(tmp_path / "a", {"sim/run": "1", "é.py": "2"})
    one, two = (hashlib.sha256(content).hexdigest() for content in (b"1", b"2"))
    listing = "\0".join(["sim/run", "0", one, "é.py", "0", two, ""])
    known = hashlib.sha256(listing.encode()).hexdigest()
    os.utime(folder / "é.py", (0, 0))
    assert packed(folder).id == known
    from_windows = zip_of(
        (entry("é.py", date_time=(2020, 1, 1, 0, 0, 0)), "2"),
        (entry("sim\\", create_system=0), ""),
        (entry("sim\\run", create_system=0), "1"),
    )
    from_macos = with_bytes_at(zip_of(("./é.py", "2"), ("./", ""), ("./sim/run", "1")), 9, b"\0")
    from_macos = from_macos[:7] + b"\0" + from_macos[8:]  # the flag for UTF-8, in both headers
    assert CodeZip(from_windows).id == CodeZip(from_macos).id == known
    assert CodeZip(zip_of(("e\u0301.py", "2"), ("sim/run", "1"))).id == known
    with pytest.raises(InvalidCode, match=r"two files are named é\.py"):
        pack((name, folder / "é.py") for name in ("é.py", "e\u0301.py"))

    (folder / "sim/run").chmod(0o4700)
    (code := packed(folder)).unpack(tmp_path / "b")
    assert known != code.id == packed(tmp_path / "b").id
    assert stat.S_IMODE((tmp_path / "b/sim/run").stat().st_mode) == 0o755


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zip_of(("../a", "")), "leads out"),
        (zip_of(("a/../../b", "")), "leads out"),
        (zip_of(("/a", "")), "leads out"),
        (zip_of((entry("C:\\a", create_system=0), "")), "leads out"),
        (zip_of((entry("..\\a", create_system=0), "")), "leads out"),
        (zip_of(("..\\a", "")), "backslash"),
        (zip_of(("aXb", "")).replace(b"aXb", b"a\0b"), "not valid text"),
        (zip_of(("aXb", "")).replace(b"aXb", b"a\x86b"), "'a\ufffdb' is not in UTF-8"),
        (zip_of(("a" * 256, "")), "too long"),
        (zip_of(("a/" * 33 + "b", "")), "more than 32 folders deep"),
        (zip_of((".", "")), "both a file and a folder"),
        (zip_of(("a", ""), ("a.py", ""), ("a/b/c", "")), "a is both a file and a folder"),
        (zip_of(("a", "1"), ("./a", "2")), "a is in the zip twice"),
        (zip_of((entry("a", external_attr=stat.S_IFLNK << 16), "b")), "a is a link"),
        (with_bytes_at(zip_of(("a", "")), 8, b"\1"), "a is encrypted"),
        (zip_of(("a", ""), compression=zipfile.ZIP_BZIP2), "use Deflate"),
        (with_bytes_at(zip_of(("a", "0" * 999)), 24, b"\1\0"), "a is damaged"),  # a false size
        (zip_of(("a/", "")), "no files"),
        (zip_of(("a", ""))[:-30], "cut short"),
        (b"", "not a zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_zip_is_refused(content, message):
    with pytest.raises(InvalidCode, match=message):
        assert CodeZip(content).id


def test_damage_anywhere_is_refused_or_leaves_the_files_as_they_were():
    content, rng = zip_of(("a.py", "x = 1\n" * 50), ("b/c", "2")), random.Random(0)
    for at in range(len(content)):
        for flip in (255, rng.randrange(1, 256)):
            damaged = content[:at] + bytes([content[at] ^ flip]) + content[at + 1 :]
            with suppress(InvalidCode):
                code = CodeZip(damaged)
                is_mode = content.rfind(b"PK\x01\x02", 0, at) == at - 40  # no checksum covers it
                assert code.id == CodeZip(content).id or is_mode


def test_limits_name_the_largest_parts(tmp_path, monkeypatch):
    write_files(tmp_path, {"a.py": "", "runs/1.bin": "", "runs/2.bin": ""})
    for name, mebibytes in {"runs/1.bin": 200, "runs/2.bin": 100}.items():
        os.truncate(tmp_path / name, mebibytes * 2**20)
    largest = r"300.0 MiB unpacked.* 256.0 MiB.* runs/ \(300.0 MiB\).* runs/1.bin \(200.0 MiB\)"
    with pytest.raises(CodeTooLarge, match=largest):
        packed(tmp_path)
    with pytest.raises(CodeTooLarge, match="unpacked"):
        CodeZip(with_bytes_at(zip_of(("a", "")), 24, (2**30).to_bytes(4, "little")))
    endless = ((f"logs/{index}", tmp_path / "a.py") for index in range(10**9))
    with pytest.raises(CodeTooLarge, match="more than 10,000 files, most of them in logs/"):
        pack(endless)
    monkeypatch.setattr(code_zip, "MAX_ZIP_BYTES", 1000)
    (tmp_path / "a.py").write_bytes(random.Random(0).randbytes(2000))
    with pytest.raises(CodeTooLarge, match=r"zipped.* a\.py"):
        pack([("a.py", tmp_path / "a.py")])


def test_modules_start_at_the_top_and_in_src():
    files = ["a.py", "b/__init__.py", "b/c/d.py", "e.abi3.so", "x-y/f.py", "g.txt", "src/h/i.py"]
    code = CodeZip(zip_of(*((name, "secret") for name in files)))
    modules = {"a", "b", "b.c.d", "e", "x-y.f", "src.h.i", "h.i"}
    assert code.modules() == CodeZip(code.outline()).modules() == modules
    assert b"secret" not in code.outline()
