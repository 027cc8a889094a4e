import pytest

from benchmarks.search import method
from benchmarks.search.report import Comparison, Repeat
from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.sweeps import SweepSpec


def test_the_search_covers_the_grids_ranges_and_no_seed_is_used_twice():
    request = {"base": method.spec("inventory", 0, {}), "search": method.SEARCH}
    for path, dimension in validate(SweepSpec, request).resolved_space().items():
        assert (min(dimension.extremes), max(dimension.extremes)) == tuple(method.GRID[path][::2])
    seeds = [[x, *method.finalist_seeds(x), *method.scoring_seeds(x)] for x in method.SEEDS]
    seeds.append([method.search_seed(task, x) for task in method.TASKS for x in method.SEEDS])
    assert len(set().union(*seeds)) == sum(map(len, seeds)) and len(method.POINTS) == 27


@pytest.mark.parametrize(
    ("share", "ours", "misses"),
    [(0.4, [-11, -9.3], []), (0.41, [-9, -9], ["steps"]), (0.1, [-20, -0.5], ["score"])],
)
def test_a_search_may_be_two_percent_behind_however_noisy_it_is(share, ours, misses):
    assert Comparison("task", "pick", [Repeat(share, ours, [-10, -10])]).misses == misses
