"""The manual says what the code does."""

import json
import re

import jsonschema
import pytest
import typer.main

import replayforge
from docs.generate import DOCS, SCHEMA, render, settings
from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.json_schema import spec_schema
from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.sweeps import SweepSpec
from replayforge.cli.app import app

ROOT = DOCS.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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


@pytest.mark.parametrize("agent", AGENT_TYPES)
def test_every_agent_has_an_entry(agent):
    assert f"\n| `{agent}` |" in (DOCS / "agents.md").read_text()


def test_every_public_name_and_command_is_listed():
    for name in replayforge.__all__:
        assert f"`{name}`" in (DOCS / "stability.md").read_text()
    for command in typer.main.get_command(app).commands:
        assert re.search(f"`{command}[ `]", (DOCS / "cli.md").read_text()), command


def test_the_map_from_other_libraries_names_real_settings():
    known = {path for path, *_ in settings(ExperimentSpec)} | {"agent.type"}
    known |= {path for kind in AGENT_TYPES.values() for path, *_ in settings(kind, "agent.")}
    named = re.findall(
        r"`((?:agent|env|replay|actors|learner|evaluation|stop)\.[\w.]+)",
        (DOCS / "migrating.md").read_text(),
    )
    assert len(named) > 30 and set(named) <= known


def test_the_published_schema_is_current_and_catches_a_misspelt_key():
    assert SCHEMA.read_text() == spec_schema(), "run: python -m docs.generate"
    spec = {"env": {"id": "A-v0"}, "agent": {"type": "dqn", "gama": 1}, "stop": {"updates": 1}}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec, json.loads(spec_schema()))


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/**/*.yaml")), ids=lambda x: x.stem)
def test_every_example_is_valid_and_fits_the_schema(path):
    document = parse_document(path.read_bytes())
    if path.parent.name == "sweeps":
        assert len(validate(SweepSpec, document).variants()) > 1
        document = document["base"]
    else:
        assert validate(ExperimentSpec, document).name == path.stem
    jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text())).validate(document)
