"""What docs/migrating.md tells users to compute and to set works as it says."""

import re

import pytest

from docs.generate import DOCS
from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.replay.limiter import RateLimiter

PAGE = (DOCS / "migrating.md").read_text()


def resolve(agent: dict, **sections: dict) -> ExperimentSpec:
    base = {"env": {"id": "Any-v0"}, "stop": {"env_steps": 100_000}}
    return ExperimentSpec.model_validate(base | {"agent": agent} | sections)


@pytest.mark.parametrize("agent", ["dqn", "r2d2"])
def test_the_formula_for_periods_gives_the_updates_that_the_learner_makes(agent):
    (formula,) = re.findall(r"A period in steps is `(.+?)` updates", PAGE)
    spec, steps = resolve({"type": agent}), 8000
    names = spec.replay.model_dump() | {"batch_size": spec.agent.batch_size, "steps": steps}
    made = RateLimiter(spec, updates_per_call=1).updates_owed(spec.replay.warmup_steps + steps, 0)
    assert eval(formula, names) == made


@pytest.mark.parametrize("agent", ["dqn", "sac", "td3"])
def test_each_setting_that_matches_a_default_is_accepted_by_its_agent(agent):
    table = PAGE.partition("## Defaults that differ")[2]
    sections = {"agent": {"type": agent}, "replay": {}}
    for target, settings in re.findall(r"^\| (.+) \| (.+) \|$", table, re.MULTILINE):
        if agent.upper() in target or not re.search("DQN|SAC|TD3", target):
            for section, line in re.findall(r"`(\w+)\.(\w+: .+?)`", settings):
                sections[section] |= parse_document(line.encode())
    assert resolve(**sections).agent.loss == "huber"


@pytest.mark.parametrize("agent", ["sac", "td3"])
def test_actor_critics_refuse_a_period_for_their_targets(agent):
    with pytest.raises(ValueError, match="target_every_updates"):
        resolve({"type": agent, "target_every_updates": 2})
