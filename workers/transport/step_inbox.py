"""A worker's end of the calls from outside simulators."""

from collections.abc import Iterable
from typing import Any

from replayforge.protocol.steps import EXPIRY_SECONDS, Answer, Call
from replayforge.workers.transport.control_link import ControlLink


class StepInbox:
    """Redis also lists the worker's open episodes, so that a later attempt can go on with them."""

    def __init__(self, link: ControlLink) -> None:
        self._connection = link.connection
        self._calls = link.connection.keys.calls(link.worker.name)
        self._episodes, self._prefix = link.connection.keys.episodes, f"{link.worker.name}:"

    def take(self, wait_seconds: float) -> Call | None:
        client = self._connection.client
        found: Any = (
            (client.blpop([self._calls], wait_seconds) or (None, None))[1]
            if wait_seconds
            else client.lpop(self._calls)
        )
        return Call.model_validate_json(found) if found else None

    def answer(
        self, call: Call, answer: Answer, opened: Iterable[str] = (), closed: Iterable[str] = ()
    ) -> None:
        self._connection.write(
            *(("SADD", self._episodes, self._prefix + episode) for episode in opened),
            *(("SREM", self._episodes, self._prefix + episode) for episode in closed),
            ("RPUSH", call.reply_to, answer.model_dump_json(exclude_defaults=True)),
            ("EXPIRE", call.reply_to, EXPIRY_SECONDS),
        )

    def note_masks(self) -> None:
        self._connection.write(self._connection.set_state(has_seen_masks=1))

    def close_episodes(self, episodes: Iterable[str]) -> None:
        self._connection.write(*(("SREM", self._episodes, self._prefix + x) for x in episodes))

    def open_episodes(self) -> list[str]:
        members: Any = self._connection.client.smembers(self._episodes)
        names = (member.decode() for member in members)
        return [name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix)]
