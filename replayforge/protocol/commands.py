"""Runs several Redis commands atomically in Lua. Unlike a transaction, this works on a full Redis.

Use it only for writes that are small or that replace a value. Chunks of steps must wait for room.
"""

from collections.abc import Iterable, Sequence

Argument = bytes | str | int | float
Command = Sequence[Argument]

# Lets the rest of a script run on a full Redis, which checks only a script's first write, and never
# refuses an UNLINK.
ALLOW_WRITES_IF_FULL = "redis.call('UNLINK', KEYS[1] .. ':none')\n"

# The script needs at least one key, and a local `at`: where in ARGV the `words_of` commands start.
RUN_COMMANDS = f"""
{ALLOW_WRITES_IF_FULL}
while at <= #ARGV do
  local length = tonumber(ARGV[at])
  redis.call(unpack(ARGV, at + 1, at + length))
  at = at + length + 1
end
return 1
"""


def flatten_commands(commands: Iterable[Command]) -> list[Argument]:
    return [word for command in commands for word in (len(command), *command)]


def set_fields(key: str, values: dict[str, Argument]) -> Command:
    return ("HSET", key, *(word for pair in values.items() for word in pair))
