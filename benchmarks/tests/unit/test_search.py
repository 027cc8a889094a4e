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
    assert len(set().union(*seeds)) == sum(map(len, seeds)) and len(method.POINTS) == 27


@pytest.mark.parametrize(
    ("share", "ours", "misses"),
    [(0.4, [7, 11], []), (0.41, [10, 10], ["steps"]), (0.1, [7, 9], ["score"])],
)
def test_a_search_may_be_one_standard_error_behind(share, ours, misses):
    assert Comparison("task", "pick", [Repeat(share, ours, [10, 10])]).misses == misses
