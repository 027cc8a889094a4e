import pytest

from docs.generate import DOCS, render


@pytest.mark.parametrize("page", sorted(DOCS.glob("*.md")), ids=lambda page: page.name)
def test_generated_blocks_are_up_to_date(page):
    assert page.read_text() == render(page), "run: python -m docs.generate"
