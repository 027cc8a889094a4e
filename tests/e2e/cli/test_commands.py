import subprocess
import sys

from replayforge.api_schema.parsing.documents import parse_document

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


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "replayforge", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"fastapi", "httpx", "numpy", "pydantic", "sqlalchemy"}


def test_a_spec_error_names_its_line_with_or_without_a_controller(site):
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
