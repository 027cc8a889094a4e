from replayforge.service.backends.base import WorkerObservation
from replayforge.service.backends.local import LocalBackend


class Idle(LocalBackend):
    """A backend whose workers do nothing until they are stopped."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._alive = set()

    def launch(self, record, workers):
        self._alive.update(workers)

    def observe(self, worker):
        return WorkerObservation(is_alive=worker in self._alive)

    def stop(self, worker, force):
        self._alive.discard(worker)
