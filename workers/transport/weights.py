"""The policy's way from the learner to the actors, within one budget of bytes for the run."""

import logging
from pathlib import Path
from typing import Any

from replayforge.protocol.commands import ALLOW_WRITES_IF_FULL
from replayforge.system.node_folder import NodeFolder
from replayforge.workers.runtime.errors import Interrupted
from replayforge.workers.transport.connection import RUN_IS_GONE
from replayforge.workers.transport.control_link import ControlLink
from replayforge.workers.transport.weight_cache import (
    NoCache,
    NodeCache,
    Published,
    Version,
    WeightCache,
)

log = logging.getLogger(__name__)

BYTES_PER_SECOND = 2**26  # that all the actors of a run may fetch together
_BURST_SECONDS = 1  # of that budget may be spent at once, and so wait in Redis's memory
_TURN_SPACING = 1.125  # turns leave some budget unspent, so that none is refused for coming late
_NOT_SHARED = "this actor cannot share weights with the others on its machine: %s"

NOW_LUA = """
local function now()
  local time = redis.call('TIME')
  return time[1] + time[2] / 1e6
end
"""

POLICY_VERSION_LUA = """
local function policy_version() return redis.call('HGET', state, 'policy_version') or '' end
"""

_PUBLISH = f"""
{NOW_LUA} {ALLOW_WRITES_IF_FULL}
redis.call('HSET', policy, 'version', ARGV[3], 'published_at', now(), 'weights', ARGV[4])
redis.call('HSET', state, 'policy_version', ARGV[3])
return 1
"""

# Two backlogs, in seconds of the budget, shrink as time passes. `spent` holds the fetches that were
# allowed, and limits a burst. `booked` is a queue of turns, which every caller joins at the end, so
# that all get weights equally often. Returns whether to fetch now, and the ms until the next turn.
_TAKE_TURN = f"""
{NOW_LUA} {ALLOW_WRITES_IF_FULL}
local stored, time = redis.call('HMGET', policy, 'counted_at', 'spent', 'booked'), now()
local passed = math.max(0, time - (stored[1] or time))
local spent = math.max(0, (stored[2] or 0) - passed)
local booked = math.max(0, (stored[3] or 0) - passed)
local cost = redis.call('HSTRLEN', policy, 'weights') * ARGV[3]
local is_allowed = spent <= {_BURST_SECONDS}
if is_allowed then spent = spent + cost end
local queue = booked + {_TURN_SPACING} * cost
redis.call('HSET', policy, 'counted_at', time, 'spent', spent, 'booked', queue)
return {{is_allowed and 1 or 0, math.floor(1000 * booked)}}
"""


class WeightPublisher:
    def __init__(self, link: ControlLink) -> None:
        self._connection = link.connection
        self._publish = link.connection.script(_PUBLISH, "policy", "state")

    def publish_graph(self, graph: bytes) -> None:
        """Call it before the first weights."""
        self._connection.write(("HSET", self._connection.keys.policy, "graph", graph))

    def publish(self, weights: bytes, updates: int) -> None:
        self._publish(str(Version(self._connection.worker.attempt, updates)), weights)


def node_cache(experiment_id: str, root: Path | None = None) -> WeightCache:
    try:
        return NodeCache(NodeFolder(experiment_id, root))
    except OSError as error:
        log.warning(_NOT_SHARED, error)
        return NoCache()


class WeightSource:
    """The actors that share a `cache` count as one. A `seconds_per_byte` of 0 lifts the budget."""

    def __init__(
        self,
        link: ControlLink,
        cache: WeightCache | None = None,
        seconds_per_byte: float = 1 / BYTES_PER_SECOND,
    ) -> None:
        self._connection = link.connection
        self._take_turn = link.connection.script(_TAKE_TURN, "policy")
        self._cache = cache or NoCache()
        self._seconds_per_byte = seconds_per_byte
        self._version = Version()
        self.published_at = 0.0  # of the weights that were last fetched, on Redis's clock

    @property
    def updates(self) -> int:
        """The learner's count of updates when it published the weights that were last fetched."""
        return self._version.updates

    def graph(self) -> bytes:
        return self._read("graph")[0]

    def fetch_if_changed(self, version: bytes) -> bytes | memoryview | None:
        """Newer weights than the last, if there are any to be had now. They are older than
        `version`, the learner's latest, while this node waits for its turn."""
        latest = Version.parse(version)
        if latest <= self._version:
            return None
        try:
            found = self._newest(latest)
        except OSError as error:
            log.warning(_NOT_SHARED, error)
            self.close()
            found = self._newest(latest)
        if found is None:
            return None
        self._version, self.published_at = found.version, found.at
        return found.weights

    def close(self) -> None:
        cache, self._cache = self._cache, NoCache()
        cache.close()

    def _newest(self, latest: Version) -> Published | None:
        # What an earlier attempt of the learner published may since have been rolled back.
        found = self._cache.read(newer_than=max(self._version, Version(latest.attempt, -1)))
        if (found and found.version >= latest) or not self._cache.claim_turn():
            return found
        is_allowed, wait_ms = self._take_turn(self._seconds_per_byte)
        if is_allowed:
            text, at, weights = self._read("version", "published_at", "weights")
            found = Published(Version.parse(text), float(at), weights)
            self._cache.write(found)
        self._cache.set_next_turn(wait_ms / 1000)
        return found

    def _read(self, *fields: str) -> list[bytes]:
        values: Any = self._connection.client.hmget(self._connection.keys.policy, fields)
        if None in values:
            raise Interrupted(RUN_IS_GONE)
        return values
