import os
import random
import subprocess

import pytest

from replayforge.system.project_files import ProjectFiles
from tests.support.own_code import write_files

NAMES = ["a", "b", "a.csv", "b c", "é", "#x", "!x"]
PARTS = [*NAMES[:5], "*", "*", "**", "**", "*.csv", "?", "[ab]", "[!a]*", r"\#x", r"\!x"]


SECRETS = """
    .env deep/.env.local .ssh/config id_rsa id_ed25519_work tls.key KEY.PEM a.p12 a.pfx kubeconfig
    credentials.json secrets.yaml .streamlit/secrets.toml .pgpass .s3cfg .boto terraform.tfstate
    .config/gcloud/a.db .vault-token .bash_history"""


@pytest.fixture(autouse=True)
def git_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "config"))
    return home


def names(folder, is_private=lambda _: False):
    return sorted(name for name, _ in ProjectFiles(folder, is_private))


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
    git = ["git", "-C", tmp_path]
    subprocess.run([*git, "init", "-q"], check=True)
    (tmp_path / ".git/info").mkdir(exist_ok=True)
    (tmp_path / ".git/info/exclude").write_text("/1*/é\n/2[[:digit:]]/[[:alpha:]]\n")
    listed = subprocess.check_output([*git, "ls-files", "-z", "-o", "--exclude-standard"])
    kept = sorted(listed.decode().split("\0")[:-1])
    assert 500 < len(kept) < 0.8 * sum(path.is_file() for path in tmp_path.glob("[0-9]*/**/*"))
    assert names(tmp_path) == kept
    for index in range(80):  # below the top, the rules of the folders above apply too
        inside = [name.partition("/")[2] for name in kept if name.startswith(f"{index}/")]
        assert names(tmp_path / str(index)) == inside


def test_character_classes_and_a_worktrees_excludes_are_gits(tmp_path):
    classes = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit".split()  # noqa: SIM905
    write_files(tmp_path, {"main/a": ""})
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-C", tmp_path / "main"]
    for command in ("init -q", "commit -q --allow-empty -m a", "worktree add -q ../tree"):
        subprocess.run([*git, *command.split()], check=True)
    rules = "".join(f"{name}-[[:{name}:]]\n" for name in classes)
    write_files(tmp_path, {"main/.git/info/exclude": rules})
    endings = set(map(chr, range(1, 128))) - {"/"}
    write_files(tmp_path / "tree", {f"{name}-{x}": "" for name in classes for x in endings})
    listed = subprocess.check_output(
        [*git, "-C", "../tree", "ls-files", "-zo", "--exclude-standard"]
    )
    kept = sorted(listed.decode().split("\0")[:-1])
    assert "xdigit-g" in kept and "xdigit-f" not in kept
    assert names(tmp_path / "tree") == kept


def test_rules_above_count_only_inside_a_repository(tmp_path):
    write_files(tmp_path, {".gitignore": "*.csv\ntask/", "task/a.csv": "", "task/a.py": ""})
    assert names(tmp_path / "task") == ["a.csv", "a.py"]
    (tmp_path / ".git").mkdir()
    assert names(tmp_path / "task") == ["a.py"]  # it was named, though git ignores it
    (tmp_path / "task/.git").write_text("gitdir: ../.git/modules/task")
    assert names(tmp_path / "task") == ["a.csv", "a.py"]


def test_tracked_files_are_listed_and_the_global_ignore_file_counts(tmp_path, git_home):
    files = "task/prices.csv task/new.csv task/env/shop.py task/env/new.py task/a.bak task/.env"
    write_files(tmp_path, dict.fromkeys(files.split(), "") | {".gitignore": "*.csv\nenv/"})
    write_files(git_home, {"git/ignore": "*.bak", "other": "*.tmp"})
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    add = ["git", "add", "-f", "prices.csv", "env/shop.py", ".env"]
    subprocess.run(add, cwd=tmp_path / "task", check=True)
    listing = ProjectFiles(tmp_path / "task", lambda _: False)
    assert [name for name, _ in listing] == ["env/shop.py", "prices.csv"]
    assert listing.left_out == [".env", "a.bak", "env/new.py", "new.csv"]
    (git_home / "config").write_text(f"[core]\nexcludesFile = {git_home}/other")
    assert names(tmp_path / "task") == ["a.bak", "env/shop.py", "prices.csv"]


