"""The spec's editor in Chromium: its drafts, its clones and its reference."""

import re

from playwright.sync_api import expect

from replayforge.client import send_code
from tests.support.browsing import SPEC, TOKEN
from tests.support.own_code import zip_of
from tests.support.records import new_dataset


def test_a_draft_lasts_until_it_is_submitted_or_discarded(visitor, url):
    page, editor = visitor.page, visitor.field("Spec")
    visitor.sign_in(f"{url}/#/submit?example=acrobot", TOKEN)
    editor.fill(first := "# an hour of work\nenv: {id: A-v0}\nstop: {updates: 5}\n")
    visitor.link("New run").click()
    expect(editor).to_have_value(re.compile("CartPole"))
    editor.fill("# another")
    visitor.link("The example acrobot").click()
    expect(editor).to_have_value(first)
    visitor.button("Submit").click()
    visitor.sees_state("queued")

    visitor.link("New run").click()
    expect(editor).to_have_value("# another")
    expect(page.get_by_text("Your other drafts")).to_have_count(0)
    for button, answer in [("Discard changes", "Keep them"), ("Sign out", "Not now")]:
        visitor.button(button).click()
        visitor.button(answer).click()
    page.reload()
    expect(editor).to_have_value("# another")
    visitor.button("Discard changes").click()
    visitor.button("Discard").click()
    expect(editor).to_have_value(re.compile("CartPole"))

    other = page.context.new_page()
    other.goto(page.url)
    other.get_by_label(re.compile("^Spec")).first.fill("# from another tab")
    expect(editor).to_have_value("# from another tab")
    other.close()

    editor.fill("# private")
    page.goto(f"{url}/{visitor.link('reference').get_attribute('href')}")
    visitor.field("Agent").select_option("dqn")
    gamma = visitor.rows("Fields of an experiment").filter(has_text=re.compile(r"^agent\.gamma"))
    expect(gamma).to_contain_text("The discount factor.Default: 0.99")
    visitor.button("Sign out").click()
    page.route("**/session", lambda route: route.abort())  # as if the controller were down
    with visitor.refused("ERR_FAILED"):
        visitor.button("Discard and sign out").click()
        visitor.field("Token").wait_for()
    assert "private" not in str(page.context.storage_state())
    assert page.evaluate("localStorage.length") == 0


def test_a_clone_has_the_same_dataset_and_code(visitor, context, url, admin):
    dataset = new_dataset(context.store, "plant")
    code = send_code(admin, zip_of(("shop.py", "")))["id"]
    own = {"env": {"import": "shop:Shop"}, "code": code, "data": {"demonstrations": "plant"}}
    run = admin.submit(SPEC | own)
    new_dataset(context.store, "plant")
    visitor.sign_in(f"{url}/#/experiments/{run['id']}", TOKEN)
    visitor.link("Clone").click()
    visitor.button("Submit").click()
    visitor.sees_state("queued")
    clone = admin.get(visitor.shown_id)
    assert clone["id"] != run["id"] and clone["spec"] == run["spec"]
    assert (clone["spec"]["code"], clone["spec"]["data"]["demonstrations"]) == (code, dataset)
