"""Keeps the update's XLA executable in the build cache.

TensorFlow can load executables from a folder, and checks that their HLO is the one that it needs.
But it has no checksums and no limit on size, and knows nothing of versions or processors. So it
gets a folder of this process's own, with only what the cache holds for this graph and compiler.
"""

import logging
import os
import re
import shutil
from contextlib import suppress
from typing import Self

import numpy as np
import safetensors.numpy

from replayforge.protocol.messages import WorkerId
from replayforge.system.node_folder import NodeFolder, default_root
from replayforge.workers.learner.build_cache import BuildCache
from replayforge.workers.learner.graph_keys import (
    XLA_FOLDER_FLAG,
    ConcreteFunction,
    digest,
    graph_key,
)
from replayforge.workers.learner.hooks.base import Hook
from replayforge.workers.learner.trainer import TrainResult

log = logging.getLogger(__name__)

_FLAGS = "TF_XLA_FLAGS"
_MIN_FREE_BYTES = 2**25  # TensorFlow fails a compilation whose result it cannot write
_PLAIN_PATH = re.compile(r"[\w./-]+")  # the flags' syntax takes no other


class XlaCache(Hook):
    """It saves after the first call with updates, since some updates are compiled only then."""

    def __init__(self, cache: BuildCache, folder: NodeFolder, unproven: str) -> None:
        self._cache, self._folder, self._unproven = cache, folder, unproven
        self._key: str | None = None
        self._restored: set[str] = set()

    @classmethod
    def start(cls, cache: BuildCache, worker: WorkerId) -> Self | None:
        """Must run before any TensorFlow operation, which reads the flags once."""
        flags, root = os.environ.get(_FLAGS, ""), default_root()
        is_flag_file = flags.strip() and not flags.strip().startswith("-")
        if is_flag_file or XLA_FOLDER_FLAG in flags or not _PLAIN_PATH.fullmatch(str(root)):
            return None
        # This entry stays if the learner dies before an update. Should saving or loading the
        # executable be the cause, the next attempt gets by without them.
        unproven = digest("unproven", worker.experiment_id)
        if cache.get(unproven) is not None:
            cache.discard(unproven)
            return None
        with suppress(OSError):
            if shutil.disk_usage(root).free > _MIN_FREE_BYTES and cache.put(unproven, b""):
                folder = NodeFolder(f"xla-{worker.experiment_id}-{worker.attempt}", root)
                os.environ[_FLAGS] = f"{flags} {XLA_FOLDER_FLAG}={folder.path}"
                return cls(cache, folder, unproven)
        return None

    def restore(self, update: ConcreteFunction) -> None:
        """Call it before the update is compiled."""
        place = {id(handle): index for index, handle in enumerate(update.captured_inputs)}
        variables = sorted(update.variables, key=lambda x: place.get(id(x.handle), -1))
        # TensorFlow names its file after the function too.
        self._key = graph_key(update, "xla", update.name, inputs=variables)
        if self._key and (entry := self._cache.get(self._key)):
            for name, content in safetensors.numpy.load(entry).items():
                (self._folder.path / name).write_bytes(content.tobytes())
                self._restored.add(name)

    def on_outcome(self, outcome: TrainResult) -> None:
        if not self._unproven:
            return
        self._cache.discard(self._unproven)
        self._unproven, paths = "", list(self._folder.path.glob("*.pb"))
        if self._key and {path.name for path in paths} - self._restored:
            files = {path.name: np.fromfile(path, np.uint8) for path in paths}
            self._cache.put(self._key, safetensors.numpy.save(files))
        elif self._restored:
            log.info("the compiled update came from the cache")
        for path in paths:
            path.unlink()

    def close(self) -> None:
        self._folder.leave()
