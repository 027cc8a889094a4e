import http.server
import os
import stat
import subprocess
import sys
import threading

import pytest

from replayforge import ApiError, Client, UnreachableError
from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.cli import commands
from replayforge.cli.display import printable
from replayforge.cli.specs import apply_overrides
from replayforge.service.api.server import serving_folder
from replayforge.service.controller import idle_context
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings

SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 5000}}


def test_commands_work_with_no_server(site):
    name = "[/bold] :smile: a/b"
    submitted = site.cli("submit", site.spec_file(SPEC | {"name": name}))
    assert "replayforge serve" in submitted.stderr
    assert site.json("suspend", name)["state"] == "suspended"
    assert name in site.cli("list", "--state", "suspended").stdout
    resumed = site.json("resume", submitted.stdout.strip(), "--set", "stop.seconds=60")
    assert resumed["state"] == "queued"
    assert resumed["spec"]["stop"].items() >= {"env_steps": 5000, "seconds": 60}.items()
    site.cli("delete", name)
    assert "no experiment has" in site.cli("status", name, code=1).stderr


def stored(**fields):
    with idle_context(Settings()) as context:
        return context.store.add(Record(spec=ExperimentSpec.model_validate(SPEC), **fields)).id


@pytest.mark.parametrize("state", ["queued", "running", "succeeded"])
@pytest.mark.parametrize("owner", ["none", "dead", "alive"])
def test_status_says_when_nothing_attends_to_a_run(tmp_path, monkeypatch, capsys, state, owner):
    monkeypatch.setenv("REPLAYFORGE_DATA_DIR", str(tmp_path))
    owners = {
        "none": None,
        "dead": ProcessRef(os.getpid(), -1),
        "alive": ProcessRef.of(os.getpid()),
    }
    commands.status(stored(state=state, owner=owners[owner]), as_json=True)
    is_said = "No controller is running" in capsys.readouterr().err
    assert is_said == (state != "succeeded" and owner != "alive")


def test_a_delete_that_cannot_erase_the_files_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAYFORGE_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("REPLAYFORGE_ARTIFACTS_URL", "misspelt://bucket")
    with pytest.raises(OSError, match="misspelt"):
        commands.delete(stored(state="failed"), as_json=False)


def test_validate_prints_a_spec_that_resolves_to_itself(site):
    site.environment["PYTHONIOENCODING"] = "ascii"
    spec = site.spec_file(SPEC | {"name": "Zoë"})
    printed = site.cli("validate", spec, "--spec-only", "--set", "env.kwargs.text='1e5'").stdout
    assert parse_document(printed)["name"] == "Zoë"
    (site.root / "resolved.yaml").write_text(printed)
    assert site.json("validate", "resolved.yaml", "--spec-only")["spec"] == parse_document(printed)


def test_a_bad_spec_gets_a_line_and_no_traceback(site):
    refusal = site.cli("run", site.spec_file(SPEC), "--set", "agent.gama=0.9", code=1)
    assert refusal.stderr == "Error: agent.gama: unknown key; did you mean gamma?\n"


def test_set_reaches_into_lists_and_leaves_aliases_alone():
    document = parse_document("a: &shared {x: [1, 2]}\nb: *shared\nc: null")
    changed = apply_overrides(document, ["a.x.1=1e-4", "c.d=k=v"])
    assert changed == {"a": {"x": [1, 0.0001]}, "b": {"x": [1, 2]}, "c": {"d": "k=v"}}


@pytest.mark.parametrize(
    ("override", "cause"),
    [("a", "should look like"), ("a.2=1", "has no item 2"), ("a.0.b=1", "a.0: is a single value")],
)
def test_a_bad_set_names_the_cause(override, cause):
    with pytest.raises(InvalidInput, match=cause):
        apply_overrides({"a": [1, 2]}, [override])


def test_output_cannot_drive_the_terminal():
    assert printable("a\x1b[2Jb\tc\n") == "a\\x1b[2Jb\tc\n"


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "replayforge", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"fastapi", "httpx", "numpy", "pydantic", "sqlalchemy"}


def test_a_data_folder_that_holds_other_files_keeps_its_mode(tmp_path):
    empty, used = tmp_path / "empty", tmp_path / "used"
    for folder in (empty, used):
        folder.mkdir()
        folder.chmod(0o755)
    (used / "notes").touch()
    modes = [stat.S_IMODE(DataFolder(folder).create().stat().st_mode) for folder in (empty, used)]
    assert modes == [0o700, 0o755]


def test_the_folders_token_is_private_and_goes_to_its_own_controller_alone(tmp_path, monkeypatch):
    received = []

    class Stranger(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.headers["Authorization"])
            self.send_error(418)

    data = tmp_path / "data"
    monkeypatch.setenv("REPLAYFORGE_DATA_DIR", str(data))
    with (
        idle_context(Settings()) as context,
        serving_folder(context) as url,
        http.server.HTTPServer(("127.0.0.1", 0), Stranger) as stranger,
    ):
        assert Client().experiments() == Client(f"{url}/").experiments() == []
        for token in (None, "given"):
            threading.Thread(target=stranger.handle_request).start()
            with pytest.raises(ApiError, match="418"):
                Client(f"http://127.0.0.1:{stranger.server_port}", token).experiments()
    assert received == [None, "Bearer given"]
    assert [stat.S_IMODE(p.stat().st_mode) for p in (data, data / "token")] == [0o700, 0o600]
    with pytest.raises(UnreachableError, match="no controller is running"):
        Client()


def test_a_refusal_names_the_line_with_a_controller_and_without(site):
    path = site.root / "spec.yaml"
    path.write_text(
        "env: {id: 'lab:A-v0'}\nagent:\n  type: dqn\n  gamma: 2\nstop: {updates: 1e3}\n"
    )
    assert site.cli("validate", path, code=1).stderr.startswith("Error: line 4: agent.gamma: ")
    overridden = site.cli("validate", path, "--set", "agent.gamma=3", code=1)
    assert overridden.stderr.startswith("Error: agent.gamma: ")
    site.serve()
    refusal = site.cli("submit", path, "--set", "agent.gamma=1", code=1)
    assert refusal.stderr.startswith("Error: line 1: env.id: the module lab is not allowed")


def test_the_shell_completes_commands_and_names(site):
    def offers(line):
        words = line.split(" ")
        site.environment |= {"COMP_WORDS": line, "COMP_CWORD": str(len(words) - 1)}
        return site.cli().stdout.split()

    for name in ("pole-a", "pole b; ls", "other"):
        site.cli("submit", site.spec_file(SPEC | {"name": name}))
    site.environment["_REPLAYFORGE_COMPLETE"] = "complete_bash"
    assert offers("replayforge su") == ["submit", "suspend"]
    assert offers("replayforge status po") == ["pole-a"]
