"""A run's page in Chromium, with known values in the store."""

import re

from playwright.sync_api import expect

from replayforge.api_schema.status import CurvePoint, Progress, Role, State
from replayforge.protocol.artifacts import MANIFEST, Manifest, pack
from replayforge.protocol.messages import Counters, Score, WorkerId
from replayforge.service.api import onnx_exports
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.lifecycle.records import History
from tests.support.browsing import LOWEST_COST, SPEC, TOKEN, rewrite
from tests.support.records import new_dataset


def scores(steps, **values):
    return History(scores=[CurvePoint(env_steps=x, updates=x, values=values) for x in steps])


def save_best_policy(context, run, **score):
    score = Score(std_return=0, mean_length=1, episodes=1, **score)
    manifest = Manifest(format_version=1, position=Counters(), score=score).model_dump_json()
    content = pack({MANIFEST: manifest.encode()})
    context.artifacts(context.store.get(run)).write("policies/best.zip", content)
    return content


def test_a_live_run_through_a_rollback_a_stall_and_a_suspend(visitor, context, url, admin):
    page, run = visitor.page, admin.submit(SPEC)["id"]

    def evaluate(steps, value):
        rewrite(
            context, run, scores(steps, eval_return=value), progress=Progress(env_steps=steps[-1])
        )
        visitor.refresh()
        visitor.sees(f"{steps[-1]} of 5K steps")

    rewrite(context, run, scores(range(1, 91), eval_return=10), state=State.RUNNING)
    page.clock.install()
    visitor.sign_in(url, TOKEN)
    for view, checkpoint in [(f"compare?ids={run}", 70), (f"experiments/{run}", 30)]:
        page.goto(f"{url}/#/{view}")
        visitor.card("Evaluation return").wait_for()
        with page.expect_response(re.compile(r"/metrics\?cursor=")):
            for steps in (range(91, 100), [100]):
                evaluate(steps, 500)
        evaluate([checkpoint], 20)  # which deletes points before the page's cursor
        visitor.field("Chart of Evaluation return").press("End")
        expect(page.locator(".tip")).to_have_text(re.compile(f"^20 .*{checkpoint} steps"))

    stalled = []
    page.route("**/v1/**", lambda route: stalled.append(route))
    with page.expect_request("**/v1/**"):
        visitor.refresh()
    page.clock.fast_forward(16_000)
    visitor.sees("The controller does not answer. Trying again")
    page.unroute_all()
    visitor.refresh()
    expect(page.locator(".stale .notice")).to_have_count(0)

    visitor.button("Suspend").press("Enter")
    visitor.sees("Suspending the run")
    rewrite(context, run, state=State.SUSPENDED, requested_action=None)
    expect(visitor.button("Resume")).to_be_focused()


def test_a_live_log_stands_still_while_it_is_read(visitor, context, url, admin):
    page, run = visitor.page, admin.submit(SPEC)["id"]
    files, worker = WorkerFiles(context.settings.data_dir), WorkerId(run, Role.ACTOR, 0, 1)
    files.begin_log(worker)
    log, paused = page.locator("log-text"), page.get_by_text("Paused while you read")

    def write(start, end):
        lines = "".join(f"line {index}\n" for index in range(start, end))
        files.append(worker, lines.encode(), limit_bytes=2**22)
        rewrite(context, run, progress=Progress(updates=end))

    def is_held_after(start, end):
        before = log.evaluate(reading := "x => [x.textContent, x.scrollTop, `${getSelection()}`]")
        write(start, end)
        visitor.refresh()
        expect(visitor.stat("Updates")).to_contain_text(f"{end:,}")
        expect(paused).to_be_visible()
        return log.evaluate(reading) == before

    write(0, 3000)
    visitor.sign_in(f"{url}/#/experiments/{run}?tab=logs", TOKEN)
    expect(log).to_have_text(re.compile("line 2999$"))
    log.evaluate("x => x.scrollTop = 5000")
    assert is_held_after(3000, 3100)
    log.evaluate("x => x.scrollTop = x.scrollHeight")
    expect(log).to_have_text(re.compile("line 3099$"))
    log.select_text()
    assert is_held_after(3100, 3200)
    page.get_by_role("heading", level=1).click()
    expect(log).to_have_text(re.compile("line 3199$"))
    expect(paused).to_be_hidden()


