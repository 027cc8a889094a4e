import pytest

from benchmarks.speed.crowd import Load, scaled_percent


def test_only_the_steps_that_were_not_sent_are_added_on_paper():
    without_weights = Load(50_000, 10, 0, 0, 0)
    assert scaled_percent(Load(40_000, 20, 0, 0, 0), without_weights) == pytest.approx(20 + 12)
    assert scaled_percent(Load(101_000, 30, 0, 0, 0), without_weights) == 30