def test_ignore_files_count_without_git(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    write_files(tmp_path, {".git/HEAD": "", ".gitignore": ".*\n*.csv", "a.csv": "", "a.py": ""})
    assert names(tmp_path) == ["a.py"]


def test_secrets_and_litter_stay_out_unless_asked_for_by_name(tmp_path):
    others = "a/.git/config a/__pycache__/a.pyc py/pyvenv.cfg py/a.py conda/conda-meta/a private/a"
    files = dict.fromkeys([*SECRETS.split(), *others.split(), "secrets.py", "keys.csv"], "")
    files["lab-4f2a.json"] = '{"key": "-----BEGIN PRIVATE KEY-----\\n' + "A" * 64
    files["signing.asc"] = "-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n" + "A" * 64
    files["deploy"] = "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n"
    write_files(tmp_path / "data", files)
    write_files(tmp_path, {".gitignore": "!*"})
    os.mkfifo(tmp_path / "pipe")
    for rules, also in {"!data/**": [], "!*.key\n!.*": [], "!tls.key": ["data/tls.key"]}.items():
        (tmp_path / ".replayforgeignore").write_text(f"\ufeff{rules}\n.*ignore")
        listed = names(tmp_path, is_private=lambda folder: folder.name == "private")
        assert listed == ["data/keys.csv", "data/secrets.py", *also]


@pytest.mark.parametrize(
    ("rules", "listed", "left_out"),
    [
        ("", [], ["data/", "runs/"]),
        ("!prices.csv", ["data/eu/prices.csv"], ["data/raw/", "runs/"]),
        ("!/data/eu/prices.csv", ["data/eu/prices.csv"], ["data/raw/", "runs/"]),
        ("!data/*/*.csv", ["data/eu/prices.csv", "data/raw/a.csv"], ["runs/"]),
        ("!data/\nraw", ["data/eu/prices.csv"], ["data/raw/", "runs/"]),
    ],
)
def test_own_rules_reach_into_a_folder_that_git_ignores(tmp_path, rules, listed, left_out):
    write_files(tmp_path, dict.fromkeys(["data/eu/prices.csv", "data/raw/a.csv", "runs/a"], ""))
    write_files(tmp_path, {".gitignore": "data/\nruns/\n*.csv", ".replayforgeignore": rules})
    listing = ProjectFiles(tmp_path, lambda _: False)
    assert [name for name, _ in listing] == [".gitignore", ".replayforgeignore", *listed]
    assert listing.left_out == left_out


def test_a_link_gives_only_files_that_are_listed_anyway(tmp_path):
    folder = tmp_path / "task"
    write_files(tmp_path, {"outside": "", "task/v2/a.py": "", "task/v2/.env": ""})
    for name, target in {"now": "v2", "b.py": "v2/a.py", ".#a.py": "gone", "loop": "loop"}.items():
        (folder / name).symlink_to(target)
    assert names(folder) == ["b.py", "now/a.py", "v2/a.py"]
    write_files(folder, {"shared/p.csv": ""})
    (folder / "v2/p.csv").symlink_to("../shared/p.csv")
    (folder / "v2/all").symlink_to("../shared")
    assert [x for x in names(folder) if "now" in x] == ["now/a.py", "now/all/p.csv", "now/p.csv"]
    reasons = {"../outside": "is outside", "..": "is outside", "v2/.env": "is left", ".": "leads"}
    for target, why in reasons.items():
        (folder / "link").symlink_to(target)
        with pytest.raises(ValueError, match=f"^link is a link to .*, which {why}"):
            names(folder)
        (folder / "link").unlink()
