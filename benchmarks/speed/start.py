"""The time from a submission to the first update, on a serving controller, against the release."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

import redis

from benchmarks.speed import release
from benchmarks.speed.findings import REPEATS, Finding, Outcome, figure
from harness import CHECKOUT
from harness.site import TIMEOUT_SECONDS, Site, reach
from replayforge import Client
from replayforge.protocol.keys import Keys, connect
from replayforge.service.host.private_redis import PrivateRedis

_OURS = "Replayforge"
_FIRST, _SEEN, _NEW = "a controller's first run", "a shape seen before", "a new shape"
_MARKS = {_SEEN: 0.33, _NEW: 0.7}
_POLL_SECONDS = 0.01


def measure() -> Outcome:
    sources = {_OURS: CHECKOUT, release.NAME: release.checkout()}
    runs = [(_FIRST, 0, 256)]
    for repeat in range(1, REPEATS + 1):
        runs += [(_SEEN, repeat, 256), (_NEW, repeat, 256 - 8 * repeat)]
    raw: dict[str, dict[str, list[float]]] = {side: defaultdict(list) for side in sources}
    with ExitStack() as stack:
        controllers = {side: stack.enter_context(_serving(x)) for side, x in sources.items()}
        for case, seed, width in runs:
            for side, (client, state) in controllers.items():
                raw[side][case].append(_seconds_to_first_update(client, state, seed, width))
    ours, theirs = ({case: median(x) for case, x in raw[side].items()} for side in sources)
    findings = [
        Finding(
            f"Submission to first update, {case}",
            "seconds",
            ours[case],
            release.NAME,
            theirs[case],
            "at most",
            mark,
        )
        for case, mark in _MARKS.items()
    ]
    note = (
        f"- A controller's first run, which loads TensorFlow and finds an empty cache, makes its "
        f"first update after {figure(ours[_FIRST])} s, and the release's after "
        f"{figure(theirs[_FIRST])} s."
    )
    return Outcome(findings, [note], raw)


@contextmanager
def _serving(source: Path) -> Iterator[tuple[Client, redis.Redis]]:
    release.compile_source(source)
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
        site.environment["PYTHONPATH"] = str(source)
        _, client = site.serve()
        with connect(PrivateRedis(site.data / "redis").url) as state:
            yield client, state


def _seconds_to_first_update(client: Client, state: redis.Redis, seed: int, width: int) -> float:
    """Reads the count of updates from Redis, since a controller copies it only twice a second."""
    spec = {
        "seed": seed,
        "env": {"id": "CartPole-v1"},
        "agent": {"type": "dqn", "network": {"hidden": [width, width]}},
        "stop": {"env_steps": 100_000},
    }
    started = time.monotonic()
    experiment_id = client.submit(spec)["id"]
    while not int(state.hget(Keys.of(experiment_id).state, "updates") or 0):
        if time.monotonic() - started > TIMEOUT_SECONDS:
            raise RuntimeError(f"the run made no update: {client.get(experiment_id)['message']}")
        time.sleep(_POLL_SECONDS)
    seconds = time.monotonic() - started
    time.sleep(1)  # the count includes the call in flight, which must be let finish
    client.cancel(experiment_id)
    reach(client, experiment_id, lambda experiment: experiment["state"] == "cancelled")
    return seconds
