"""A network namespace that only the learner replicas of one run share.

TensorFlow's gRPC server runs any operation for anyone who reaches its TCP port. It takes no
credentials, and cannot listen on a Unix socket.

Run as a script, this file makes the namespace, and holds it until its standard input closes.
"""

import ctypes
import errno
import fcntl
import functools
import os
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

VARIABLE = "REPLAYFORGE_NAMESPACE_FILES"  # inherited file descriptors, comma-separated
REFUSAL_VARIABLE = "REPLAYFORGE_NAMESPACE_REFUSAL"  # why no namespace could be made
_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_READY = "made\n"


class NamespaceRefused(Exception):
    """This system does not let this user make a network namespace."""


@contextmanager
def create() -> Iterator[list[int]]:
    """Yields file descriptors for replicas to inherit. The namespace lives while a replica does."""
    command, pipe = [sys.executable, "-I", "-S", __file__], subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as holder,
        ExitStack() as stack,
    ):
        assert holder.stdout
        if (answer := holder.stdout.readline()) != _READY:
            raise NamespaceRefused(
                answer.strip() or "the process that makes the namespace was killed"
            )
        files = [Path(f"/proc/{holder.pid}/ns/{kind}") for kind in ("user", "net")]
        if files[0].samefile("/proc/self/ns/user"):
            del files[0]
        yield [stack.enter_context(file.open("rb")).fileno() for file in files]


def join_if_given() -> None:
    """Moves this thread and its future threads into the namespace. Call before starting threads.

    Sockets of native code, which are gRPC's and NCCL's, then live there. Python's own sockets and
    child processes stay on the machine's network, so that Redis and S3 can be reached.
    """
    if not (listed := os.environ.pop(VARIABLE, None)):
        return
    *user, network = map(int, listed.split(","))
    for descriptor in user:
        _enter(descriptor)
    outside = ThreadPoolExecutor(1)
    outside.submit(lambda: None).result()  # start its thread now, outside the namespace
    _enter(network)
    for owner, name in (
        (socket, "getaddrinfo"),
        (socket.socket, "__init__"),
        (subprocess.Popen, "__init__"),
    ):
        setattr(owner, name, _run_outside(outside, getattr(owner, name)))


def _run_outside(outside: ThreadPoolExecutor, function: Callable[..., Any]) -> Callable[..., Any]:
    """Runs `function` outside the namespace, a thread per call, so slow DNS blocks no others."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        outcome: Future[Any] = Future()

        def run() -> None:
            try:
                outcome.set_result(function(*arguments, **keywords))
            except BaseException as error:
                outcome.set_exception(error)

        outside.submit(threading.Thread(target=run, daemon=True).start).result()
        return outcome.result()

    return call


def _enter(descriptor: int) -> None:
    _system_call("setns", descriptor, 0)
    os.close(descriptor)


def _system_call(name: str, *arguments: int) -> None:
    """Calls libc, because `os.setns` and `os.unshare` exist only from Python 3.12."""
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _unshare() -> None:
    """Makes the namespace. Root skips the user namespace, which would cost it file access."""
    user, group = os.geteuid(), os.getegid()
    _system_call("unshare", _CLONE_NEWNET | (_CLONE_NEWUSER if user else 0))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


if __name__ == "__main__":
    try:
        _unshare()
    except OSError as error:
        is_at_limit = error.errno == errno.ENOSPC
        print("the system's limit on namespaces is reached" if is_at_limit else error.strerror)
    else:
        print(_READY, end="", flush=True)
        sys.stdin.read()
