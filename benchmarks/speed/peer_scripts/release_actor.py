"""The released actor's rate, timed as `atari.py` times today's. Runs in the release's source.

Reads JSON settings from its argument, and prints the steps a second.
"""

import importlib
import json
import sys
import time

rig = importlib.import_module("benchmarks.speed.replay_rig")  # the release's own
settings = json.loads(sys.argv[1])

with rig.probed_run(settings["document"]) as run:
    run.launch(rig.Role.LEARNER)
    run.until(lambda state: state.policy_version)
    del run.workers[rig.Role.LEARNER, 0]
    link = rig.new_link(run, rig.Role.LEARNER)
    link.write(link.set_state(step_limit=10**9))
    actor = run.launch(rig.Role.ACTOR)
    actor.step()  # builds the games and the graph
    first_step, seconds = run.state.env_steps, 0.0
    for version in range(settings["policies"]):
        link.write(link.set_state(policy_version=f"{link.worker.attempt}:{version}"))
        started = time.perf_counter()
        while run.state.env_steps < first_step + (version + 1) * settings["steps_per_policy"]:
            if actor.step() is not None:
                raise RuntimeError(f"the actor stopped: {run.reports('failed')}")
        seconds += time.perf_counter() - started
    print((run.state.env_steps - first_step) / seconds)
