import os
import random
import subprocess

import pytest

from replayforge.system.project_files import project_files
from tests.support.own_code import write_files

NAMES = ["a", "b", "a.csv", "b c", "é", "#x", "!x"]
PARTS = [*NAMES[:5], "*", "*", "**", "**", "*.csv", "?", "[ab]", "[!a]*", r"\#x", r"\!x"]


def names(folder, is_private=lambda _: False):
    return sorted(name for name, _ in project_files(folder, is_private))


def random_rule(rng):
    def maybe(text):
        return text * (rng.random() < 0.3)

    pattern = "/".join(rng.choices(PARTS, k=rng.choice([1, 1, 2, 3])))
    return maybe("!") + maybe("/") + pattern + maybe("/") + maybe("  ")


def random_tree(rng, folder, depth):
    folder.mkdir()
    if rng.random() < 0.7:
        rules = [random_rule(rng) for _ in range(rng.randrange(4))]
        (folder / ".gitignore").write_bytes(rng.choice(["\n", "\r\n"]).join(rules).encode())
    for name in rng.sample(NAMES, 4):
        if depth and rng.random() < 0.5:
            random_tree(rng, folder / name, depth - 1)
        else:
            (folder / name).touch()


def test_random_rules_leave_out_what_git_does(tmp_path):
    rng = random.Random(0)
    for index in range(80):
        random_tree(rng, tmp_path / str(index), depth=3)
    (tmp_path / ".gitignore").write_text("*/b/a\n# a.csv\n[\n")
    git = ["git", "-c", f"core.excludesFile={os.devnull}", "-C", tmp_path]
    subprocess.run([*git, "init", "-q"], check=True)
    (tmp_path / ".git/info").mkdir(exist_ok=True)
    (tmp_path / ".git/info/exclude").write_text("/1*/é\n")
    listed = subprocess.check_output([*git, "ls-files", "-z", "-o", "--exclude-standard"])
    kept = sorted(listed.decode().split("\0")[:-1])
    assert 500 < len(kept) < 0.8 * sum(path.is_file() for path in tmp_path.glob("[0-9]*/**/*"))
    assert names(tmp_path) == kept
    for index in range(80):  # below the top, the rules of the folders above apply too
        inside = [name.partition("/")[2] for name in kept if name.startswith(f"{index}/")]
        assert names(tmp_path / str(index)) == inside


def test_rules_above_count_only_inside_a_repository(tmp_path):
    write_files(tmp_path, {".gitignore": "*.csv\ntask/", "task/a.csv": "", "task/a.py": ""})
    assert names(tmp_path / "task") == ["a.csv", "a.py"]
    (tmp_path / ".git").mkdir()
    assert names(tmp_path / "task") == ["a.py"]  # it was named, though git ignores it
    (tmp_path / "task/.git").write_text("gitdir: ../.git/modules/task")
    assert names(tmp_path / "task") == ["a.csv", "a.py"]


def test_secrets_and_litter_stay_out_unless_asked_for(tmp_path):
    left_out = ".env deep/.env.local .ssh/config id_rsa tls.key .git/config a/__pycache__/a.pyc "
    left_out += "py/pyvenv.cfg py/lib/a.py conda/conda-meta/history private/token prices.csv"
    write_files(tmp_path, dict.fromkeys(left_out.split(), "") | {".gitignore": "!*\n*.csv"})
    os.mkfifo(tmp_path / "pipe")

    def is_private(folder):
        return folder.name == "private"

    assert names(tmp_path, is_private) == [".gitignore"]
    (tmp_path / ".replayforgeignore").write_text("\ufeff.*ignore\n!prices.csv\n!tls.key")
    assert names(tmp_path, is_private) == ["prices.csv", "tls.key"]


def test_a_link_gives_only_files_that_are_listed_anyway(tmp_path):
    folder = tmp_path / "task"
    write_files(tmp_path, {"outside": "", "task/v2/a.py": "", "task/v2/.env": ""})
    for name, target in {"now": "v2", "b.py": "v2/a.py", ".#a.py": "gone", "loop": "loop"}.items():
        (folder / name).symlink_to(target)
    assert names(folder) == ["b.py", "now/a.py", "v2/a.py"]
    for target, why in {"../outside": "outside", "..": "outside", "v2/.env": "left out"}.items():
        (folder / "link").symlink_to(target)
        with pytest.raises(ValueError, match=f"^link is a link to .*, which is {why}"):
            names(folder)
        (folder / "link").unlink()
