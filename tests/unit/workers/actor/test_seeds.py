from replayforge.api_schema.status import Role
from replayforge.workers.runtime.context import derive_seed


def test_no_two_roles_ranks_or_runs_share_a_seed():
    paths = [(), (0,), (0, 0), (0, 1), (1, 0), (0, 1, 0), (0, 1, 1, 0)]
    seeds = [derive_seed(seed, role, *path) for seed in range(3) for role in Role for path in paths]
    assert len(set(seeds)) == len(seeds)
