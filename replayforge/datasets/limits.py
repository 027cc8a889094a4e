"""What an upload may unpack to."""

DEFAULT_MAX_BYTES = 4 * 2**30
MAX_ENTRIES = 50_000_000  # along an array's first axis; each costs memory however small it is
MAX_ARRAYS = 256
MAX_LISTED = 1000  # names of unused arrays in a dataset's record


class BadDataset(ValueError):
    """The file is at fault. The message says how."""


class DatasetTooLarge(BadDataset):
    pass


class Allowance:
    """Is charged the size that a file declares for a part, before the part is read."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._spent = 0

    def charge(self, name: str, size: int) -> None:
        self._spent += size
        if self._spent > self._max_bytes:
            raise DatasetTooLarge(
                f"with {name} the dataset unpacks to {self._spent} bytes, and the limit is "
                f"{self._max_bytes} (REPLAYFORGE_MAX_DATASET_BYTES)"
            )
