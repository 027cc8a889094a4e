"""The rate limiter's arithmetic."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.replay.limiter import RateLimiter, chunk_steps
from tests.support.specs import resolve


@given(
    ratio=st.sampled_from([0.01, 0.3, 1, 7, 32, 1000]),
    batch_size=st.integers(1, 512),
    updates_per_call=st.integers(1, 64),
    warmup=st.integers(0, 300),
    turns=st.lists(st.tuples(st.booleans(), st.integers(1, 10_000)), min_size=30, max_size=60),
)
def test_the_limiter_never_leaves_both_sides_waiting(
    ratio, batch_size, updates_per_call, warmup, turns
):
    spec = ExperimentSpec.model_validate(
        {
            "env": {"id": "Any-v0"},
            "agent": {"type": "dqn", "batch_size": batch_size},
            "replay": {"samples_per_insert": ratio, "warmup_steps": warmup},
            "stop": {"seconds": 1},
        }
    )
    steps = updates = 0
    limiter = RateLimiter(spec, updates_per_call)
    for actors_turn, speed in turns:
        room = limiter.step_limit(steps, updates, starved=False) - steps
        owed = limiter.updates_owed(steps, updates)
        assert room > 0 or owed > 0
        steps += min(room, speed) if actors_turn else 0
        updates += 0 if actors_turn else min(owed, updates_per_call)
        fair = max(0, steps - warmup) * ratio / batch_size
        lead = 2 * updates_per_call + max(64 * ratio / batch_size, 4) + 2 * ratio / batch_size
        assert fair - lead <= updates <= fair + 1e-6


@pytest.mark.parametrize(
    ("replay", "envs", "steps"),
    [
        ({"samples_per_insert": 32}, 4, 64),
        ({"samples_per_insert": 32}, 16, 128),
        ({"samples_per_insert": 1}, 3, 255),  # whole rounds, worth four updates at most
        ({"samples_per_insert": 0.01}, 4, 1024),
        ({"samples_per_insert": None}, 256, 2048),
        ({"samples_per_insert": None, "capacity": 2000}, 4, 500),
    ],
)
def test_chunks_are_long_only_where_updates_do_not_wait_for_them(replay, envs, steps):
    document = {"env": {"id": "Any-v0"}, "agent": {"type": "dqn"}, "stop": {"seconds": 1}}
    spec = ExperimentSpec.model_validate(document | {"replay": replay, "actors": {"envs": envs}})
    assert chunk_steps(spec) == steps


@pytest.mark.parametrize(
    ("ratio", "updates", "stopped_by_updates", "has_queued_windows", "owed"),
    [
        (8, 70, False, False, 30),  # what the steps have earned
        (8, 100, False, False, 0),
        (8, 100, False, True, 1),  # until the queue is empty
        (8, 500, True, True, 0),  # but never past the limit
        (None, 70, False, False, 20),  # what an earlier attempt had made
        (None, 95, False, False, 0),
        (None, 70, True, False, 430),
    ],
)
def test_the_updates_owed_after_the_last_step(
    ratio, updates, stopped_by_updates, has_queued_windows, owed
):
    replay = {"samples_per_insert": ratio, "warmup_steps": 50}
    spec = resolve({"type": "dqn", "batch_size": 8}, replay=replay, stop={"updates": 500})
    limiter = RateLimiter(spec, updates_per_call=4, reported_updates=90)
    assert limiter.final_updates_owed(150, updates, stopped_by_updates, has_queued_windows) == owed
