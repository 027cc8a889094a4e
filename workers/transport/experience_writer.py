"""An actor's end of the experience stream."""

from typing import NamedTuple

import redis

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.commands import ALLOW_WRITES_IF_FULL
from replayforge.workers.replay.chunk import Chunk
from replayforge.workers.runtime.errors import RedisFull
from replayforge.workers.transport.connection import SEQUENCE_LUA
from replayforge.workers.transport.control_link import HAS_CONTROLLER_LUA, ControlLink
from replayforge.workers.transport.step_budget import RESERVE_STEPS_LUA, Grant, StepBudget
from replayforge.workers.transport.weights import NOW_LUA, POLICY_VERSION_LUA

# An entry's id is the number of rows up to its end, so every learner numbers the rows alike.
_APPEND_CHUNK_LUA = """
local function append_chunk(payload, rows, steps, episodes, return_sum,
                            policy_updates, published_at)
  if tonumber(rows) == 0 then return end
  local function plus(field, more) return (redis.call('HGET', state, field) or 0) + more end
  redis.call('XADD', chunks, string.format('%d-0', plus('rows', rows)),
             'env_steps', plus('env_steps', steps), 'episodes', plus('episodes', episodes),
             'policy_updates', policy_updates, 'chunk', payload)
  redis.call('HINCRBY', state, 'rows', rows)
  redis.call('HINCRBY', state, 'env_steps', steps)
  if tonumber(episodes) > 0 then
    redis.call('HINCRBY', state, 'episodes', episodes)
    redis.call('HINCRBYFLOAT', state, 'return_sum', return_sum)
  end
  if tonumber(published_at) > 0 then
    redis.call('HINCRBY', state, 'policy_steps', steps)
    redis.call('HINCRBYFLOAT', state, 'policy_age_sum', steps * math.max(0, now() - published_at))
  end
end
"""

# The append must be the first write: a full Redis then refuses the whole script.
_EXCHANGE = f"""
{SEQUENCE_LUA} {NOW_LUA} {_APPEND_CHUNK_LUA} {RESERVE_STEPS_LUA}
{POLICY_VERSION_LUA} {HAS_CONTROLLER_LUA}
local sequence, last = tonumber(ARGV[3]), last_sequence('exchange')
if sequence < last then return false end
local is_new = sequence > last
if is_new then append_chunk(unpack(ARGV, 4, 10)) end
{ALLOW_WRITES_IF_FULL}
set_sequence('exchange', sequence)
return {{policy_version(), has_controller(), unpack(reserve_steps(is_new, unpack(ARGV, 11)))}}
"""


class ExchangeReply(NamedTuple):
    grant: Grant
    policy_version: bytes  # empty until the learner has published weights
    has_controller: bool


class ExperienceWriter:
    def __init__(self, link: ControlLink, spec: ExperimentSpec) -> None:
        self.budget = StepBudget(link, spec)
        self._script = link.connection.script(_EXCHANGE, "state", "chunks", "wake", "lease")
        self._sequence = 1

    def exchange(
        self,
        chunk: Chunk | None,
        returns: list[float],
        wanted_steps: int,
        policy_updates: int = 0,
        published_at: float = 0.0,
    ) -> ExchangeReply:
        """Appends `chunk` and reserves the next steps, in one atomic round trip.

        `returns` are those of the episodes that ended in `chunk`. `policy_updates` and
        `published_at` date the weights that collected it, if there were any. A full Redis takes
        nothing, and `RedisFull` is raised.
        """
        payload, rows, steps = (chunk.encode(), chunk.rows, chunk.steps) if chunk else (b"", 0, 0)
        policy = (policy_updates, published_at)
        appended = (payload, rows, steps, len(returns), float(sum(returns)), *policy)
        reserved = self.budget.reservation(wanted_steps)
        try:
            version, has_controller, *grant = self._script(self._sequence, *appended, *reserved)
        except redis.OutOfMemoryError as error:
            raise RedisFull("Redis has reached its maxmemory") from error
        self._sequence += 1
        return ExchangeReply(Grant(*grant), version, has_controller)
