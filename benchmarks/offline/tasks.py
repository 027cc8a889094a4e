"""Learning tasks in which an offline agent must beat the rule that wrote its log."""

from benchmarks.first_try import tasks as first_try
from benchmarks.first_try.scoring import score
from benchmarks.offline.logs import RULES
from benchmarks.task import Scores, Spec, Task
from harness.lockstep import Run

_UPDATES = 4000
_LEAST_GAIN, _LEAST_KEPT = 0.1, 0.95


def from_log(name: str, *agents: str) -> Task:
    """The rule is scored without the noise that it had in the log."""
    task, rule = first_try.TASKS[name], RULES[name]

    def arms(seed: int) -> dict[str, Spec]:
        shared = {"env": task.env, "data": {"offline": f"{name}-log"}}
        shared |= {"evaluation": {"every_updates": None}, "stop": {"updates": _UPDATES}}
        return {agent: shared | {"agent": {"type": agent}} for agent in agents}

    def last_return(run: Run) -> float:
        policy = run.policy("latest")
        return score(task, lambda turn: policy.act(turn.observation)[0])

    def is_met(scores: Scores) -> bool:
        worst = min(map(min, scores.values()))
        ruled = score(task, lambda turn: rule(turn.observation))
        if rule is task.reference:
            return worst >= _LEAST_KEPT * ruled
        best = score(task, lambda turn: task.reference(turn.observation))
        return worst >= ruled + _LEAST_GAIN * (best - ruled)

    mark = f"closes {_LEAST_GAIN:.0%} of the gap from the rule to the task's reference"
    if rule is task.reference:
        mark = f"keeps {_LEAST_KEPT:.0%} of the return of a rule that is already good"
    return Task(arms, last_return, f"every run's last policy {mark}", is_met)


_WITH_AMOUNTS_ALONE = ("battery-continuous", "mixing-tank")
TASKS = {
    f"{name}-log": from_log(name, "auto", *["td3_bc"] * (name in _WITH_AMOUNTS_ALONE))
    for name in RULES
}
