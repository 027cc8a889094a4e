"""What 1,000 Atari actors cost one Redis, and how old their weights get."""

import heapq
import itertools
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from multiprocessing.synchronize import Event
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np

from benchmarks.speed.findings import Finding, Outcome, figure
from benchmarks.speed.replay_rig import new_link
from harness.examples import example
from harness.lockstep import Run
from harness.servers import RedisServer
from replayforge.api_schema.status import Role
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import Counters, WorkerId
from replayforge.system.node_folder import default_root
from replayforge.workers.replay.chunk import Chunk
from replayforge.workers.replay.limiter import UNLIMITED
from replayforge.workers.transport.connection import connect_worker
from replayforge.workers.transport.control_link import ControlLink
from replayforge.workers.transport.experience_reader import ExperienceReader
from replayforge.workers.transport.experience_writer import ExperienceWriter
from replayforge.workers.transport.step_budget import StepBudget
from replayforge.workers.transport.weights import WeightPublisher, WeightSource, node_cache

ACTORS = 1000
ACTORS_PER_NODE = 32
STEPS_PER_SECOND = 100_000
_RECORDED_STEPS = 2000
_KEPT_ROWS = 1_000_000
_CROWD_SETTINGS = {"actors.count": ACTORS, "replay.capacity": _KEPT_ROWS, "stop.env_steps": 10**9}
_SETTLING_SECONDS, _TIMED_SECONDS = 10, 30
_START_SECONDS = 60
_BEAT_SECONDS = 1.0
_LEARNER_CALL_SECONDS = 0.05
_PUBLISH_SECONDS = 0.87  # the learner's pace for 14.6 MB of weights


class EncodedChunk(NamedTuple):
    """Stands in for a `Chunk`, and spares the simulated actors the work of compressing it."""

    payload: bytes
    rows: int
    steps: int

    def encode(self) -> bytes:
        return self.payload


class Load(NamedTuple):
    steps_per_second: float
    redis_percent: float  # of one core, user and system
    sent_mb_per_second: float
    mean_age: float  # of the weights behind the chunks, in seconds
    greatest_age: float


class CrowdActor:
    """Makes an actor's calls on a connection of its own. It has no environment and no policy."""

    def __init__(self, run: Run, rank: int, node: Path, chunk: EncodedChunk) -> None:
        self._link = new_link(run, Role.ACTOR, rank)
        self._writer = ExperienceWriter(self._link, run.spec)
        self._weights = WeightSource(self._link, node_cache(run.id, node))
        self._chunk = chunk
        self._up_to_date_at = time.time()

    def beat(self) -> None:
        self._link.beat("working")

    def exchange(self) -> float:
        """Returns the age of the weights that collected the chunk. With none, how long it has
        lacked them."""
        weights, chunk = self._weights, self._chunk
        reply = self._writer.exchange(chunk, [], chunk.steps, weights.updates, weights.published_at)
        if not reply.policy_version:
            self._up_to_date_at = time.time()
        age = time.time() - (weights.published_at or self._up_to_date_at)
        weights.fetch_if_changed(reply.policy_version)
        return age

    def close(self) -> None:
        self._weights.close()
        self._link.close()


class Schedule:
    """Makes each actor's calls when they are due, or as soon after as this machine can."""

    def __init__(self, actors: list[CrowdActor], chunk_steps: int) -> None:
        self._actors = actors
        exchange_seconds = len(actors) * chunk_steps / STEPS_PER_SECOND
        self._periods = {"exchange": exchange_seconds, "beat": _BEAT_SECONDS}
        rng, now = np.random.default_rng(0), time.monotonic()
        self._due = sorted(
            (now + rng.uniform(0, period), rank, call)
            for rank in range(len(actors))
            for call, period in self._periods.items()
        )

    def run_for(self, seconds: float) -> list[float]:
        """Returns the age of the weights behind each chunk."""
        ages, deadline = [], time.monotonic() + seconds
        while (now := time.monotonic()) < deadline:
            at, rank, call = self._due[0]
            if at > now:
                time.sleep(at - now)
            heapq.heapreplace(self._due, (at + self._periods[call], rank, call))
            if call == "exchange":
                ages.append(self._actors[rank].exchange())
            else:
                self._actors[rank].beat()
        return ages


