"""Our own runs: the spec of two lines, and the score of its last policy."""

from typing import Any

from benchmarks.first_try.scoring import Turn, score
from benchmarks.first_try.task import Task
from benchmarks.first_try.tasks import TASKS
from benchmarks.saved_runs import Result
from benchmarks.task import Spec
from harness.lockstep import Run

AUTOMATIC = "auto"


def spec_for(task: Task, agent: str, seed: int) -> Spec:
    steps = {named.type: named.env_steps for named in task.named_agents}.get(agent, task.env_steps)
    spec = {"env": task.env, "stop": {"env_steps": steps}, "seed": seed}
    return spec if agent == AUTOMATIC else spec | {"agent": {"type": agent}}


def summarise(name: str, run: Run) -> Result:
    policy, state = run.policy("latest"), None

    def act(turn: Turn) -> Any:
        nonlocal state
        earlier = None if turn.reward is None else state
        action, state = policy.act(turn.observation, earlier, turn.mask, turn.reward)
        return action

    return {
        "agent": run.spec.agent.type,
        "score": score(TASKS[name], act),
        "curve": [(x.position.env_steps, x.score.mean_return) for x in run.reports("scored")],
    }