def test_scores_are_in_the_runs_own_metric(visitor, context, url, admin, monkeypatch):
    async def convert(policy):  # the real conversion loads TensorFlow, and has its own tests
        return b"ONNX of " + policy

    def policy_table():
        visitor.open_tab("Policy")
        return page.get_by_role("table", name="Policies", exact=True)

    page, cost = visitor.page, admin.submit(SPEC | {"evaluation": LOWEST_COST})["id"]
    history = scores([1000], eval_return=3, info_cost=1234.5)
    waits = [(0, 0, 0), (1, 0.9, 0.1), (4, 0.1, 0.5)]  # over time, a mean of 0.3 and of 0.4
    for seconds, *shares in waits:
        names = "waiting_for_actors_share", "waiting_for_learner_share"
        values = dict(zip(names, shares, strict=True))
        history.measurements.append(CurvePoint(seconds=seconds, values=values))
    progress = Progress(best_eval_return=3, best_eval_info={"cost": 1234.5})
    rewrite(context, cost, history, state=State.RUNNING, progress=progress)
    policy = save_best_policy(context, cost, mean_return=3, info={"cost": 1234.5})
    visitor.sign_in(f"{url}/#/experiments/{cost}", TOKEN)
    expect(visitor.stat("Best info_cost")).to_contain_text(re.compile("1,234.5.*lower is better"))
    expect(visitor.card("info_cost").locator("circle")).to_have_count(1)
    expect(visitor.card("Who waits for whom")).to_contain_text(
        "The learner waits for actors30%Actors wait for the learner40%The learner sets the pace."
    )
    expect(policy_table()).to_contain_text(re.compile("info_costreturn.*best1,234.53"))
    monkeypatch.setattr(onnx_exports, "_convert", convert)
    assert visitor.download("Download the best policy as ONNX").read_bytes() == b"ONNX of " + policy

    success = admin.submit(SPEC | {"evaluation": {"metric": "success"}})["id"]
    progress = Progress(final_return=7, final_success_rate=0.996)
    rewrite(context, success, state=State.SUCCEEDED, progress=progress)
    save_best_policy(context, success, mean_return=7, success_rate=0.9)
    page.goto(f"{url}/#/experiments/{success}")
    expect(visitor.stat("Final success")).to_contain_text("99.6%")
    expect(policy_table()).to_contain_text("best90%7")

    new_dataset(context.store, "plant")
    logs_only = admin.submit({"data": {"offline": "plant"}, "stop": {"updates": 10}})["id"]
    history = scores([5], estimated_return=4.5, logged_return=2)
    rewrite(context, logs_only, history, progress=Progress(updates=5, best_eval_return=4.5))
    save_best_policy(context, logs_only, mean_return=4.5)
    page.goto(f"{url}/#/experiments/{logs_only}")
    expect(visitor.stat("Best estimated return")).to_contain_text("4.5")
    expect(visitor.stat("Progress")).to_contain_text("5 of 10 updates")
    expect(visitor.card("Estimated return").locator(".legend")).to_contain_text("Logged return")
    expect(policy_table()).to_contain_text(re.compile("Policyestimated return.*best4.5"))

    for call, text in [
        ("number(0.9995)", "0.9995"),
        ("number(-0.999951)", "-0.999951"),
        ("number(1 - 1e-16)", "1"),
        ("number(0.000123456)", "1.235e-4"),
        ("number(0)", "0"),
        ("percent(0.99996)", "99.996%"),
        ("percent(0.0004)", "0.04%"),
        ("percent(1)", "100%"),
        ("compact(999_600)", "999K"),
    ]:
        assert page.evaluate(f"import('./web/format.js').then((x) => x.{call})") == text


def test_training_further_keeps_a_target_that_was_not_met(visitor, context, url, admin):
    visitor.sign_in(url, TOKEN)
    for steps, best, kept in [(5000, 200, 475), (3000, 480, None)]:
        run = admin.submit(SPEC | {"stop": {"env_steps": 5000, "mean_return": 475}})["id"]
        progress = Progress(env_steps=steps, best_eval_return=best)
        rewrite(context, run, state=State.SUCCEEDED, progress=progress)
        visitor.page.goto(f"{url}/#/experiments/{run}")
        visitor.button("Train further").click()
        visitor.field("Stop after this many steps").fill("12000")
        visitor.page.keyboard.press("Enter")
        visitor.sees_state("queued")
        stop = admin.get(run)["spec"]["stop"]
        assert (stop["env_steps"], stop["mean_return"]) == (12000, kept)
