"""The patterns of `.gitignore` files, matched against one file or folder at a time, as git does."""

import codecs
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

# pathspec lets a pattern that matches a folder match all that is in it, where git decides anew for
# each entry. Ending both the pattern and the path with this mark ties the match to the entry.
_END = "\0"


class Rule(NamedTuple):
    base: str  # the folder of the rule's file, with a trailing slash
    pattern: GitIgnoreSpecPattern
    only_folders: bool


def read_rules(file: Path, base: Path) -> list[Rule]:
    if not file.is_file():
        return []
    text = file.read_bytes().removeprefix(codecs.BOM_UTF8).decode("latin-1")
    return parse_rules(re.split(r"\r?\n", text), base)


def parse_rules(lines: Iterable[str], base: Path) -> list[Rule]:
    rules = []
    for line in lines:
        text = re.sub(r"(?<!\\) +$", "", line)
        if text.startswith("#") or text in ("", "/", "!", "!/"):
            continue
        name = re.sub(r"/\*\*$", "/**/*", text.removesuffix("/"))
        with suppress(ValueError, re.error):  # git passes over an invalid pattern too
            pattern = GitIgnoreSpecPattern(name + _END)
            rules.append(Rule(_bytewise(base).rstrip("/") + "/", pattern, text.endswith("/")))
    return rules


def is_ignored(rules: Sequence[Rule], path: Path, is_folder: bool) -> bool:
    """The last rule that matches decides. Every rule's base must hold `path`."""
    text = _bytewise(path) + _END
    for base, pattern, only_folders in reversed(rules):
        if (is_folder or not only_folders) and pattern.match_file(text.removeprefix(base)):
            return bool(pattern.include)
    return False


def _bytewise(path: Path) -> str:
    """One character for each byte, since git matches bytes."""
    return os.fsencode(path).decode("latin-1")
