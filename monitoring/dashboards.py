"""Rewrites helm/dashboards: `python -m monitoring.dashboards`.

Every query drops `pod` and `instance`, so that a line goes on when the controller restarts. An
installation is a namespace and a job. No query holds a user's text.
"""

from collections.abc import Sequence
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Dashboard, VariableOption

from monitoring.panels import (
    Panel,
    build_dashboard,
    stat_panel,
    table_panel,
    time_series_panel,
    variable,
)

FOLDER = Path(__file__).parents[1] / "helm" / "dashboards"
_SELECTOR = 'namespace=~"$namespace", job=~"$job"'
_INSTALLATION = "{{namespace}} {{job}}"


def _series(metric: str, *matchers: str) -> str:
    return f"replayforge_{metric}{{{', '.join([_SELECTOR, *matchers])}}}"


def _per_installation(expression: str, *labels: str) -> str:
    """One series for each installation, even while an old Pod's series linger."""
    return f"max by ({', '.join(['namespace', 'job', *labels])}) ({expression})"


def _per_second(gauge: str) -> str:
    """A run that goes back to a checkpoint shows as 0."""
    return f"clamp_min(deriv({gauge}[$__rate_interval]), 0)"


def fleet() -> Dashboard:
    def in_state(states: str) -> str:
        return f"sum({_per_installation(_series('experiments', f'state=~{states!r}'), 'state')})"

    def speed(name: str) -> str:
        return f"sum(max by (experiment) ({_per_second(_series(f'experiment_{name}'))}))"

    def requests(suffix: str) -> str:
        series = _series(f"http_request_duration_seconds_{suffix}", 'route=~"/v1/.*"')
        return f"rate({series}[$__rate_interval])"

    def latency(quantile: float) -> str:
        return f"histogram_quantile({quantile}, sum by (le, method, route) ({requests('bucket')}))"

    restarts = _series("worker_restarts_total")
    wait = _series("queue_wait_seconds")
    incidents = f"max_over_time({_series('last_incident_timestamp_seconds')}[$__range])"
    everything = VariableOption(selected=True, text="All", value="$__all")
    variables = [
        variable("namespace", "label_values(replayforge_build_info, namespace)"),
        variable("job", 'label_values(replayforge_build_info{namespace=~"$namespace"}, job)'),
    ]
    for each in variables:  # `.*` also matches where there is no such label, as under Compose
        each.multi(True).include_all(True).all_value(".*").current(everything)
    experiments: list[Panel] = [
        stat_panel(
            "Active", "Starting, running or stopping.", in_state("starting|running|stopping")
        ),
        stat_panel("Queued", "Waiting to be admitted.", in_state("queued")),
        stat_panel(
            "Failed", "Failed experiments, until they are resumed or deleted.", in_state("failed")
        ),
        stat_panel(
            "Restarts",
            "Worker restarts in this time range, including runs that have ended.",
            f"round(sum(increase({restarts}[$__range])))",
        ),
        time_series_panel(
            "Experiments by state",
            "All experiments that have not been deleted.",
            {"{{state}}": f"sum by (state) ({_per_installation(_series('experiments'), 'state')})"},
        ),
        time_series_panel(
            "Longest wait in the queue",
            "The oldest queued experiment holds up those behind it.",
            {_INSTALLATION: _per_installation(wait)},
            unit="s",
        ),
        time_series_panel(
            "Restarts by role",
            "Per minute, after deaths and evictions.",
            {"{{role}}": f"60 * sum by (role) (rate({restarts}[$__rate_interval]))"},
        ),
        table_panel(
            "Active experiments",
            "The experiments that hold workers now.",
            f"max by (experiment) ({_series('experiment_running_seconds')})"
            " * on (experiment) group_left (name, agent)"
            f" max by (experiment, name, agent) ({_series('experiment_info')})"
            " * on (experiment) group_left (state, reason) topk by (experiment) (1,"
            f" {_series('experiment_state')})",
            "running time",
            "s",
        ),
        table_panel(
            "Failures and crash loops",
            "In this time range. Between two scrapes, only the last incident of each reason shows.",
            f"1000 * max by (experiment, reason) ({incidents} > time() - $__range_s)",
            "when",
            "dateTimeAsIso",
        ),
    ]
    service = [
        time_series_panel(
            "API latency",
            "The 95th percentile of the time until a reply begins.",
            {"{{method}} {{route}}": latency(0.95)},
            unit="s",
        ),
        time_series_panel(
            "API requests",
            "By status.",
            {"{{status}}": f"sum by (status) ({requests('count')})"},
            unit="reqps",
        ),
        time_series_panel(
            "Redis memory",
            "All runs wait while Redis is at its limit, which shows only if maxmemory is set.",
            {
                f"used {_INSTALLATION}": _per_installation(_series("redis_memory_used_bytes")),
                f"limit {_INSTALLATION}": _per_installation(_series("redis_memory_limit_bytes")),
            },
            unit="bytes",
        ),
        time_series_panel(
            "Throughput",
            "Per second, over all experiments.",
            {"environment steps": speed("env_steps"), "updates": speed("updates")},
        ),
        time_series_panel(
            "Database and Redis",
            "1 while the dependency answers the controller.",
            {
                f"{{{{dependency}}}} {_INSTALLATION}": _per_installation(
                    _series("dependency_up"), "dependency"
                )
            },
        ),
        time_series_panel(
            "Controller memory",
            "The controller's resident memory, without its workers.",
            {
                _INSTALLATION: _per_installation(
                    f"process_resident_memory_bytes{{{_SELECTOR}}}"
                    " and on (namespace, job, instance) replayforge_build_info"
                )
            },
            unit="bytes",
        ),
    ]
    return build_dashboard("fleet", variables, {"Experiments": experiments, "Service": service})


