"""How many environment steps the actors may take, and when the run stops taking any.

The learner sets a limit, which `replay.limiter` works out. Actors reserve steps below that limit.
"""

import time
from typing import NamedTuple

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.commands import Command
from replayforge.protocol.keys import RESERVED
from replayforge.protocol.messages import Counters, StopLimit
from replayforge.workers.replay.limiter import UNLIMITED
from replayforge.workers.transport.control_link import ControlLink

# `reserve_steps` returns the fields of a `Grant`. A new reservation replaces the actor's last one,
# also if an attempt that died had made it.
RESERVE_STEPS_LUA = f"""
local function reserve_steps(is_new, wanted, warmup_steps, total_steps, waited_seconds)
  local function count(field) return tonumber(redis.call('HGET', state, field) or 0) end
  if is_new then redis.call('HINCRBYFLOAT', state, 'actors_waited_seconds', waited_seconds) end
  local env_steps = count('env_steps')
  if env_steps >= tonumber(total_steps) then redis.call('HSETNX', state, 'stop', 'env_steps') end

  local stopped = redis.call('HEXISTS', state, 'stop')
  local others = count('reserved') - count('{RESERVED}' .. worker)
  local limit = math.min(total_steps, math.max(count('step_limit'), warmup_steps))
  local granted = stopped == 1 and 0 or math.max(0, math.min(wanted, limit - env_steps - others))
  redis.call('HSET', state, '{RESERVED}' .. worker, granted, 'reserved', others + granted)

  local woken = redis.call('XREVRANGE', wake, '+', '-', 'COUNT', 1)[1]
  return {{granted, env_steps + others, stopped, woken and woken[1] or '0-0'}}
end
"""


class Grant(NamedTuple):
    steps: int
    first_step: int  # how many steps the run has taken or reserved before these
    stopped: bool
    wake_cursor: bytes  # where `StepBudget.wait` starts to listen


class StepBudget:
    """Until the learner sets its first limit, only the warm-up steps are granted."""

    def __init__(self, link: ControlLink, spec: ExperimentSpec) -> None:
        self._connection = link.connection
        self._bounds = (spec.replay.warmup_steps, spec.stop.env_steps or UNLIMITED)
        self._waited_seconds = 0.0  # since the last reservation
        self._last_sent: tuple[int, ...] = ()

    def reservation(self, wanted_steps: int) -> tuple[float, ...]:
        """An actor's next arguments for `reserve_steps`, after `is_new`."""
        waited_seconds, self._waited_seconds = self._waited_seconds, 0.0
        return (wanted_steps, *self._bounds, waited_seconds)

    def wait(self, grant: Grant, seconds: float) -> None:
        """Blocks an actor until the limit has moved since `grant`, or for `seconds` at most."""
        if seconds:
            client, keys, started = self._connection.client, self._connection.keys, time.monotonic()
            client.xread({keys.wake: grant.wake_cursor}, block=round(seconds * 1000))
            self._waited_seconds += time.monotonic() - started

    def set_limit(self, limit: int, position: Counters, replay_size: int) -> None:
        """Sets the learner's limit on steps. Its progress travels in the same write."""
        sent = (limit, position.updates, replay_size, int(position.seconds))
        if sent != self._last_sent:
            self._last_sent = sent
            counters = self._connection.set_state(
                step_limit=limit,
                updates=position.updates,
                replay_size=replay_size,
                seconds=position.seconds,
            )
            self._connection.write(counters, self._wake_actors())

    def stop(self, limit: StopLimit) -> None:
        """Grants no more steps. Of several limits that are met, the run keeps the first."""
        keys = self._connection.keys
        self._connection.write(("HSETNX", keys.state, "stop", limit), self._wake_actors())

    def _wake_actors(self) -> Command:
        return ("XADD", self._connection.keys.wake, "MAXLEN", 1, "*", "", "")
