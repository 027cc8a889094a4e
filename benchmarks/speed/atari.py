"""Pong: an actor's rate, the bytes that a step takes, and what chunks and weights cost Redis."""

import time
import tracemalloc
from collections.abc import Callable
from statistics import median

from benchmarks.speed import release
from benchmarks.speed.experiments import ROOT
from benchmarks.speed.findings import REPEATS, Finding, Outcome, figure
from benchmarks.speed.replay_rig import LearnerSide, new_link, probed_run
from harness.lockstep import Run
from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.status import Role
from replayforge.protocol.keys import Keys
from replayforge.workers.replay.chunk import Chunk
from replayforge.workers.replay.limiter import UNLIMITED
from replayforge.workers.transport.experience_writer import ExperienceWriter
from replayforge.workers.transport.weights import WeightPublisher

_STEPS = 5000  # also replay's capacity
_FRAME_BYTES = 84 * 84
_POLICIES = 4
_STEPS_PER_POLICY = 256  # about as often as the learner may publish weights of this size


def measure() -> Outcome:
    document = parse_document((ROOT / "examples/pong.yaml").read_text())
    document["replay"] |= {"capacity": _STEPS, "warmup_steps": _STEPS}
    with probed_run(document) as run:
        run.launch(Role.ACTOR)
        started = time.perf_counter()
        run.until(lambda state: state.env_steps == _STEPS)
        raw = {"actor_steps_per_second": _STEPS / (time.perf_counter() - started)}
        raw |= _sizes(run) | _redis_costs(run)
    findings = [
        Finding("Pong, in Redis", "bytes per step", raw["redis_bytes"], "1 KB", 1000, "at most", 1),
        Finding(
            "Pong, in the learner",
            "bytes per step",
            raw["learner_bytes"],
            "a frame",
            _FRAME_BYTES,
            "at most",
            1.2,
        ),
    ]
    shown = {name: figure(value) for name, value in raw.items()}
    note = (
        "- Pong: an actor takes {actor_steps_per_second} random steps/s. A chunk of "
        "{chunk_steps} steps is {chunk_kb} KB, and costs Redis {append_us} µs to take and "
        "{deliver_us} µs to hand to a learner. The weights are {weights_mb} MB, and cost it "
        "{publish_us} µs to take and {fetch_us} µs to hand to an actor. An exchange with no steps "
        "costs it {poll_us} µs."
    )
    return Outcome(findings, [note.format(**shown)], raw)


def measure_actor() -> Outcome:
    """Both actors play the release's example, which each version takes."""
    document = parse_document((release.checkout() / "examples/pong.yaml").read_text())
    document["replay"] |= {"capacity": _STEPS, "warmup_steps": 0}
    settings = {"document": document, "policies": _POLICIES, "steps_per_policy": _STEPS_PER_POLICY}
    with probed_run(document) as run:
        run.launch(Role.LEARNER)
        run.until(lambda state: state.policy_version)
        del run.workers[Role.LEARNER, 0]
        run.client.hset(Keys.of(run.id).state, "step_limit", UNLIMITED)
        ours, released = [], []
        for _ in range(REPEATS):
            ours.append(_acting_rate(run))
            released.append(release.run("release_actor.py", settings))
    finding = Finding(
        "A Pong actor", "steps/s", median(ours), release.NAME, median(released), "at least", 1.3
    )
    return Outcome([finding], raw={"Replayforge": ours, release.NAME: released})


def _acting_rate(run: Run) -> float:
    """A new actor's steps a second, with sending its chunks and loading new weights."""
    weights = run.client.hget(Keys.of(run.id).policy, "weights")
    publisher, actor = WeightPublisher(new_link(run, Role.LEARNER)), run.launch(Role.ACTOR)
    actor.step()  # builds the games and the graph
    first_step, seconds = run.state.env_steps, 0.0
    for version in range(_POLICIES):
        publisher.publish(weights, version)
        started = time.perf_counter()
        while run.state.env_steps < first_step + (version + 1) * _STEPS_PER_POLICY:
            if actor.step() is not None:
                raise RuntimeError(f"the actor stopped: {run.reports('failed')}")
        seconds += time.perf_counter() - started
    return (run.state.env_steps - first_step) / seconds


def _sizes(run: Run) -> dict[str, float]:
    """Bytes per step: of all the run's Redis keys, and of all that replay allocates."""
    tracemalloc.start()
    learner = LearnerSide(run)
    allocated, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    learner.housekeep()
    stored = sum(run.client.memory_usage(key, samples=0) or 0 for key in Keys.of(run.id).all())
    steps = learner.experience.table.store.steps
    return {"redis_bytes": stored / steps, "learner_bytes": allocated / steps}


def _redis_costs(run: Run) -> dict[str, float]:
    keys, client = Keys.of(run.id), run.client
    del run.workers[Role.ACTOR, 0]
    entries = client.xrange(keys.chunks)
    payloads = sorted((fields[b"chunk"] for _, fields in entries), key=len)
    payload = payloads[len(payloads) // 2]
    chunk = Chunk.decode(payload)
    run.launch(Role.LEARNER)
    run.until(lambda state: state.policy_version)
    weights = client.hget(keys.policy, "weights")
    link = new_link(run, Role.ACTOR)
    writer = ExperienceWriter(link, run.spec)

    def cost(call: Callable[[], object], count: int) -> float:
        return median(_redis_microseconds(run, call, count) for _ in range(REPEATS))

    return {
        "chunk_steps": chunk.steps,
        "chunk_kb": len(payload) / 1e3,
        "weights_mb": len(weights) / 1e6,
        "append_us": cost(lambda: writer.exchange(chunk, [], chunk.steps), 300),
        "poll_us": cost(lambda: writer.exchange(None, [], chunk.steps), 300),
        "deliver_us": cost(lambda: client.xread({keys.chunks: entries[0][0]}, count=1), 300),
        "publish_us": cost(lambda: WeightPublisher(link).publish(weights, 0), 5),
        "fetch_us": cost(lambda: client.hmget(keys.policy, ["weights"]), 10),
    }


def _redis_microseconds(run: Run, call: Callable[[], object], count: int) -> float:
    """The Redis server's CPU time for one call, user and system."""

    def used_seconds() -> float:
        used = run.client.info("cpu")
        return used["used_cpu_user"] + used["used_cpu_sys"]

    before = used_seconds()
    for _ in range(count):
        call()
    return 1e6 * (used_seconds() - before) / count
