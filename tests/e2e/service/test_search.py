"""A real search from the command line, across a killed controller."""

import pytest

from harness.site import tiny_spec, until
from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.search_space import one_of
from replayforge.service.lifecycle.search_records import TrialRecord
from replayforge.service.search.study import propose

RATE = "agent.learning_rate"


def in_order_of_trial(*choices):
    """Arranges the choices so that the first, random proposals come in the order given."""
    space, trials = {RATE: one_of(*range(len(choices)))}, []
    for number in range(len(choices)):
        values = propose(space, trials, sign=1, seed=0)
        trials.append(TrialRecord(number=number, values=values, experiment=None))
    return [choices[x.number] for x in sorted(trials, key=lambda x: x.values[RATE])]


@pytest.mark.reliability
def test_a_search_outlives_its_command_prunes_and_gives_a_spec_that_runs(site):
    base = tiny_spec(1000, actor_pause=0.003)
    base["evaluation"] = {"every_env_steps": 300, "episodes": 20}
    space = {RATE: {"choices": in_order_of_trial(0.02, 0.03, 1e-9)}}
    search = {"name": "tune", "base": base, "search": {"finalists": 1, "space": space}}
    command = site.start(
        "sweep", "run", site.spec_file(search | {"seeds": [5], "max_concurrent": 1})
    )
    client = site.client_of(command)
    until(lambda: [run for run in client.experiments() if run["name"].endswith("trial=1")])
    command.kill()
    command.wait()

    _, client = site.serve()
    until(lambda: client.get_sweep("tune")["state"] != "running")
    sweep = client.get_sweep("tune")
    assert (sweep["state"], sweep["states"]) == ("succeeded", {"succeeded": 3, "pruned": 1})
    trials = [(x["values"][RATE], x["state"]) for x in sweep["search"]["trials"]]
    assert trials == [(0.02, "succeeded"), (0.03, "succeeded"), (1e-9, "pruned")]
    pruned = client.get(sweep["experiments"][2])
    assert (pruned["state"], pruned["reason"]) == ("cancelled", "pruned")
    assert pruned["message"].startswith("Pruned at") and pruned["progress"]["env_steps"] < 1000
    assert len(client.experiments()) == 4 and sweep["summary"][0]["scores"] == [5]

    winner = parse_document(site.cli("sweep", "best", "tune").stdout)
    assert client.submit(winner, dry_run=True)["spec"]["agent"]["learning_rate"] == 0.02
    shown = site.cli("sweep", "status", "tune").stdout
    assert "learning_rate=1e-09" in shown and "on fresh seeds:" in shown
    site.cli("plot", "tune", "-o", "curves.svg")
    assert "trial 2: learning_rate=1e-09" in (site.root / "curves.svg").read_text()
