"""What a controller and its fork server say to each other, over Unix packet sockets.

A `Request` goes to the server's standard input with two file descriptors: a channel, and the
worker's output. On the channel the fork says `FORKED`, and waits for `START`, so no worker runs
that its controller has not recorded. The server then says `EXITED`. It refuses a request by
closing the channel.
"""

import json
from typing import NamedTuple, Self

MAX_BYTES = 2**16
FORKED, EXITED = b"forked", b"exited"  # with a pid, and an exit code
START = b"start"


class Request(NamedTuple):
    arguments: list[str]  # to `python`, as for a new process
    variables: dict[str, str]  # added to the environment; no library may read them as it loads

    def encode(self) -> bytes:
        return json.dumps(self).encode()

    @classmethod
    def decode(cls, message: bytes) -> Self:
        return cls(*json.loads(message))


def encode(word: bytes, number: int) -> bytes:
    return b"%b %d" % (word, number)


def decode(message: bytes) -> tuple[bytes, int]:
    word, number = message.split()
    return word, int(number)
