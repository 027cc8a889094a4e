"""The memory estimate against peaks that `python -m benchmarks.speed.memory` measured."""

import json
from contextlib import closing

import pytest

from harness.memory_cases import CASES
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.probe.preflight import Preflight

IDLE_REDIS_MIB = 3  # no estimate counts an empty server
PARTS = ("learner", "actor", "evaluator", "redis")
PEAK_MIB = {
    "batch": (2867, 87, 101, 8),
    "deep": (1787, 219, 591, 162),
    "ensemble": (1807, 243, 537, 162),
    "images": (1891, 156, 334, 97),
    "quantiles": (3248, 85, 91, 5),
    "replicas": (1489, 162, 338, 102),
    "samples": (1802, 85, 93, 5),
    "sequences": (1995, 92, 117, 13),
    "shifts": (1904, 111, 161, 53),
    "small": (919, 83, 85, 3),
    "twins-batch": (1408, 85, 94, 5),
    "twins": (2340, 253, 867, 226),
    "wide": (2213, 290, 819, 226),
}


@pytest.mark.parametrize("case", PEAK_MIB)
def test_the_estimate_is_above_the_measured_peak_by_at_most_30_percent(case):
    spec = ExperimentSpec.model_validate_json(json.dumps(CASES[case]))
    with closing(Preflight(spec, lambda warning: None)) as preflight:
        preflight.check_env(seed=lambda index: index)
    estimate = preflight.memory().model_dump()
    for part, peak in zip(PARTS, PEAK_MIB[case], strict=True):
        slack = IDLE_REDIS_MIB * (part == "redis")
        assert peak - slack <= estimate[f"{part}_bytes"] / 2**20 <= 1.3 * peak + slack, part
