"""The marks against d3rlpy, and the pinning of its runs."""

import os
import subprocess
import sys

import pytest

from benchmarks.offline.__main__ import pinned_threads
from benchmarks.offline.report import Comparison


@pytest.mark.parametrize(
    ("score", "seconds", "their_score", "is_met"),
    [
        (660, 100, 700, True),  # 960 of their 1,000 above random play, though 0.94 of their return
        (640, 100, 700, False),
        (900, 101, 700, False),
        (-310, 50, -400, False),
    ],
)
def test_the_mark_is_on_the_gain_over_random_play_and_on_time(score, seconds, their_score, is_met):
    ours = [{"score": score + x, "seconds": seconds + x} for x in (-40, 10, 30)]
    comparison = Comparison("iql", ours, [{"score": their_score, "seconds": 100}], random=-300)
    assert comparison.is_met == is_met
    assert ("MISSED" in comparison.row()) != is_met


def test_a_runs_processes_get_one_core_and_the_benchmark_keeps_its_own():
    cores = os.sched_getaffinity(0)
    command = [sys.executable, "-c", "import os; print(*os.sched_getaffinity(0))"]
    with pinned_threads(1) as threads:
        assert int(threads.submit(subprocess.check_output, command).result()) == min(cores)
    assert os.sched_getaffinity(0) == cores
