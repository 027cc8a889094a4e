"""Lists the files of a user's folder that are fit to upload."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from replayforge.system.ignore_rules import Rule, is_ignored, parse_rules, read_rules

OWN_RULES = ".replayforgeignore"  # overrules both `.gitignore` and the patterns below
_LITTER = ".git .hg .svn __pycache__ .ipynb_checkpoints .DS_Store"
_SECRETS = """
    .env .env.* *.env .envrc .netrc .npmrc .pypirc .git-credentials .aws .azure .docker .gnupg .kube
    .ssh id_dsa id_ecdsa id_ed25519 id_rsa *.key *.pem"""
_VIRTUAL_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")


def project_files(root: Path, is_private: Callable[[Path], bool]) -> Iterator[tuple[str, Path]]:
    """Yields each file's name in `root`, and the file. It enters no folder that `is_private`.

    A link stands for the files that it leads to. Unless it is broken, it raises `ValueError` if
    none of those is listed under its own name.
    """
    root = root.resolve()
    git_rules: list[Rule] = []
    own_rules = parse_rules(f"{_LITTER} {_SECRETS}".split(), root)
    for parent in _parents_in_repository(root):
        git_rules, own_rules = _with_rules_of(parent, git_rules, own_rules)
    files_at: dict[Path, list[Path]] = defaultdict(list)  # by each file, and each folder above it
    links = []
    for path in _walk(root, git_rules, own_rules, is_private):
        if path.is_symlink():
            links.append(path)
        elif path.is_file():
            name = path.relative_to(root)
            for place in (name, *name.parents):
                files_at[root / place].append(path)
            yield name.as_posix(), path
    for link in filter(Path.exists, links):
        name, target = link.relative_to(root), link.resolve()
        if target not in files_at:
            where = "is left out" if target.is_relative_to(root) else "is outside the folder"
            raise ValueError(
                f"{name} is a link to {target}, which {where}; put a copy in its place, or list "
                f"the link in {OWN_RULES}"
            )
        for file in files_at[target]:
            yield (name / file.relative_to(target)).as_posix(), file


def _parents_in_repository(folder: Path) -> list[Path]:
    """From the top of the repository down. Empty outside a repository."""
    for index, parent in enumerate((folder, *folder.parents)):
        if (parent / ".git").exists():
            return list(folder.parents)[:index][::-1]
    return []


def _with_rules_of(
    folder: Path, git_rules: list[Rule], own_rules: list[Rule]
) -> tuple[list[Rule], list[Rule]]:
    if (folder / ".git").exists():  # a submodule obeys only its own rules
        git_rules = read_rules(folder / ".git/info/exclude", folder)
    return (
        git_rules + read_rules(folder / ".gitignore", folder),
        own_rules + read_rules(folder / OWN_RULES, folder),
    )


def _walk(
    folder: Path, git_rules: list[Rule], own_rules: list[Rule], is_private: Callable[[Path], bool]
) -> Iterator[Path]:
    git_rules, own_rules = _with_rules_of(folder, git_rules, own_rules)
    rules = git_rules + own_rules
    for path in sorted(folder.iterdir()):
        is_folder = not path.is_symlink() and path.is_dir()
        if is_ignored(rules, path, is_folder):
            continue
        if any((path / sign).exists() for sign in _VIRTUAL_ENVIRONMENT_SIGNS):
            continue
        if not is_folder:
            yield path
        elif not is_private(path):
            yield from _walk(path, git_rules, own_rules, is_private)
