"""Gives an agent what a distribution of returns needs."""

from replayforge.api_schema.agents.distributions import CategoricalSpec, QuantileSpec
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.networks.support import Support
from replayforge.workers.ops.values import EXCESS_METRICS, Categorical, Quantiles

SUPPORT = "support"  # the name of a network
_INITIAL_REACH = 3.0  # in rewards


def distributional(
    spec: CategoricalSpec | QuantileSpec, agent: Agent, network: str, tau: float, period: int
) -> Categorical | Quantiles:
    """The representation for the outputs of the network with this name, and of its target,
    which moves by `tau` every `period` updates."""
    if isinstance(spec, QuantileSpec):
        return Quantiles(spec)
    agent.scale_free_networks |= {network, f"target_{network}"}
    reach = _INITIAL_REACH * _reward_size(agent)
    support, target = (Support(spec, agent.reward_scale, reach) for _ in range(2))
    if any(support.is_free):
        agent.networks[SUPPORT] = support
        agent.add_target(SUPPORT, target, tau, period)
        agent.metric_updates[EXCESS_METRICS] = support.widen
        agent.on_rescale += [support.rescale, target.rescale]
    return Categorical(support, target)


def _reward_size(agent: Agent) -> float:
    """The size of a scaled reward. A fixed scale leaves that to what the probe saw."""
    scale, seen = agent.options.reward_scale, agent.environment.rewards
    if scale == "auto":
        return 1.0
    rare = max(seen.highest, -seen.lowest, seen.highest_terminal, -seen.lowest_terminal) / 10
    return scale * max(seen.mean_gain - seen.mean_loss, rare) or 1.0