def measure() -> Outcome:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # Redis inherits the limit
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * ACTORS, most_files), most_files))
    with tempfile.TemporaryDirectory() as folder, closing(RedisServer(Path(folder))) as server:
        document = example("pong", actors={"count": 2}, replay={"capacity": 10 * _RECORDED_STEPS})
        run = Run(server.url, folder, document).probe()
        chunk, weights = _record(run)
        run.open()
        for path, value in _CROWD_SETTINGS.items():
            run.spec = run.spec.replace_at(path, value)
        with _learner(run, weights) as may_publish, _crowd(run, chunk) as actors:
            schedule = Schedule(actors, chunk.steps)
            without_weights = _load(run, schedule, _SETTLING_SECONDS)
            may_publish.set()
            schedule.run_for(_SETTLING_SECONDS)
            load = _load(run, schedule, _TIMED_SECONDS)
    work = f"{ACTORS:,} simulated actors"
    scaled, at_rate = scaled_percent(load, without_weights), f"{STEPS_PER_SECOND:,} steps/s"
    findings = [
        Finding(f"{work}, at {at_rate}", "% of Redis's thread", scaled, "half", 50, "at most", 1),
        Finding(work, "oldest weights, seconds", load.greatest_age, "10 s", 10, "at most", 1),
    ]
    raw = load._asdict() | {
        "chunk_kb": len(chunk.payload) / 1e3,
        "weights_mb": len(weights) / 1e6,
        "steps_per_second_without_weights": without_weights.steps_per_second,
        "redis_percent_without_weights": without_weights.redis_percent,
    }
    note = (
        f"- {work}, {ACTORS_PER_NODE} to a node, "
        "sent {steps_per_second} steps/s in chunks of {chunk_kb} KB, and took {redis_percent}% of "
        "Redis's thread before scaling. It sent {sent_mb_per_second} MB/s. The weights are "
        "{weights_mb} MB, and were {mean_age} s old on average."
    )
    return Outcome(findings, [note.format(**{k: figure(x) for k, x in raw.items()})], raw)


def scaled_percent(load: Load, without_weights: Load) -> float:
    """Adds the steps that this machine could not send. Weights have a budget, and do not grow."""
    missing = max(0, STEPS_PER_SECOND - load.steps_per_second)
    per_step = without_weights.redis_percent / without_weights.steps_per_second
    return load.redis_percent + missing * per_step


def _record(run: Run) -> tuple[EncodedChunk, bytes]:
    """A real actor's median chunk, and what a real learner publishes for several actors."""
    keys = Keys.of(run.id)
    run.launch(Role.ACTOR)
    run.until(lambda state: state.env_steps >= _RECORDED_STEPS)
    payloads = sorted((fields[b"chunk"] for _, fields in run.client.xrange(keys.chunks)), key=len)
    payload = payloads[len(payloads) // 2]
    run.launch(Role.LEARNER)
    run.until(lambda state: state.policy_version)
    run.workers.clear()
    chunk = Chunk.decode(payload)
    return EncodedChunk(payload, chunk.rows, chunk.steps), run.client.hget(keys.policy, "weights")


@contextmanager
def _learner(run: Run, weights: bytes) -> Iterator[Event]:
    """Starts the learner's process, which publishes once the event is set."""
    spawning = multiprocessing.get_context("spawn")
    is_ready, may_publish = spawning.Event(), spawning.Event()
    arguments = run.redis_url, run.assign(Role.LEARNER), weights, is_ready, may_publish
    process = spawning.Process(target=_make_learners_calls, args=arguments)
    process.start()
    try:
        is_ready.wait(_START_SECONDS)
        yield may_publish
        if not process.is_alive():
            raise RuntimeError("the simulated learner has failed")
    finally:
        process.kill()
        process.join()


def _make_learners_calls(
    url: str, worker: WorkerId, weights: bytes, is_ready: Event, may_publish: Event
) -> None:
    """All but those for priorities. It never holds the actors back."""
    link = ControlLink(connect_worker(url), worker)
    reader, publisher = ExperienceReader(link), WeightPublisher(link)
    budget = StepBudget(link, link.assignment().spec)
    row, publish_at = 0, 0.0
    is_ready.set()
    for calls in itertools.count(1):
        started = time.monotonic()
        link.state()
        row = max((entry.end for entry in reader.read(row)), default=row)
        budget.set_limit(UNLIMITED, Counters(updates=calls), replay_size=0)
        if may_publish.is_set() and started >= publish_at:
            publish_at = started + _PUBLISH_SECONDS
            publisher.publish(weights, calls)
            reader.trim(max(0, row - _KEPT_ROWS))
        time.sleep(max(0, started + _LEARNER_CALL_SECONDS - time.monotonic()))


@contextmanager
def _crowd(run: Run, chunk: EncodedChunk) -> Iterator[list[CrowdActor]]:
    with tempfile.TemporaryDirectory(dir=default_root()) as root:
        actors = []
        for rank in range(ACTORS):
            node = Path(root, str(rank // ACTORS_PER_NODE))
            node.mkdir(exist_ok=True)
            actors.append(CrowdActor(run, rank, node, chunk))
        yield actors
        for actor in actors:
            actor.close()


def _load(run: Run, schedule: Schedule, seconds: float) -> Load:
    def totals() -> np.ndarray:
        info = run.client.info()
        used = info["used_cpu_user"] + info["used_cpu_sys"]
        sent = info["total_net_output_bytes"]
        return np.array([time.monotonic(), run.state.env_steps, 100 * used, sent / 1e6])

    before = totals()
    ages = schedule.run_for(seconds)
    passed, *grown = (totals() - before).tolist()
    return Load(*(x / passed for x in grown), mean(ages), max(ages))
