"""A sweep's page in Chromium, with known scores in the store."""

import json
import re

from playwright.sync_api import expect

from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.status import Progress, State
from replayforge.service.lifecycle.records import Record
from replayforge.service.lifecycle.search_records import TrialRecord
from replayforge.service.lifecycle.sweep_records import Setting
from tests.support.browsing import HTML, LOWEST_COST, SPEC, TOKEN, rewrite


def test_a_grid_is_ranked_plotted_cancelled_and_deleted(visitor, context, url, admin):
    base, grid = SPEC | {"evaluation": {"metric": "success"}}, {"agent.n_step": [10, 1, 3]}
    sweep = admin.submit_sweep({"name": HTML, "base": base, "grid": grid, "seeds": [0, 1, 2]})
    for run in sweep["experiments"]:
        if (spec := context.store.get(run).spec).seed < 2:
            rate = {1: 0.2, 3: 0.994, 10: 0.3}[spec.agent.n_step] + 0.004 * spec.seed
            progress = Progress(final_return=-rate, final_success_rate=rate)
            rewrite(context, run, state=State.SUCCEEDED, progress=progress)
    visitor.sign_in(f"{url}/#/sweeps/{sweep['id']}", TOKEN)
    expect(visitor.rows("Ranking").locator("b")).to_have_text(["99.6%", "30.2%", "20.2%"])
    expect(visitor.rows("Ranking").locator(".value")).to_have_text(["3", "10", "1"])
    expect(visitor.stat("Best success")).to_contain_text("99.6%higher is better")
    dots = visitor.card("agent.n_step").locator(".dots circle")
    expect(dots).to_have_count(3)
    best, second, worst = ((x.bounding_box()["x"], x.bounding_box()["y"]) for x in dots.all())
    assert worst[0] < best[0] < second[0] and best[1] < second[1] < worst[1]

    visitor.button("Cancel").click()
    visitor.button("Cancel the sweep").click()
    visitor.sees("Cancelling the sweep.")
    requests = [context.store.get(x).requested_action for x in sweep["experiments"]]
    assert requests == [None, None, "cancel"] * 3
    visitor.button("Delete").click()
    expect(visitor.page.get_by_role("dialog")).to_contain_text(f"Delete {HTML}?")

    def answer_late(route):
        """A poll that came now would find no sweep, and log a 404."""
        reply = route.fetch()
        visitor.refresh()
        visitor.page.wait_for_timeout(200)
        route.fulfill(response=reply)

    visitor.page.route(
        f"**/sweeps/{sweep['id']}",
        lambda route: answer_late(route) if route.request.method == "DELETE" else route.continue_(),
    )
    visitor.button("Delete the sweep").click()
    visitor.sees("No sweeps yet")
    assert admin.experiments() == []


def test_a_search_for_the_lowest_cost_from_its_file_to_its_winner(visitor, context, url, admin):
    page, base = visitor.page, SPEC | {"evaluation": LOWEST_COST}
    space = {
        "agent.learning_rate": {"low": 1e-6, "high": 1e-4, "log": True},
        "agent.gamma": {"low": 0.9, "high": 1},
    }
    search = {"trials": 4, "finalists": 2, "space": space}
    visitor.sign_in(f"{url}/#/submit", admin.create_token("tuner", role="member")["token"])
    document = {"name": "costs", "base": base, "search": search, "seeds": [1]}
    visitor.field("Spec").fill(json.dumps(document))
    visitor.button("Submit the sweep").click()
    visitor.sees_state("queued")
    sweep = context.store.sweeps.get(visitor.shown_id)

    def finished(gamma, cost):
        """The values, and the id of a run that had them."""
        agent = {"type": "dqn", "gamma": gamma, "learning_rate": 1e-5}
        submitted = base | {"name": f"cost {cost}", "agent": agent}
        progress = Progress(final_return=cost, final_info={"cost": cost})
        ended = {"state": State.SUCCEEDED, "progress": progress, "submitted_spec": submitted}
        run = context.store.add(Record(spec=submitted, sweep=sweep.ref, **ended))
        return {f"agent.{name}": agent[name] for name in ("gamma", "learning_rate")}, run.id

    def save():
        assert context.store.sweeps.save(sweep)
        sweep.version += 1
        visitor.refresh()

    for number, trial in enumerate([(0.9, 12.341), (0.99953, 12.26), (0.95, 12.344)]):
        values, run = finished(*trial)
        sweep.search.trials.append(TrialRecord(number=number, values=values, experiment=run))
    pruned = {"values": values, "experiment": None, "state": "pruned", "score": 1}
    sweep.search.trials.append(TrialRecord(number=3, **pruned))
    save()
    trials, costs = visitor.rows("Trials"), ["12.26", "12.341", "12.344"]
    expect(trials.locator("td:nth-child(3)")).to_have_text([*costs, "1"])
    expect(trials.first.locator(".value")).to_have_text(["0.99953", "1e-5"])
    expect(visitor.stat("Best info_cost")).to_contain_text("12.26lower is better")
    expect(visitor.card("agent.gamma").locator("circle")).to_have_count(4)
    expect(visitor.card("agent.learning_rate")).to_contain_text("1e-61e-51e-4")  # a log scale
    visitor.link("Compare the best").click()
    expect(visitor.rows("Runs").locator("b")).to_have_text(costs)
    page.go_back()

    finalists = [finished(0.99953, 13.5), finished(0.9, 13.25)]
    sweep.settings = [Setting(values=values, experiments=[run]) for values, run in finalists]
    sweep.search.end(State.SUCCEEDED, "Ranked.")
    save()
    expect(visitor.rows("Ranking").locator("b")).to_have_text(["13.25", "13.5"])
    visitor.link("Compare the best").click()
    expect(visitor.rows("Runs").locator("a.name")).to_have_text(["cost 13.25", "cost 13.5"])
    page.go_back()
    visitor.link("Clone the winner").click()
    assert parse_document(visitor.field("Spec").input_value())["agent"]["gamma"] == 0.9
    visitor.link("Sweeps").click()
    expect(visitor.rows("sweeps")).to_contain_text(re.compile("costs.*5 of 5 runs13.25.*tuner"))
