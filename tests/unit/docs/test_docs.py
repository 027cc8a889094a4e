"""The manual says what the code does."""

import json
import re
import shlex

import jsonschema
import pytest
import typer.main

import replayforge
from docs.generate import DOCS, SCHEMA, render, settings
from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.json_schema import spec_schema
from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.sweeps import SweepSpec
from replayforge.cli.app import app

ROOT = DOCS.parent
CLI = typer.main.get_command(app)
EXAMPLES = sorted(ROOT.glob("examples/**/*.yaml"))
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md")), ROOT / "examples/README.md"]
# These pages' YAML configures other tools, or needs the example package.
WITHOUT_PLAIN_SPECS = {"containers.md", "helm.md", "monitoring.md", "own-code.md"}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@each_page
def test_generated_blocks_are_up_to_date(page):
    assert page.read_text() == render(page), "run: python -m docs.generate"


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]


@each_page
def test_every_command_shown_parses_and_its_example_exists(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line.removesuffix("\\"), comments=True)
        assert all((ROOT / word).exists() for word in words if word.startswith("examples/"))
        if match := re.match(r"(\w+=\S+ )*replayforge ", line):
            command, arguments = CLI, words[len(match[0].split()) :]
            while hasattr(command, "commands"):
                command = command.commands[arguments.pop(0)]
            command.make_context(command.name, arguments)


@each_page
def test_every_spec_shown_is_valid(page):
    base = {"env": {"id": "A-v0"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 10**6}}
    for block in blocks(page, "yaml") if page.name not in WITHOUT_PLAIN_SPECS else []:
        document = parse_document(block.encode())
        if "base" in document:
            assert validate(SweepSpec, document).variants()
        else:
            validate(ExperimentSpec, base | document)


def test_the_indexes_link_every_page_and_example():
    readme, index = (ROOT / "README.md").read_text(), (ROOT / "examples/README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []
    paths = (path.relative_to(ROOT / "examples") for path in EXAMPLES)
    assert [x for x in paths if f"({x})" not in index and f"({x.parent})" not in index] == []


def test_troubleshooting_explains_every_reason():
    page = (DOCS / "troubleshooting.md").read_text()
    assert [reason for reason in Reason if f"`{reason}`" not in page] == []


@pytest.mark.parametrize("agent", AGENT_TYPES)
def test_every_agent_has_an_entry(agent):
    assert f"\n| `{agent}` |" in (DOCS / "agents.md").read_text()


def test_every_public_name_and_command_is_listed():
    for name in replayforge.__all__:
        assert f"`{name}`" in (DOCS / "stability.md").read_text()
    for command in CLI.commands:
        assert re.search(f"`{command}[ `]", (DOCS / "cli.md").read_text()), command


def test_the_manual_names_only_real_settings():
    known = {path for path, *_ in settings(ExperimentSpec)} | {"agent.type", "agent.options"}
    known |= {path for kind in AGENT_TYPES.values() for path, *_ in settings(kind, "agent.")}
    text = "".join(page.read_text() for page in DOCS.glob("*.md"))
    named = re.findall(r"`((?:agent|env|replay|actors|learner|evaluation|stop)\.[\w.]+)", text)
    assert len(named) > 30 and set(named) - known == set()


def test_the_published_schema_is_current_and_catches_a_misspelt_key():
    assert SCHEMA.read_text() == spec_schema(), "run: python -m docs.generate"
    spec = {"env": {"id": "A-v0"}, "agent": {"type": "dqn", "gama": 1}, "stop": {"updates": 1}}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec, json.loads(spec_schema()))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda x: x.stem)
def test_every_example_is_valid_and_fits_the_schema(path):
    document = parse_document(path.read_bytes())
    if path.parent.name == "sweeps":
        assert len(validate(SweepSpec, document).variants()) > 1
        document = document["base"]
    else:
        validate(ExperimentSpec, document)
        assert document.get("name", path.stem) == path.stem
    jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text())).validate(document)
