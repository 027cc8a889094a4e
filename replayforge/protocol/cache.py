"""How a learner is told where to keep compiled graphs. Without a folder it keeps none."""

FOLDER_VARIABLE = "REPLAYFORGE_WORKER_CACHE_DIR"
BYTES_VARIABLE = "REPLAYFORGE_WORKER_CACHE_BYTES"
DEFAULT_BYTES = 256 * 2**20


def variables(folder: str, max_bytes: int) -> dict[str, str]:
    return {FOLDER_VARIABLE: folder, BYTES_VARIABLE: str(max_bytes)}
