import pytest

from harness.site import reach, tiny_spec


@pytest.mark.exhaustive
def test_a_run_grows_and_shrinks_with_no_restart_and_takes_its_exact_budget(site):
    _, client = site.serve()
    id_ = client.submit(tiny_spec(4000, actor_pause=0.02))["id"]

    def has_actors(count):
        def check(experiment):
            actors = [x["pid"] for x in experiment["workers"] if x["role"] == "actor"]
            return experiment["state"] == "running" and len(actors) == count and all(actors)

        return reach(client, id_, check)

    has_actors(1)
    assert "to 3 actor(s)" in site.cli("scale", "tiny", "--actors", 3).stdout
    steps = has_actors(3)["progress"]["env_steps"]
    reach(client, id_, lambda experiment: experiment["progress"]["env_steps"] > steps + 400)
    client.scale(id_, actors=2)
    has_actors(2)
    done = client.wait(id_)
    assert (done["state"], done["progress"]["env_steps"]) == ("succeeded", 4000)
    assert [x["restarts"] for x in done["workers"]] == [0] * 5
    assert any("actor-2 stops: a stop was requested" in line for line in client.logs(id_))
