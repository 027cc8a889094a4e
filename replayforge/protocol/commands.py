"""Several Redis commands as one atomic step, which a full Redis runs too, unlike a transaction.

All that goes this way is small or replaces what was there. Only chunks wait for room.
"""

from collections.abc import Iterable, Sequence

Argument = bytes | str | int | float
Command = Sequence[Argument]

# A full Redis refuses a script only at its first write, and never a write that frees memory.
EVEN_IF_FULL = "redis.call('UNLINK', KEYS[1] .. ':none')\n"

# It needs a key, and a local `at`: the place in ARGV from which `words_of` fills it.
RUN_COMMANDS = f"""
{EVEN_IF_FULL}
while at <= #ARGV do
  local length = tonumber(ARGV[at])
  redis.call(unpack(ARGV, at + 1, at + length))
  at = at + length + 1
end
return 1
"""


def words_of(commands: Iterable[Command]) -> list[Argument]:
    return [word for command in commands for word in (len(command), *command)]


def set_fields(key: str, values: dict[str, Argument]) -> Command:
    return ("HSET", key, *(word for pair in values.items() for word in pair))
