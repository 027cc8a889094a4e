"""The first worker of a run: checks the environment, the user's code and the datasets."""

import logging
import math

from replayforge.api_schema.reasons import Reason
from replayforge.protocol.messages import EventReport, Probed
from replayforge.workers.probe.preflight import Preflight
from replayforge.workers.runtime.context import Context
from replayforge.workers.runtime.initial_weights import pin_initial_weights

log = logging.getLogger(__name__)


class Probe:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._preflight = Preflight(
            context.spec,
            self._warn,
            context.shares_process,
            context.activity,
            context.artifacts.url,
        )

    def step(self) -> bool:
        context, preflight = self._context, self._preflight
        if why := preflight.choose_agent():
            log.info("%s", why)
            context.link.inform(Reason.AGENT_CHOSEN, why)
        resumed = context.probed if context.artifacts.checkpoints() else None
        environment = preflight.check_env(context.seed, resumed)
        if preflight.spec.agent.has_user_code:
            # If the networks do not fit, the controller refuses the run by its estimate.
            preflight.build_networks(context.machine_bytes or math.inf)
        preflight.check_datasets()
        log.info("environment: %s", environment.model_dump_json(exclude_defaults=True)[:2000])
        spec, memory = pin_initial_weights(preflight.spec, context.artifacts), preflight.memory()
        context.link.report(Probed(spec=spec, environment=environment, memory=memory))
        return True

    def close(self) -> None:
        self._preflight.close()

    def _warn(self, warning: EventReport) -> None:
        log.warning("%s", warning.message)
        self._context.link.report(warning)
