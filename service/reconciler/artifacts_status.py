"""Whether the artifacts' store answers. While it does not, no run starts or is erased."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from replayforge.protocol.storage import ArtifactsUnavailable, check_access, retry_for, retrying

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_CHECK_SECONDS = 2.0


class ArtifactsStatus:
    """During an outage only a background thread polls the store, so no pass waits for a timeout."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.error: str | None = None  # the message that waiting runs show during an outage
        self._has_answered = threading.Event()

    def begin_pass(self) -> None:
        if self._has_answered.is_set():
            self._has_answered.clear()
            self.error = None

    @contextmanager
    def recording_outage(self) -> Iterator[None]:
        try:
            with retrying(retry_for(_RETRY_SECONDS)):
                yield
        except ArtifactsUnavailable as error:
            self.error = f"Waits for the artifacts' store: {error}"
            logger.warning("%s", self.error)
            threading.Thread(target=self._await_answer, daemon=True).start()

    def _await_answer(self) -> None:
        with suppress(Exception), retrying(retry_for(0)):  # the next pass reports other errors
            while True:
                time.sleep(_CHECK_SECONDS)
                with suppress(ArtifactsUnavailable):
                    check_access(self.url)
                    break
        self._has_answered.set()
