"""The policy's way from the learner to the actors. A version is `attempt:updates`."""

from replayforge.workers.runtime.errors import Interrupted
from replayforge.workers.transport.connection import RUN_IS_GONE
from replayforge.workers.transport.control_link import ControlLink

POLICY_VERSION_LUA = """
local function policy_version() return redis.call('HGET', state, 'policy_version') or '' end
"""


class WeightPublisher:
    def __init__(self, link: ControlLink) -> None:
        self._connection = link.connection

    def publish_graph(self, graph: bytes) -> None:
        """Call it before the first weights."""
        self._connection.write(("HSET", self._connection.keys.policy, "graph", graph))

    def publish(self, weights: bytes, updates: int) -> None:
        connection = self._connection
        connection.write(
            ("HSET", connection.keys.policy, "weights", weights),
            connection.set_state(policy_version=f"{connection.worker.attempt}:{updates}"),
        )


class WeightSource:
    def __init__(self, link: ControlLink) -> None:
        self._connection = link.connection
        self._version = b""

    @property
    def updates(self) -> int:
        """The learner's count of updates when it published the weights that were last fetched."""
        return int(self._version.partition(b":")[2] or 0)

    def graph(self) -> bytes:
        return self._read("graph")

    def fetch_if_changed(self, version: bytes) -> bytes | None:
        """Any other version counts, since a restarted learner's may have fewer updates."""
        if version == self._version:
            return None
        self._version = version
        return self._read("weights")

    def _read(self, field: str) -> bytes:
        value = self._connection.client.hget(self._connection.keys.policy, field)
        if not isinstance(value, bytes):
            raise Interrupted(RUN_IS_GONE)
        return value
