"""The page in Chromium, against the real API and store, with no reconciler to move the runs."""

import re

from playwright.sync_api import expect

from replayforge import Client
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import CurvePoint, Event, Progress, State
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.lifecycle.records import History, now
from replayforge.service.settings import Settings
from tests.support.browsing import HTML, SPEC, TOKEN, Visitor, rewrite
from tests.support.tables import LOG


def test_signing_in_and_out_and_what_each_role_is_offered(visitor, context, url, admin, tmp_path):
    page, run = visitor.page, admin.submit(SPEC | {"name": "theirs"})["id"]
    secrets = {x: admin.create_token(x, role=x)["token"] for x in ("viewer", "member")}
    with visitor.refused("401"):
        page.goto(f"{url}/#/experiments/{run}?ticket=rft_used")
        visitor.sees("This link has been used, or has expired.")
        visitor.field("Token").fill("wrong")
        visitor.button("Sign in").click()
        visitor.sees("This token is wrong")

    offered = page.locator(".heading .actions > *, .account a")
    for token, labels in [
        (secrets["viewer"], []),
        (TOKEN, ["New run", "Suspend", "Clone", "Cancel", "Delete"]),
    ]:
        visitor.sign_in(page.url, token)
        visitor.sees_state("queued")  # the shared address outlives the sign-in
        expect(offered).to_have_text(labels)
        visitor.button("Sign out").click()
        visitor.field("Token").wait_for()
        assert page.context.cookies() == []

    visitor.sign_in(page.url, secrets["member"])
    expect(offered).to_have_text(["New run", "Clone"])
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], cookie["path"]) == (True, "Strict", "/v1")
    assert secrets["member"] not in str(page.context.storage_state())
    with idle_context(Settings(data_dir=tmp_path / "other")) as other, serving(other, "2") as near:
        visitor.sign_in(near, "2")  # on another port of the same host
        visitor.sees("No experiments yet")
        page.goto(url)
    visitor.sees("theirs")
    other_tab = Visitor(page.context.new_page())
    other_tab.page.goto(url)
    for name in ("viewer", "member"):
        other_tab.button("Sign out").click()
        visitor.field("Token").wait_for()
        other_tab.sign_in(url, secrets[name])
        expect(page.locator(".who")).to_have_text(name)
    other_tab.page.close()
    with visitor.refused("401"):
        admin.revoke_token("member")
        visitor.sees("its token was revoked")


def test_the_list_is_searched_filtered_and_paged(visitor, context, url, admin):
    with Client(url, admin.create_token("ops", role="member")["token"]) as ops:
        failed = ops.submit(SPEC | {"name": "100% pump"})["id"]
    for index in range(52):
        admin.submit(SPEC | {"name": f"valve {index}"})
    progress = Progress(env_steps=1250, best_eval_return=123.44)
    rewrite(context, failed, state=State.FAILED, progress=progress)
    visitor.sign_in(url, TOKEN)
    rows, names = visitor.rows("experiments"), visitor.page.locator("a.name")
    expect(rows).to_have_count(50)
    visitor.link("Older →").click()
    expect(names).to_have_text(["valve 1", "valve 0", "100% pump"])
    expect(rows.last).to_contain_text(re.compile("failed.*1.25K of 5K steps123.4.*ops"))
    expect(rows.last.get_by_role("meter")).to_have_attribute("aria-valuenow", "25")

    visitor.field("Search").press_sequentially("VALVE 5", delay=40)
    expect(names).to_have_text(["valve 51", "valve 50", "valve 5"])
    expect(visitor.field("Search")).to_be_focused()
    visitor.field("State").select_option("failed")
    visitor.link("Clear the filters").click()
    expect(visitor.field("Search")).to_have_value("")
    visitor.field("Owner").fill("ops")
    expect(names).to_have_text(["100% pump"])
    visitor.field("Mine").check()
    expect(rows).to_have_count(50)
    visitor.page.goto(f"{url}/#/experiments?state=failed&search=%25")
    expect(names).to_have_text(["100% pump"])
    expect(visitor.field("State")).to_have_value("failed")


