"""What a task consists of. The peer's environment imports this, so it needs no Replayforge."""

import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
from gymnasium.wrappers import TimeLimit


class NamedAgent(NamedTuple):
    """An agent that must reach a score with no other setting."""

    type: str
    env_steps: int
    least: float


class Task(NamedTuple):
    env: dict[str, Any]  # a spec's section: `import` or `id`, `kwargs` and `max_episode_steps`
    env_steps: int
    reference: Callable[[Any], Any]  # the rule or the optimal policy: an observation's action
    is_optimal: bool = False
    is_held_out: bool = False  # written after the defaults were fixed
    must_beat_reference: bool = False
    named_agents: tuple[NamedAgent, ...] = ()
    episodes: int = 50  # scores are means over the episodes with the seeds 0, 1, 2, ...

    def make_env(self) -> gymnasium.Env:
        kwargs, limit = self.env.get("kwargs", {}), self.env.get("max_episode_steps")
        if "id" in self.env:
            return gymnasium.make(self.env["id"], max_episode_steps=limit, **kwargs)
        env = pkgutil.resolve_name(self.env["import"])(**kwargs)
        return TimeLimit(env, limit) if limit else env
