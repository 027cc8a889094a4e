"""The page in Chromium, against `replayforge serve` and runs that really train."""

import json
import os
import pty
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from harness.site import Site
from replayforge import load_policy
from replayforge.api_schema.parsing.documents import parse_document
from tests.support.browsing import HTML

SPEC = f"""\
name: {json.dumps(HTML)}
env:
  id: workers:Switch-v0
  kwargs: {{says: {json.dumps(HTML)}, actor_pause: 0.002}}
agent:
  type: dqn
  gama: 0
  learning_rate: 0.02
  network: {{hidden: [16]}}
replay: {{warmup_steps: 100}}
evaluation: {{every_env_steps: 200, episodes: 4}}
stop: {{env_steps: 1000000}}
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The address and the ticket that `serve` prints on a terminal, and an admin's client."""
    site, (reader, writer) = Site(tmp_path_factory.mktemp("web")), pty.openpty()
    with os.fdopen(reader, errors="replace") as terminal, ThreadPoolExecutor() as pool:
        try:
            _, client = site.serve(output=writer)
            line = next(line for line in terminal if line.startswith("To sign in: "))
            pool.submit(terminal.read)  # or the controller would block on a full terminal
            yield line.split()[-1], client
        finally:
            leftovers = site.close()
            os.close(writer)
    assert leftovers == []


def submit_from_an_example(visitor, client):
    visitor.link("New run").click()
    editor = visitor.field("Spec")
    visitor.field("Example").select_option("acrobot")
    expect(editor).to_have_value(re.compile("id: Acrobot-v1"))
    visitor.sees("This experiment is valid")
    for text, line, message in [
        ("env:\n  id: a: b\nstop: {}\n", "2", "not valid YAML"),
        (SPEC, "7", "agent.gama: unknown key; did you mean gamma?"),
    ]:
        editor.fill(text)
        expect(visitor.page.locator(".wrong .why")).to_contain_text(message)
        expect(visitor.page.locator(".wrong .number")).to_have_text(line)
    visitor.page.reload()  # which keeps the draft
    visitor.button("Line 7").click()
    assert client.experiments(name=HTML) == []
    visitor.page.keyboard.type("  gamma: 0")  # over the line, which the button selected
    visitor.page.keyboard.press("Control+Enter")
    expect(visitor.page.get_by_role("heading", level=1)).to_have_text(HTML)
    return visitor.shown_id


def watch_it_train(visitor, client, run):
    visitor.sees_state("running")
    line = visitor.card("Evaluation return").locator(".line path")
    drawn = line.get_attribute("d")
    expect(line).not_to_have_attribute("d", drawn)
    waits = visitor.card("Who waits for whom")
    expect(waits.get_by_role("meter")).to_have_count(3)
    visitor.open_tab("Workers")
    expect(visitor.rows("Workers").locator("a")).to_contain_text(["actor-0"])
    pids = {x["role"]: x["pid"] for x in client.get(run)["workers"]}
    expect(visitor.rows("Workers").filter(has_text="learner-0")).to_contain_text(
        str(pids["learner"])
    )
    visitor.link("actor-0").click()
    expect(visitor.page.locator("log-text")).to_have_count(1)
    expect(visitor.field("Log of actor-0")).to_contain_text(HTML)
    visitor.sees_no_html()
    assert f"actor-0 | {HTML}" in visitor.download("Whole log").read_text()


def suspend_and_inspect(visitor, client, run):
    visitor.button("Suspend").click()
    visitor.sees_state("suspended")
    visitor.sees(client.get(run)["message"])
    visitor.open_tab("Events")
    visitor.sees("admin asked to suspend the experiment.")
    expect(visitor.rows("Events")).to_have_count(len(client.events(run)))
    visitor.open_tab("Curves")
    last = client.metrics(run, kind="evaluation")[-1]
    visitor.field("Chart of Evaluation return").press("End")
    tip = f"{last['values']['eval_return']:.6g} Evaluation return{last['env_steps']:,} steps"
    expect(visitor.page.locator(".tip")).to_have_text(tip)
    assert "eval_return" in visitor.download("CSV").read_text()
    visitor.open_tab("Spec")
    visitor.link("With every default").click()
    expect(visitor.page.locator("pre")).to_contain_text("batch_size: 64")
    assert parse_document(visitor.page.locator("pre").text_content()) == client.get(run)["spec"]
    visitor.open_tab("Policy")
    policy = load_policy(visitor.download("Download the best policy as Zip"))
    assert policy.act([1.0])[0] in (0, 1)


def clone_and_compare(visitor, client, run):
    visitor.link("Clone").click()
    text = visitor.field("Spec").input_value()
    assert parse_document(text) == client.get(run)["submitted_spec"]
    visitor.field("Spec").fill(text.replace("1000000", "400").replace("0.002", "0"))
    visitor.button("Submit").click()
    visitor.sees_state("succeeded")
    clone = visitor.shown_id
    expect(visitor.card("Did it learn?")).to_contain_text(client.get(clone)["summary"]["message"])

    visitor.link("Experiments").click()
    visitor.field("Search").fill("<IMG")
    expect(visitor.rows("experiments")).to_have_count(2)
    expect(visitor.rows("experiments").first.locator("b")).to_have_text("5")
    visitor.sees_no_html()
    for box in visitor.page.get_by_label(f"Compare {HTML}").all():
        box.check()
    visitor.link("Compare").click()
    visitor.page.reload()  # the address holds the choice
    expect(visitor.card("Evaluation return").locator(".series path")).to_have_count(2)
    visitor.field("Curve").select_option("loss")
    expect(visitor.card("loss").locator(".series")).to_have_count(2)
    rows = [x.split("\t") for x in visitor.rows("Differences").all_inner_texts()]
    assert ["stop.env_steps", "400", "1000000"] in rows
    assert "agent.gamma" not in [row[0] for row in rows]
    visitor.sees_no_html()


def test_a_run_from_its_spec_to_its_deletion(visitor, served):
    address, client = served
    visitor.page.goto(address)
    run = submit_from_an_example(visitor, client)
    assert "ticket" not in visitor.page.url
    watch_it_train(visitor, client, run)
    suspend_and_inspect(visitor, client, run)
    page_of_run = visitor.page.url
    clone_and_compare(visitor, client, run)

    visitor.page.goto(page_of_run)
    visitor.button("Resume").click()
    expect(visitor.button("Suspend")).to_be_visible()
    visitor.button("Cancel").click()
    visitor.button("Cancel the run").click()
    visitor.sees_state("cancelled")
    visitor.button("Delete").click()
    visitor.page.keyboard.press("Enter")  # the harmless answer has the focus
    assert client.get(run)["state"] == "cancelled"
    visitor.button("Delete").click()
    visitor.button("Delete the run").click()
    expect(visitor.page).to_have_title("Experiments · Replayforge")
    assert len(client.experiments(name=HTML)) == 1
