"""Lists the files of a user's folder that are fit to upload."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from replayforge.api_schema.base import composed
from replayforge.system import git
from replayforge.system.ignore_rules import Rule, is_ignored, may_bring_back, read_rules
from replayforge.system.likely_secrets import is_likely_secret

OWN_RULES = ".replayforgeignore"  # overrules git
_LITTER = {".git", ".hg", ".svn", "__pycache__", ".ipynb_checkpoints", ".DS_Store"}
_VIRTUAL_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")


class _Scope(NamedTuple):
    """What holds for the entries of one folder."""

    git_rules: list[Rule]
    own_rules: list[Rule]
    is_git_ignored: bool = False  # the folder, or one above it
    is_brought_back: bool = False  # likewise, by one of the own rules


class ProjectFiles:
    """Iterates over each file's name in `root`, and the file. Enters no folder that `is_private`.

    A link stands for the files that it leads to. Unless it is broken, it raises `ValueError` if
    none of those is listed under its own name.
    """

    def __init__(self, root: Path, is_private: Callable[[Path], bool]) -> None:
        self.left_out: list[str] = []  # filled while iterating; a folder's name ends in a slash
        self._root, self._is_private = root.resolve(), is_private
        self._tracked: set[str] = set()  # with the folders above each file
        self._listed_at: dict[Path, list[Path]] = defaultdict(list)  # by path, and by each parent

    def __iter__(self) -> Iterator[tuple[str, Path]]:
        scope = _Scope(read_rules(git.global_ignore_file(self._root), self._root), [])
        for parent in _parents_in_repository(self._root):
            scope = self._enter(parent, scope)
        links = []
        for path in self._walk(self._root, scope):
            name = path.relative_to(self._root)
            for place in (name, *name.parents):
                self._listed_at[self._root / place].append(path)
            if path.is_symlink():
                links.append(path)
            else:
                yield name.as_posix(), path
        for link in links:
            yield from self._follow(link.relative_to(self._root), [link])

    def _enter(self, folder: Path, scope: _Scope) -> _Scope:
        if (folder / ".git").exists():  # a submodule obeys only its own rules
            files = git.global_ignore_file(folder), git.exclude_file(folder)
            scope = scope._replace(git_rules=[x for f in files for x in read_rules(f, folder)])
            tracked = git.tracked_files(max(folder, self._root))  # the deeper of the two
            self._tracked.update(composed(str(x)) for f in tracked for x in (f, *f.parents))
        return scope._replace(
            git_rules=scope.git_rules + read_rules(folder / ".gitignore", folder),
            own_rules=scope.own_rules + read_rules(folder / OWN_RULES, folder),
        )

    def _walk(self, folder: Path, scope: _Scope) -> Iterator[Path]:
        scope = self._enter(folder, scope)
        for path in sorted(folder.iterdir()):
            if not (path.is_file() or path.is_dir()):
                continue  # a broken link, a pipe or a socket
            is_folder = not path.is_symlink() and path.is_dir()
            start, is_listed = len(self.left_out), False
            inner = self._admit(path, is_folder, scope)
            if inner:
                for file in self._walk(path, inner) if is_folder else [path]:
                    is_listed = True
                    yield file
            is_left_out = not is_listed and (not inner or inner.is_git_ignored)
            if is_left_out and path.name not in _LITTER:
                self.left_out[start:] = [path.relative_to(self._root).as_posix() + "/" * is_folder]

    def _admit(self, path: Path, is_folder: bool, scope: _Scope) -> _Scope | None:
        """None for a file that is left out, or a folder of which nothing can be listed."""
        if own_verdict := is_ignored(scope.own_rules, path, is_folder):
            return None
        scope = scope._replace(
            is_git_ignored=bool(
                scope.is_git_ignored or is_ignored(scope.git_rules, path, is_folder)
            ),
            is_brought_back=scope.is_brought_back or own_verdict is False,
        )
        is_wanted = (
            not scope.is_git_ignored
            or scope.is_brought_back
            or composed(str(path)) in self._tracked
            or (is_folder and may_bring_back(scope.own_rules, path) and os.access(path, os.R_OK))
        )
        if not is_wanted:
            return None
        if any((path / sign).exists() for sign in _VIRTUAL_ENVIRONMENT_SIGNS):
            return None
        if is_folder and self._is_private(path):
            return None
        if path.name in _LITTER or is_likely_secret(path):  # no wildcard brings these back
            by_name = [rule for rule in scope.own_rules if rule.is_whole_name]
            return scope if is_ignored(by_name, path, is_folder) is False else None
        return scope

    def _follow(self, name: Path, links: list[Path]) -> Iterator[tuple[str, Path]]:
        """The files that the last of `links` leads to. Each earlier link led to the next."""
        target = links[-1].resolve()
        if target not in self._listed_at:
            where = "is left out" if target.is_relative_to(self._root) else "is outside the folder"
            raise self._bad_link(links[-1], where)
        for path in self._listed_at[target]:
            inner_name = name / path.relative_to(target)
            if path in links:
                raise self._bad_link(links[-1], "leads back to it")
            if path.is_symlink():
                yield from self._follow(inner_name, [*links, path])
            else:
                yield inner_name.as_posix(), path

    def _bad_link(self, link: Path, why: str) -> ValueError:
        return ValueError(
            f"{link.relative_to(self._root)} is a link to {link.resolve()}, which {why}; put a "
            f"copy in its place, or list the link in {OWN_RULES}"
        )


def _parents_in_repository(folder: Path) -> list[Path]:
    """From the top of the repository down. Empty outside a repository."""
    for index, parent in enumerate((folder, *folder.parents)):
        if (parent / ".git").exists():
            return list(folder.parents)[:index][::-1]
    return []
