"""Asks git about a folder. Without git, nothing is tracked and its settings are the defaults."""

import os
import subprocess
from pathlib import Path


def tracked_files(folder: Path) -> list[Path]:
    return [folder / name for name in _ask(folder, "ls-files", "-z", "--cached")]


def global_ignore_file(folder: Path) -> Path:
    default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    given = _ask(folder, "config", "-z", "--path", "core.excludesFile")
    return folder / (given[0] if given else os.path.expanduser(default))  # noqa: PTH111


def exclude_file(top: Path) -> Path:
    """In a worktree or a submodule, `.git` is a file that leads to the repository."""
    if (top / ".git").is_file() and (
        found := _ask(top, "rev-parse", "--git-path", "info/exclude", end="\n")
    ):
        return top / found[0]
    return top / ".git/info/exclude"


def _ask(folder: Path, *arguments: str, end: str = "\0") -> list[str]:
    command = ["git", "-c", "core.fsmonitor=", *arguments]  # that setting can name a program
    try:
        output = subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout
    except FileNotFoundError:
        return []
    return os.fsdecode(output).split(end)[:-1]
