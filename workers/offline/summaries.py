"""Checks datasets by their summaries alone, for `validate` against a remote controller."""

from collections.abc import Mapping

from replayforge.api_schema.datasets import DatasetSummary
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.datasets.stored import Manifest, StoredDataset
from replayforge.workers.offline.rows import RowConverter


class _SummaryOnly(StoredDataset):
    def __init__(self, summary: DatasetSummary) -> None:
        self._summary = summary

    def manifest(self) -> Manifest:
        return Manifest(parts=0, summary=self._summary)


def check_summaries(
    summaries: Mapping[str, DatasetSummary], spec: ExperimentSpec, environment: EnvironmentSpec
) -> None:
    """Raises `DatasetMismatch` for a missing array or a wrong shape, as `load_datasets` would."""
    for field, dataset_id in spec.data.ids().items():
        converter = RowConverter(
            field, dataset_id, _SummaryOnly(summaries[dataset_id]), spec, environment
        )
        if field != "data.examples":
            converter.require_steps()
        converter.require_observations()
