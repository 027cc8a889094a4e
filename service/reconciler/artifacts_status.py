"""What a reconciler knows of the artifacts' store, as against one run's files in it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from replayforge.protocol.storage import ArtifactsUnavailable, check_access, retry_for, retrying

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_CHECK_SECONDS = 2.0


class SharedArtifacts:
    """During an outage only a thread asks the store, so that no pass waits for a timeout."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.error: str | None = None  # says what runs wait for, while an outage lasts
        self._has_answered = threading.Event()

    def begin_pass(self) -> None:
        if self._has_answered.is_set():
            self._has_answered.clear()
            self.error = None

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            with retrying(retry_for(_RETRY_SECONDS)):
                yield
        except ArtifactsUnavailable as error:
            self.error = f"Waits for the artifacts' store: {error}"
            logger.warning("%s", self.error)
            threading.Thread(target=self._await_answer, daemon=True).start()

    def _await_answer(self) -> None:
        with suppress(Exception), retrying(retry_for(0)):  # the next pass meets a lasting error
            while True:
                time.sleep(_CHECK_SECONDS)
                with suppress(ArtifactsUnavailable):
                    check_access(self.url)
                    break
        self._has_answered.set()
