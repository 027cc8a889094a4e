"""Replay against Reverb, and how it scales to ten times the capacity or the actors."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import NamedTuple

from benchmarks.speed.findings import REPEATS, Finding, Outcome, figure
from benchmarks.speed.peers import REVERB, THREAD_COUNTS
from benchmarks.speed.replay_rig import EPISODE_STEPS, LearnerSide, SimulatedActor, probed_run

_CAPACITY = 1_000_000
_BATCH_SIZE = 256
_PRIORITY_EXPONENT = 0.6
_SECONDS = 2.0
_SHORT_CHUNK_RATIO = 32  # the replay ratio at which actors send 64 steps at a time
_CHUNKS_PER_READ = 10


class Filled(NamedTuple):
    learner: LearnerSide
    actors: Iterator[SimulatedActor]  # in turn, for ever

    def insert(self) -> int:
        for actor in itertools.islice(self.actors, _CHUNKS_PER_READ):
            actor.send()
        return self.learner.read()

    def insert_rate(self) -> float:
        return self.learner.per_second(self.insert, _SECONDS)

    def sample_rate(self) -> float:
        return self.learner.per_second(self.learner.sample_and_reprioritize, _SECONDS)


def against_reverb() -> Outcome:
    settings = {
        "capacity": _CAPACITY,
        "batch_size": _BATCH_SIZE,
        "priority_exponent": _PRIORITY_EXPONENT,
        "episode_steps": EPISODE_STEPS,
        "threads": [*THREAD_COUNTS, 2 * THREAD_COUNTS[-1]],
        "seconds": _SECONDS,
        "repeats": REPEATS,
    }
    theirs = REVERB.run("reverb_rates.py", settings)
    with _full_replay(_CAPACITY) as replay:
        ours = _in_turn(insert=replay.insert_rate, sample=replay.sample_rate)
    sampled = median(ours["sample"]), REVERB.name, max(map(median, theirs["sample"].values()))
    inserted = median(ours["insert"]), REVERB.name, median(theirs["insert"])
    findings = [
        Finding("Replay of 1M steps, sample and re-prioritize", "items/s", *sampled, "at least", 5),
        Finding("Replay of 1M steps, insert", "steps/s", *inserted, "at least", 10),
    ]
    return Outcome(findings, raw={"Replayforge": ours, REVERB.name: theirs})


def tenfold_replay() -> Outcome:
    with _full_replay(_CAPACITY // 10) as small, _full_replay(_CAPACITY) as large:
        rates = _in_turn(small=small.sample_rate, large=large.sample_rate)
    return _tenfold("Replay of 1M steps", "µs per sampled item", "100,000 steps", rates)


def tenfold_actors() -> Outcome:
    with (
        _full_replay(_CAPACITY // 10, 10, _SHORT_CHUNK_RATIO) as small,
        _full_replay(_CAPACITY // 10, 100, _SHORT_CHUNK_RATIO) as large,
    ):
        rates = _in_turn(small=small.insert_rate, large=large.insert_rate)
    outcome = _tenfold("100 simulated actors", "µs per inserted step", "10 actors", rates)
    rate = figure(median(rates["small"]))
    outcome.notes.append(f"- Inserts in chunks of 64 steps, not 1,024: {rate} steps/s.")
    return outcome


@contextmanager
def _full_replay(capacity: int, actors: int = 1, ratio: float | None = None) -> Iterator[Filled]:
    document = {
        "env": {"id": "CartPole-v1"},
        "agent": {"type": "dqn", "batch_size": _BATCH_SIZE},
        "replay": {
            "capacity": capacity,
            "priority_exponent": _PRIORITY_EXPONENT,
            "samples_per_insert": ratio,
        },
        "actors": {"count": actors},
        "stop": {"updates": 10**9},
    }
    with probed_run(document) as run:
        crowd = [SimulatedActor(run, rank) for rank in range(actors)]
        replay, inserted = Filled(LearnerSide(run), itertools.cycle(crowd)), 0
        while inserted < 1.2 * capacity:  # until every slot of the ring has been written
            inserted += replay.insert()
        replay.learner.housekeep()
        yield replay


def _in_turn(**timings: Callable[[], float]) -> dict[str, list[float]]:
    rounds = [[timing() for timing in timings.values()] for _ in range(REPEATS)]
    return dict(zip(timings, map(list, zip(*rounds, strict=True)), strict=True))


def _tenfold(work: str, unit: str, rival: str, rates: dict[str, list[float]]) -> Outcome:
    large, small = (1e6 / median(rates[size]) for size in ("large", "small"))
    return Outcome([Finding(work, unit, large, rival, small, "at most", 1.5)], raw=rates)
