import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from replayforge.system.node_folder import NodeFolder, remove_unused

HOLD = """
import pathlib, sys
from replayforge.system.node_folder import NodeFolder
print(NodeFolder("run", pathlib.Path(sys.argv[1])).path, flush=True)
input()
"""


def test_the_folder_is_private_and_goes_with_its_last_user(tmp_path):
    first, second = NodeFolder("run", tmp_path), NodeFolder("run", tmp_path)
    (first.path / "file").touch()
    assert stat.S_IMODE(first.path.stat().st_mode) == 0o700
    first.leave()
    assert (second.path / "file").exists()
    second.leave()
    assert list(tmp_path.iterdir()) == []


def test_a_killed_users_folder_is_removed_and_nothing_else(tmp_path):
    (tmp_path / "unrelated").mkdir()
    command = [sys.executable, "-c", HOLD, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        path = Path(holder.stdout.readline().decode().strip())
        remove_unused(tmp_path)
        assert path.is_dir()
        holder.kill()
    remove_unused(tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / "unrelated"]


def test_a_link_in_the_folders_place_is_neither_used_nor_followed(tmp_path):
    folder, elsewhere = NodeFolder("run", tmp_path), tmp_path / "elsewhere"
    folder.leave()
    elsewhere.mkdir()
    (elsewhere / "file").touch()
    folder.path.symlink_to(elsewhere)
    with pytest.raises(OSError):
        NodeFolder("run", tmp_path)
    assert (elsewhere / "file").exists()


def test_another_users_folder_is_refused(tmp_path, monkeypatch):
    other = os.getuid() + 1
    monkeypatch.setattr(os, "getuid", lambda: other)
    with pytest.raises(PermissionError, match="belongs to another user"):
        NodeFolder("run", tmp_path)
