"""Hands calls to workers through Redis, and waits for their answers without holding a thread."""

import asyncio
import itertools
import logging
import secrets
import threading
import time
from contextlib import suppress
from typing import Any

from redis import Redis, RedisError
from starlette.concurrency import run_in_threadpool

from replayforge.protocol.control import RunControl
from replayforge.protocol.steps import Answer, Call, Step

ANSWER_SECONDS = 4.0  # below the 5 s at which some HTTP clients give up by default
_MAX_WAITING_BYTES = 256 * 2**20
_LISTEN_SECONDS = 1

logger = logging.getLogger(__name__)


class StepRelay:
    """Use it from one event loop. A thread reads the answers, for as long as any are awaited."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._key = f"replayforge:answers:{secrets.token_hex(8)}"
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Answer]] = {}
        self._waiting_bytes = 0
        self._lock, self._is_listening = threading.Lock(), False

    async def ask(self, experiment_id: str, worker: str, steps: list[Step]) -> Answer:
        """A worker that does not answer in time gives the refusal `busy`."""
        control, number = RunControl(self._redis, experiment_id), next(self._numbers)
        call = Call.model_construct(reply_to=self._key, number=number, steps=steps)
        encoded = call.model_dump_json().encode()
        if self._waiting_bytes > _MAX_WAITING_BYTES:
            return Answer(number=number, refusal="busy", message="too many steps are waiting")
        future = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._waiting_bytes += len(encoded)
        self._ensure_listening()
        try:
            if refusal := await run_in_threadpool(control.send_call, worker, encoded):
                return Answer(number=number, refusal=refusal)
            with suppress(TimeoutError):
                return await asyncio.wait_for(future, ANSWER_SECONDS)
            await run_in_threadpool(control.withdraw_call, worker, encoded)
            message = f"{worker} has not answered; it may be starting, or waiting for the learner"
        except RedisError:
            message = "Redis does not answer, or is full"
        finally:
            del self._waiting[number]
            self._waiting_bytes -= len(encoded)
        return Answer(number=number, refusal="busy", message=message)

    def _ensure_listening(self) -> None:
        with self._lock:
            if not self._is_listening:
                self._is_listening = True
                threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        while True:
            try:
                if found := self._next_answer():
                    if future := self._waiting.get(found.number):
                        future.get_loop().call_soon_threadsafe(_resolve, future, found)
                    continue
            except Exception as error:  # those who wait time out, and ask again
                logger.warning("Could not read the answers to steps: %r", error)
                time.sleep(_LISTEN_SECONDS)
            with self._lock:
                if not self._waiting:
                    self._is_listening = False
                    return

    def _next_answer(self) -> Answer | None:
        found: Any = self._redis.blpop([self._key], _LISTEN_SECONDS)
        return Answer.model_validate_json(found[1]) if found else None


def _resolve(future: asyncio.Future[Answer], answer: Answer) -> None:
    if not future.done():  # it may have timed out
        future.set_result(answer)