def _experiment_series(name: str) -> str:
    """A series of the chosen experiment. Its random id is unique across installations."""
    return f'replayforge_experiment_{name}{{experiment="$experiment"}}'


def _line(name: str, *labels: str) -> str:
    return (
        f"max by ({', '.join(labels)}) ({_experiment_series(name)})"
        if labels
        else f"max({_experiment_series(name)})"
    )


def experiment() -> Dashboard:
    # The list shows, and is searched by, both id and name. Only the id goes into queries.
    seen = "last_over_time(replayforge_experiment_info[$__range])"
    titled = f'max by (title) (label_join({seen}, "title", " ", "experiment", "name"))'
    choice = variable("experiment", f"query_result({titled})")
    choice.regex(r'/\{title="(?<text>(?<value>[0-9a-f]+) .*)"\}/')
    progress = [
        stat_panel("Environment steps", "Over all actors.", _line("env_steps")),
        stat_panel("Updates", "Gradient updates.", _line("updates")),
        stat_panel("Episodes", "In training.", _line("episodes")),
        stat_panel("Running time", "Without start-up or pauses.", _line("running_seconds"), "s"),
    ]
    learning = [
        time_series_panel(
            "Returns",
            "Training explores, and evaluation does not.",
            {"{{source}}": _line("return", "source")},
        ),
        time_series_panel(
            "Your measures",
            "The keys of evaluation.info, at the latest evaluation and for the best policy.",
            {"{{key}} ({{source}})": _line("measure", "key", "source")},
        ),
        time_series_panel(
            "Losses",
            "Each term of the loss, including auxiliary ones.",
            {"{{term}}": _line("loss", "term")},
        ),
        time_series_panel(
            "Value scale",
            "The mean estimate in a batch. It should settle near the discounted return.",
            {"value": _line("value")},
        ),
        time_series_panel(
            "Entropy or epsilon",
            "The agent's exploration. TD3's noise is fixed, and does not show.",
            {"entropy": _line("entropy"), "epsilon": _line("epsilon")},
        ),
        time_series_panel(
            "Gradient norms",
            "Before clipping.",
            {"{{network}}": _line("gradient_norm", "network")},
            is_logarithmic=True,
        ),
        time_series_panel(
            "Priority spread",
            "The errors in a batch. They steer sampling if replay.priority_exponent is above 0.",
            {"{{statistic}}": _line("priority", "statistic")},
            is_logarithmic=True,
        ),
    ]
    flow = [
        time_series_panel(
            "Steps and updates per second",
            "Environment steps over all actors, and the learner's updates.",
            {
                "environment steps": f"max({_per_second(_experiment_series('env_steps'))})",
                "updates": f"max({_per_second(_experiment_series('updates'))})",
            },
        ),
        time_series_panel(
            "Who waits for whom",
            "Shares of time. Speed up the side that is waited for.",
            {"{{waiter}} waits for {{awaited}}": _line("wait_ratio", "waiter", "awaited")},
            unit="percentunit",
        ),
        time_series_panel(
            "Policy lag",
            "Updates by which the policy that took a step lags when the learner gets the step.",
            {"lag": _line("policy_lag_updates")},
        ),
        time_series_panel(
            "Policy age",
            "Staleness: the time from the publishing of weights to the arrival of their steps.",
            {"age": _line("policy_age_seconds")},
            unit="s",
        ),
        time_series_panel(
            "Replay ratio",
            "Trained steps per collected step, since the warm-up.",
            {"achieved": _line("samples_per_insert"), "spec": _line("target_samples_per_insert")},
        ),
        time_series_panel(
            "Replay fill",
            "The share of replay.capacity in use.",
            {"fill": f"{_line('replay_steps')} / {_line('replay_capacity_steps')}"},
            unit="percentunit",
        ),
        time_series_panel(
            "Learner outside updates",
            "The share of the learner's time in which no update runs.",
            {"share": _line("outside_update_ratio")},
            unit="percentunit",
        ),
    ]
    health = [
        time_series_panel(
            "State",
            "The experiment's state and reason.",
            {"{{state}} {{reason}}": _line("state", "state", "reason")},
        ),
        time_series_panel(
            "Restarts",
            "Worker restarts since the run was last admitted.",
            {"{{role}}": _line("worker_restarts_total", "role")},
        ),
    ]
    health[0].fill_opacity(40).min(0)
    rows: dict[str, Sequence[Panel]] = {"Progress": progress, "Learning": learning, "Flow": flow}
    return build_dashboard(
        "experiment", [choice], {**rows, "Health": [each.span(12) for each in health]}
    )


def files() -> dict[Path, str]:
    encoder = JSONEncoder(indent=2, sort_keys=True)
    return {
        FOLDER / f"{build.__name__}.json": f"{encoder.encode(build())}\n"
        for build in (fleet, experiment)
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
