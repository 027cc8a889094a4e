"""Checks that a finished run's counters, its replay and its environments' step logs agree.

Replay is read from the last checkpoint, so its capacity must cover the whole run.
"""

import json
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from harness.fault_envs import SERIAL_UNIT
from replayforge.protocol.artifacts import MANIFEST, unpack
from replayforge.workers.replay.chunk import Chunk


class Audit(NamedTuple):
    counted_twice: int
    problems: list[str]


def saved_chunks(folder):
    checkpoint = unpack(max(folder.glob("checkpoints/*.zip")).read_bytes())
    for end, attempt in json.loads(checkpoint["replay.json"])["segments"]:
        files = unpack((folder / f"replay/{end:016d}-{attempt}.zip").read_bytes())
        yield from (Chunk.decode(content) for name, content in files.items() if name != MANIFEST)


def audit(rig):
    experiment, points = rig.client.get(rig.run), rig.client.metrics(rig.run)
    return audit_of(experiment, list(saved_chunks(rig.files)), rig.step_logs, points)


def audit_of(experiment, chunks, step_logs, points):
    spec, progress = experiment["spec"], experiment["progress"]
    rows = {name: np.concatenate([c.columns[name] for c in chunks]) for name in chunks[0].columns}
    serials = np.rint(rows["observation_0"][rows["position"] > 0, -2:] / SERIAL_UNIT).astype(int)
    distinct = len(np.unique(serials, axis=0))
    trained = (progress["env_steps"] - spec["replay"]["warmup_steps"]) * spec["replay"][
        "samples_per_insert"
    ]
    pairs = {
        "steps counted, and the budget": (progress["env_steps"], spec["stop"]["env_steps"]),
        "steps counted, and distinct steps in replay": (progress["env_steps"], distinct),
        "steps in replay, and distinct ones": (len(serials), distinct),
        "updates, and the limiter's formula": (
            progress["updates"],
            trained // spec["agent"]["batch_size"],
        ),
    }
    problems = [f"{what}: {a} and {b}" for what, (a, b) in pairs.items() if a != b]
    if progress["episodes"] != rows["last"].sum():
        problems.append(f"{progress['episodes']} episodes counted, of {rows['last'].sum()}")

    for instance in np.unique(serials[:, 0]):
        kept = serials[serials[:, 0] == instance, 1].tolist()
        taken = (step_logs / f"{instance}.steps").stat().st_size
        if kept != list(range(1, len(kept) + 1)) or len(kept) > taken:  # only a tail may be lost
            problems.append(
                f"replay does not hold the first steps of instance {instance}, in order"
            )

    for is_score in (False, True):
        curve = [point for point in points if ("eval_return" in point["values"]) == is_score]
        for clock in ("env_steps", "updates"):
            counts = [point[clock] for point in curve]
            if counts[-1] != progress[clock] or any(a > b for a, b in pairwise(counts)):
                problems.append(f"a curve's {clock} are out of order, or end early: {counts}")
    return Audit(max(progress["env_steps"], len(serials)) - distinct, problems)
