"""What both sides of the comparison with d3rlpy share. The peer's environment imports this."""

from benchmarks.first_try.task import Task

AGENTS = ("iql", "td3_bc")
SEEDS = [0, 1, 2]
UPDATES = 7500
# The last policy plays the episodes with the seeds 0 to 9, which are not in the dataset.
TASK = Task(env={"id": "HalfCheetah-v4"}, env_steps=0, reference=lambda _: None, episodes=10)
