from replayforge.api_schema.datasets import Dataset
from replayforge.service.lifecycle.records import now


def new_dataset(store, name="some", owner="admin"):
    """A record alone, with no files."""
    summary = {"format": "npz", "steps": 1, "episodes": 1, "returns": None, "stored_bytes": 1}
    dataset = Dataset(
        id=store.datasets.reserve(), name=name, owner=owner, created_at=now(), arrays={}, **summary
    )
    assert store.datasets.publish(dataset)
    return dataset.id