def test_a_long_run_on_a_phone_with_a_warning_an_outage_and_a_failure(visitor, context, url, admin):
    page, run = visitor.page, admin.submit(SPEC | {"name": "x" * 120})["id"]

    def scores(steps, value):
        return [CurvePoint(env_steps=x, updates=x, values={"eval_return": value(x)}) for x in steps]

    def last_point_reads(text):
        page.get_by_label("Chart of Evaluation return").press("End")
        expect(page.locator(".tip")).to_have_text(text)

    warning = Event(time=now(), level="warning", reason="glitch", message=HTML)
    spiked = scores(range(1, 1501), lambda x: 900 if x == 701 else x % 7)
    rewrite(context, run, History([warning], scores=spiked))
    page.set_viewport_size({"width": 360, "height": 740})
    visitor.sign_in(f"{url}/#/experiments/{run}", TOKEN)
    expect(page.locator(".notice.warning")).to_have_text(f"Warning. {HTML}")
    visitor.sees_no_html()
    heights = re.findall(r",([\d.]+)", page.locator(".line path").get_attribute("d"))
    assert len(heights) < 600 and sum(float(y) < 100 for y in heights) == 1  # the spike is kept
    with page.expect_response(re.compile(r"/metrics\?cursor=")):  # it reads on from the end
        rewrite(context, run, History(scores=scores([1501], lambda x: 3)))
    with visitor.refused("ERR_INTERNET_DISCONNECTED"):
        page.context.set_offline(True)
        visitor.sees("The controller does not answer. Trying again")
        rolled_back = History(scores=scores([1000], lambda x: 8))
        rewrite(context, run, rolled_back, state=State.FAILED, reason=Reason.DIVERGED, message=HTML)
        page.context.set_offline(False)
        expect(page.locator(".notice.error")).to_have_text(f"Failed: diverged. {HTML}")
    last_point_reads("8 Evaluation return1,000 steps")

    visitor.open_tab("Events")
    expect(visitor.rows("Events").first).to_contain_text(
        re.compile(r"\d:\d\d:\d\d"), use_inner_text=True
    )

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    visitor.button("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).not_to_have_css("background-color", light)
    for view in (f"experiments/{run}", "experiments", "submit", f"compare?ids={run}"):
        page.goto(f"{url}/#/{view}")
        page.locator(".view").wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view
    with visitor.refused("404"):
        page.goto(f"{url}/#/experiments/..%2Ftokens")
        visitor.sees("Not found")


def test_a_table_is_uploaded_trained_on_and_deleted(visitor, url, admin, tmp_path):
    (table := tmp_path / "plant log.csv").write_text(LOG)
    visitor.sign_in(f"{url}/#/datasets", TOKEN)
    visitor.sees("No datasets yet")
    visitor.link("Upload a dataset").click()
    visitor.field("File").set_input_files(table)
    columns = {"Observation": "level,mode", "Action": "valve", "Reward": "gian", "Episode": "run"}
    for role, names in columns.items():
        visitor.field(role).fill(names)
    with visitor.refused("422"):
        visitor.button("Upload").click()
        expect(visitor.page.locator(".notice.error")).to_contain_text("gian")
    visitor.field("Reward").fill("gain")
    visitor.button("Upload").click()
    expect(visitor.rows("Columns")).to_contain_text(["level", "café, high, low", "valve", "gain"])
    [dataset] = admin.datasets()
    assert (dataset["name"], dataset["episodes"]) == ("plant log", 2)

    visitor.link("Train on it").click()
    visitor.sees("This experiment is valid")
    assert dataset["id"] in visitor.field("Spec").input_value()
    visitor.link("Datasets").click()
    visitor.link("plant log").click()
    visitor.button("Delete").click()
    visitor.button("Delete the dataset").click()
    visitor.sees("No datasets yet")
