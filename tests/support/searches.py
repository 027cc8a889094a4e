"""Plays out a search with no training: a function gives each run's evaluations."""

from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.search import Stage
from replayforge.api_schema.status import CurvePoint, State
from replayforge.api_schema.sweeps import SweepSpec
from replayforge.api_schema.variants import shared_ranking
from replayforge.service.lifecycle.records import UNDER_WAY, now
from replayforge.service.lifecycle.search_records import SearchRecord
from replayforge.service.lifecycle.sweep_records import SweepRecord
from replayforge.service.search.decision import Observed, decide

BASE = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 1000}}
RATE = {"agent.learning_rate": {"low": 1e-5, "high": 1e-1, "log": True}}
EVALUATIONS = 10
SOUND_ESTIMATE = {"logged_return": 0, "outside_share": 0, "effective_steps": 1e6}


class Failure(Exception):
    """Raised by a `score` function, with a reason and a message, to fail the run."""


class PlayedSearch:
    """`score(spec, share)` is a run's evaluation after that share of its steps."""

    def __init__(self, score, base=BASE, max_concurrent=1, seeds=None, **search):
        sweep = {"base": base, "search": search, "seeds": seeds}
        request, self._score = validate(SweepSpec, sweep), score
        corners, self._template = request.variants(), request.template()
        self.sweep = SweepRecord(
            id="0123456789ab", name="played", max_concurrent=max_concurrent, created_at=now()
        )
        self.sweep.metric, self.sweep.direction = shared_ranking(corners)
        self.sweep.search = SearchRecord.asked_for(request, request.resolved_space(), corners, None)
        for ids in self.sweep.search.ids.values():
            ids |= dict.fromkeys(ids, "dataset")
        self.runs, self._curves = {}, {}

    @property
    def search(self):
        return self.sweep.search

    def decide(self):
        """Goes through JSON, as it does through the store."""
        step = decide(self.sweep, Observed(self.runs, self._curves), self._template)
        self.sweep = SweepRecord.model_validate_json(step.sweep.model_dump_json())
        for run in step.new:
            assert run.id not in self.runs
            self.runs[run.id], self._curves[run.id] = run, []
        for id_, why in step.pruned.items():
            self.end(self.runs[id_], State.CANCELLED, Reason.PRUNED, why)

    def end(self, run, state, reason=None, message=None):
        run.state, run.reason, run.message = state, reason, message

    def train(self):
        """Takes every run that is under way to its next evaluation."""
        for run in self.runs.values():
            if run.state in UNDER_WAY:
                try:
                    self._evaluate(run, self._curves[run.id])
                except Failure as failure:
                    self.end(run, State.FAILED, *failure.args)

    def finish(self):
        for _ in range(5000):
            self.decide()
            if self.search.stage == Stage.ENDED or self.search.state == State.SUSPENDED:
                return self.sweep.public(self.search.state, self.runs)
            self.train()
        raise AssertionError("the search does not end")

    def _evaluate(self, run, curve):
        spec, share = run.spec, (len(curve) + 1) / EVALUATIONS
        score = self._score(spec, share)
        name = "estimated_return" if spec.has_only_logs else spec.evaluation.curve
        clock = "updates" if spec.data.offline else "env_steps"
        steps = {clock: round(share * getattr(spec.stop, clock))}
        curve.append(CurvePoint(**steps, values=SOUND_ESTIMATE | {name: score or 0}))
        run.progress = run.progress.model_copy(update=steps)
        run.state = State.RUNNING if share < 1 else State.SUCCEEDED
        if share == 1:
            run.progress.final_return, run.progress.final_info = score, {"cost": score or 0}
