import pytest

from docs.generate import DOCS, render
from replayforge._api_schema.agents import AGENT_TYPES


@pytest.mark.parametrize("page", sorted(DOCS.glob("*.md")), ids=lambda page: page.name)
def test_generated_blocks_are_up_to_date(page):
    assert page.read_text() == render(page), "run: python -m docs.generate"


@pytest.mark.parametrize("agent", AGENT_TYPES)
def test_every_agent_has_an_entry(agent):
    assert f"\n| `{agent}` |" in (DOCS / "agents.md").read_text()
