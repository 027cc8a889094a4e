"""The patterns of `.gitignore` files, matched against one file or folder at a time, as git does."""

import codecs
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

# pathspec lets a pattern that matches a folder match all that is in it, where git decides anew for
# each entry. Ending both the pattern and the path with this mark ties the match to the entry.
_END = "\0"
_WILDCARD = re.compile(r"[*?[\\]")
# Classes such as `[[:digit:]]`, which pathspec lacks. None holds a slash, or starts with `!`.
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "cntrl": "\x01-\x1f\x7f",
    "digit": "0-9",
    "graph": "0-~!-.",
    "lower": "a-z",
    "print": "0-~ -.",
    "punct": ":-@!-.[-`{-~",
    "space": " \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


class Rule(NamedTuple):
    base: str  # the folder of the rule's file, with a trailing slash
    pattern: GitIgnoreSpecPattern
    only_folders: bool
    is_whole_name: bool  # the pattern's last part has no wildcard
    start: str  # every path that the rule matches starts with this


def read_rules(file: Path, base: Path) -> list[Rule]:
    if not file.is_file():
        return []
    content = file.read_bytes().removeprefix(codecs.BOM_UTF8).decode("latin-1")
    rules, folder = [], _bytewise(base).rstrip("/") + "/"
    for line in re.split(r"\r?\n", content):
        text = re.sub(r"(?<!\\) +$", "", line)
        if text.startswith("#") or text in ("", "/", "!", "!/"):
            continue
        name = re.sub(r"/\*\*$", "/**/*", text.removesuffix("/"))
        name = re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], found[0]), name)
        path = name.removeprefix("!")
        start = folder + (_WILDCARD.split(path)[0].lstrip("/") if "/" in path else "")
        is_whole_name = not _WILDCARD.search(path.rpartition("/")[2])
        with suppress(ValueError, re.error):  # git passes over an invalid pattern too
            pattern = GitIgnoreSpecPattern(name + _END)
            rules.append(Rule(folder, pattern, text.endswith("/"), is_whole_name, start))
    return rules


def is_ignored(rules: Sequence[Rule], path: Path, is_folder: bool) -> bool | None:
    """The last rule that matches decides, if any does. Every rule's base must hold `path`."""
    text = _bytewise(path) + _END
    for base, pattern, only_folders, *_ in reversed(rules):
        if (is_folder or not only_folders) and pattern.match_file(text.removeprefix(base)):
            return bool(pattern.include)
    return None


def may_bring_back(rules: Sequence[Rule], folder: Path) -> bool:
    """Whether a rule with `!` could match something inside the folder."""
    inside = _bytewise(folder) + "/"
    starts = (rule.start for rule in rules if not rule.pattern.include)
    return any(start.startswith(inside) or inside.startswith(start) for start in starts)


def _bytewise(path: Path) -> str:
    """One character for each byte, since git matches bytes."""
    return os.fsencode(path).decode("latin-1")
