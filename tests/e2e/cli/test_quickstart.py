"""The quick start's commands work as written. `tests/convergence/` checks what they learn."""

import re

from harness import CHECKOUT
from tests.support.quickstart import FILES, blocks, follow


def test_the_page_shows_the_examples_files():
    files = (CHECKOUT / "examples/battery").glob("battery.*")
    assert {path.name: path.read_text() for path in files} == FILES


def test_the_page_leads_from_an_empty_folder_to_an_action(site):
    short_spec, changes = re.subn(r"env_steps: \d+", "env_steps: 200", FILES["battery.yaml"])
    assert changes == 1
    printed = follow(site, FILES | {"battery.yaml": short_spec + "evaluation: {episodes: 2}\n"})
    assert int(printed.action) in range(5)
    for shown, real in zip(blocks("text"), (printed.training, printed.evaluation), strict=True):
        headings = re.findall(r"\b[A-Z]{4,}\b", shown)
        assert headings and all(heading in real for heading in headings)
