"""An actor's end of the stream: append what was collected, and reserve what to collect next."""

import time
from typing import NamedTuple

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.commands import EVEN_IF_FULL
from replayforge.workers.replay.chunk import Chunk
from replayforge.workers.replay.limiter import UNLIMITED
from replayforge.workers.transport.link import Link

# An entry's id is the number of rows up to its end, so every learner numbers rows alike.
_EXCHANGE = f"""
local state, chunks, wake, lease = KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local ticket, payload, return_sum = tonumber(ARGV[3]), ARGV[4], ARGV[5]
local rows, steps, episodes = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local wanted, warmup, budget = tonumber(ARGV[9]), tonumber(ARGV[10]), tonumber(ARGV[11])
local policy_updates, waited = ARGV[12], ARGV[13]
local function count(field) return tonumber(redis.call('HGET', state, field) or 0) end

-- Tickets make a retried call count once, even if its first copy arrives after later calls.
local tickets = 'ticket:' .. worker .. ':' .. attempt
local last_ticket = tonumber(redis.call('HGET', fences, tickets) or 0)
if ticket < last_ticket then return false end

-- XADD goes first: a full Redis refuses it, and so all.
if rows > 0 and ticket > last_ticket then
  redis.call('XADD', chunks, string.format('%d-0', count('rows') + rows),
             'env_steps', count('env_steps') + steps, 'episodes', count('episodes') + episodes,
             'policy_updates', policy_updates, 'chunk', payload)
  redis.call('HINCRBY', state, 'rows', rows)
  redis.call('HINCRBY', state, 'env_steps', steps)
  redis.call('HINCRBY', state, 'episodes', episodes)
  redis.call('HINCRBYFLOAT', state, 'return_sum', return_sum)
end
{EVEN_IF_FULL}
redis.call('HSET', fences, tickets, ticket)
if ticket > last_ticket then redis.call('HINCRBYFLOAT', state, 'actors_waited_seconds', waited) end
if count('env_steps') >= budget then redis.call('HSETNX', state, 'stop', 'env_steps') end

-- A new reservation replaces the actor's last one, also that of an attempt that died.
local stopped = redis.call('HEXISTS', state, 'stop')
local others = count('reserved') - count('reserved:' .. worker)
local taken = count('env_steps') + others
local limit = math.min(budget, math.max(count('step_limit'), warmup))
local granted = stopped == 1 and 0 or math.max(0, math.min(wanted, limit - taken))
redis.call('HSET', state, 'reserved:' .. worker, granted, 'reserved', others + granted)

local woken = redis.call('XREVRANGE', wake, '+', '-', 'COUNT', 1)[1]
return {{granted, taken, stopped, redis.call('EXISTS', lease),
        redis.call('HGET', state, 'policy_version') or '', woken and woken[1] or '0-0'}}
"""


class Grant(NamedTuple):
    steps: int
    first_step: int  # how many steps the run has taken or reserved before these
    stopped: bool
    has_controller: bool
    policy_version: bytes
    wake_cursor: bytes


class ExperienceWriter:
    def __init__(self, link: Link, spec: ExperimentSpec) -> None:
        keys = link.keys
        self._link = link
        self._limits = (spec.replay.warmup_steps, spec.stop.env_steps or UNLIMITED)
        self._script = link.fenced_script(
            _EXCHANGE, [keys.state, keys.chunks, keys.wake, keys.lease]
        )
        self._sequence = 1
        self.policy_version = b""  # the one that the actor holds, and so that of the next chunk
        self._waited_seconds = 0.0  # since the last exchange

    def exchange(self, chunk: Chunk | None, returns: list[float], wanted_steps: int) -> Grant:
        """`returns` are those of the episodes that ended in `chunk`. A full Redis takes nothing,
        and raises `OutOfMemoryError`."""
        payload, rows, steps = (chunk.encode(), chunk.rows, chunk.steps) if chunk else (b"", 0, 0)
        counts = (float(sum(returns)), rows, steps, len(returns), wanted_steps)
        notes = (int(self.policy_version.partition(b":")[2] or 0), self._waited_seconds)
        grant = Grant(*self._script(self._sequence, payload, *counts, *self._limits, *notes))
        self._sequence += 1
        self._waited_seconds = 0.0
        return grant

    def wait(self, grant: Grant, seconds: float) -> None:
        """Returns as soon as anything has happened since `grant` that could change it."""
        if seconds:
            link, started = self._link, time.monotonic()
            link.client.xread({link.keys.wake: grant.wake_cursor}, block=round(seconds * 1000))
            self._waited_seconds += time.monotonic() - started
