"""Numbers from `info`, as environments really give them."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replayforge.workers.envs.info import EARLIER_INFOS, InfoTally, as_number, numeric_keys

BY_NUMPY = {"sum": np.sum, "mean": np.mean, "last": lambda x: x[-1], "min": np.min, "max": np.max}
FORMS = [float, np.float64, lambda x: np.array([x]), lambda x: np.array([[x]]), lambda x: [x]]
NOT_NUMBERS = [
    math.nan,
    -math.inf,
    "3",
    b"3",
    [1, 2],
    np.zeros(0),
    {"a": 1},
    1j,
    10**400,
    [[1], []],
]


def tally(reductions, infos):
    result = InfoTally(reductions)
    for info in infos:
        result.add(info)
    return result


@given(
    st.lists(st.tuples(st.floats(-1e6, 1e6), st.sampled_from(FORMS)), min_size=1),
    st.lists(st.sampled_from([None, *NOT_NUMBERS])),
    st.randoms(),
)
def test_each_reduction_agrees_with_numpy_over_the_steps_that_give_a_number(given_, junk, random):
    infos = [dict.fromkeys(BY_NUMPY, form(x)) for x, form in given_]
    for extra in [{}, *(dict.fromkeys(BY_NUMPY, value) for value in junk)]:
        infos.insert(random.randint(0, len(infos)), extra)
    result, values = tally({name: name for name in BY_NUMPY}, infos), [x for x, _ in given_]
    expected = {name: reduce(values) for name, reduce in BY_NUMPY.items()}
    assert result.numbers() == pytest.approx(expected, abs=1e-6)
    assert bool(result.unreadable) == any(value is not None for value in junk)


@pytest.mark.parametrize(
    "one", [True, np.True_, np.array(True), np.uint8(1), np.float16(1), Decimal(1), Fraction(1)]
)
def test_booleans_and_other_kinds_of_number_count(one):
    assert (as_number(one), type(as_number(one))) == (1, float)


def test_only_a_sum_of_nothing_is_zero_and_only_if_nothing_was_unreadable():
    reductions = {"fine": "sum", "stock": "last", "cost": "sum"}
    assert tally(reductions, [{"cost": math.nan}, {}]).numbers() == {"fine": 0}


def test_a_dotted_key_is_itself_or_else_nested():
    info = {"a.b": 1, "a": {"b": 2, "c": {"d": 3}, "e": "text"}, 7: 4}
    assert tally({"a.b": "sum", "a.c.d": "max"}, [info]).numbers() == {"a.b": 1, "a.c.d": 3}
    assert set(numeric_keys(info)) == {"a.b", "a.c.d"}


def test_the_steps_within_a_repeated_action_all_count():
    info = {"cost": 4, "stock": 4, EARLIER_INFOS: [{"cost": 1, "stock": 1}, {"cost": 2}]}
    assert tally({"cost": "sum", "stock": "last"}, [info]).numbers() == {"cost": 7, "stock": 4}
