"""Keeps each uploaded snapshot of code for as long as an experiment or a sweep needs it."""

import logging
import time
from functools import lru_cache

from replayforge.api_schema.parsing.problems import invalid
from replayforge.protocol.code_store import CodeStore
from replayforge.protocol.code_zip import CodeZip, InvalidCode
from replayforge.protocol.storage import ArtifactsUnavailable
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.settings import Settings
from replayforge.service.store.store import Store

KEEP_SECONDS = 24 * 3600  # from its last upload or submission, even if nothing names a snapshot
_RECHECK_SECONDS = 60  # a sweep asks for the same snapshot a thousand times

logger = logging.getLogger(__name__)


class CodeLibrary:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._files, self._store = CodeStore(settings.artifacts_location), store
        self._folder = DataFolder(settings.data_dir)
        self._claim_once = lru_cache(maxsize=16)(lambda code_id, _: self._claim(code_id))

    def add(self, code: CodeZip) -> None:
        """A repeat replaces the stored zip, which mends a damaged one."""
        code_id = code.id
        with self._folder.lock("code"):
            self._files.claim(code_id, self._store.installation_id())
            self._files.write(code_id, code.content)
            try:
                self._erase_unused()
            except (OSError, ArtifactsUnavailable) as error:  # the next upload tries again
                logger.warning("Could not erase unused code yet: %s", type(error).__name__)

    def read(self, code_id: str) -> bytes:
        return self._files.read(code_id)

    def claim(self, code_id: str) -> set[str]:
        """Keeps a snapshot for the spec that is about to name it, and returns its modules."""
        return self._claim_once(code_id, time.time() // _RECHECK_SECONDS)

    def _claim(self, code_id: str) -> set[str]:
        with self._folder.lock("code"):
            try:
                modules = CodeZip(self._files.read(code_id)).modules()
            except FileNotFoundError:
                raise invalid("code", f"no code has the id {code_id}; upload it again") from None
            except InvalidCode:
                raise invalid("code", f"the code {code_id} is damaged; upload it again") from None
            self._files.claim(code_id, self._store.installation_id())
        return modules

    def _erase_unused(self) -> None:
        installation = self._store.installation_id()
        for code_id in self._files.claimed_by(installation) - self._store.code_in_use():
            if time.time() - self._files.claimed_at(code_id, installation) > KEEP_SECONDS:
                self._files.release(code_id, installation)
