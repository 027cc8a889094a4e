"""Rewrites helm/dashboards: `python -m monitoring.dashboards`.

Every query drops `pod` and `instance`, so that a line goes on when the controller restarts. An
installation is a namespace and a job. No query holds a user's text.
"""

from collections.abc import Sequence
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Dashboard, VariableOption

from monitoring.panels import Panel, figure, graph, listing, page, variable

FOLDER = Path(__file__).parents[1] / "helm" / "dashboards"
_CHOSEN = 'namespace=~"$namespace", job=~"$job"'
_INSTALLATION = "{{namespace}} {{job}}"


def _chosen(metric: str, *matchers: str) -> str:
    return f"replayforge_{metric}{{{', '.join([_CHOSEN, *matchers])}}}"


def _each(expression: str, *labels: str) -> str:
    """Once for each installation, even while an old Pod's series linger beside the new one's."""
    return f"max by ({', '.join(['namespace', 'job', *labels])}) ({expression})"


def _per_second(gauge: str) -> str:
    """A run that goes back to a checkpoint shows as 0."""
    return f"clamp_min(deriv({gauge}[$__rate_interval]), 0)"


def fleet() -> Dashboard:
    def in_state(states: str) -> str:
        return f"sum({_each(_chosen('experiments', f'state=~{states!r}'), 'state')})"

    def speed(name: str) -> str:
        return f"sum(max by (experiment) ({_per_second(_chosen(f'experiment_{name}'))}))"

    def requests(suffix: str) -> str:
        series = _chosen(f"http_request_duration_seconds_{suffix}", 'route=~"/v1/.*"')
        return f"rate({series}[$__rate_interval])"

    def latency(quantile: float) -> str:
        return f"histogram_quantile({quantile}, sum by (le, method, route) ({requests('bucket')}))"

    restarts = _chosen("worker_restarts_total")
    wait = _chosen("queue_wait_seconds")
    incidents = f"max_over_time({_chosen('last_incident_timestamp_seconds')}[$__range])"
    everything = VariableOption(selected=True, text="All", value="$__all")
    variables = [
        variable("namespace", "label_values(replayforge_build_info, namespace)"),
        variable("job", 'label_values(replayforge_build_info{namespace=~"$namespace"}, job)'),
    ]
    for each in variables:  # `.*` also matches where there is no such label, as under Compose
        each.multi(True).include_all(True).all_value(".*").current(everything)
    experiments: list[Panel] = [
        figure("Active", "Starting, running or stopping.", in_state("starting|running|stopping")),
        figure("Queued", "Waiting to be admitted.", in_state("queued")),
        figure("Failed", "Until they are resumed or deleted.", in_state("failed")),
        figure(
            "Restarts",
            "Of workers in this time range, also of runs that have ended.",
            f"round(sum(increase({restarts}[$__range])))",
        ),
        graph(
            "Experiments by state",
            "All that have not been deleted.",
            {"{{state}}": f"sum by (state) ({_each(_chosen('experiments'), 'state')})"},
        ),
        graph(
            "Longest wait in the queue",
            "The first in the queue holds up those behind it.",
            {_INSTALLATION: _each(wait)},
            unit="s",
        ),
        graph(
            "Restarts by role",
            "Per minute, after deaths and evictions.",
            {"{{role}}": f"60 * sum by (role) (rate({restarts}[$__rate_interval]))"},
        ),
        listing(
            "Active experiments",
            "Those that hold workers now.",
            f"max by (experiment) ({_chosen('experiment_running_seconds')})"
            " * on (experiment) group_left (name, agent)"
            f" max by (experiment, name, agent) ({_chosen('experiment_info')})"
            " * on (experiment) group_left (state, reason) topk by (experiment) (1,"
            f" {_chosen('experiment_state')})",
            "running time",
            "s",
        ),
        listing(
            "Failures and crash loops",
            "In this time range. Of several with one reason between two scrapes, only the last.",
            f"1000 * max by (experiment, reason) ({incidents} > time() - $__range_s)",
            "when",
            "dateTimeAsIso",
        ),
    ]
    service = [
        graph(
            "API latency",
            "The 95th percentile of the time until a reply begins.",
            {"{{method}} {{route}}": latency(0.95)},
            unit="s",
        ),
        graph(
            "API requests",
            "By status.",
            {"{{status}}": f"sum by (status) ({requests('count')})"},
            unit="reqps",
        ),
        graph(
            "Redis memory",
            "All runs wait while it is at its limit. There is none without maxmemory.",
            {
                f"used {_INSTALLATION}": _each(_chosen("redis_memory_used_bytes")),
                f"limit {_INSTALLATION}": _each(_chosen("redis_memory_limit_bytes")),
            },
            unit="bytes",
        ),
        graph(
            "Throughput",
            "Per second, over all experiments.",
            {"environment steps": speed("env_steps"), "updates": speed("updates")},
        ),
        graph(
            "Database and Redis",
            "1 while it answers the controller.",
            {f"{{{{dependency}}}} {_INSTALLATION}": _each(_chosen("dependency_up"), "dependency")},
        ),
        graph(
            "Controller memory",
            "Resident, without its workers.",
            {
                _INSTALLATION: _each(
                    f"process_resident_memory_bytes{{{_CHOSEN}}}"
                    " and on (namespace, job, instance) replayforge_build_info"
                )
            },
            unit="bytes",
        ),
    ]
    return page("fleet", variables, {"Experiments": experiments, "Service": service})


def _own(name: str) -> str:
    """Ids are random, so one names an experiment among all installations."""
    return f'replayforge_experiment_{name}{{experiment="$experiment"}}'


def _line(name: str, *labels: str) -> str:
    return f"max by ({', '.join(labels)}) ({_own(name)})" if labels else f"max({_own(name)})"


def experiment() -> Dashboard:
    # The list shows, and is searched by, both id and name. Only the id goes into queries.
    seen = "last_over_time(replayforge_experiment_info[$__range])"
    titled = f'max by (title) (label_join({seen}, "title", " ", "experiment", "name"))'
    choice = variable("experiment", f"query_result({titled})")
    choice.regex(r'/\{title="(?<text>(?<value>[0-9a-f]+) .*)"\}/')
    progress = [
        figure("Environment steps", "Over all actors.", _line("env_steps")),
        figure("Updates", "Gradient updates.", _line("updates")),
        figure("Episodes", "In training.", _line("episodes")),
        figure("Running time", "Without start-up or pauses.", _line("running_seconds"), "s"),
    ]
    learning = [
        graph(
            "Returns",
            "Training explores, and evaluation does not.",
            {"{{source}}": _line("return", "source")},
        ),
        graph("Losses", "Each term, auxiliary ones too.", {"{{term}}": _line("loss", "term")}),
        graph(
            "Value scale",
            "The mean estimate in a batch. It should settle near the discounted return.",
            {"value": _line("value")},
        ),
        graph(
            "Entropy or epsilon",
            "Whichever the agent explores by. TD3's noise is fixed, and shows as neither.",
            {"entropy": _line("entropy"), "epsilon": _line("epsilon")},
        ),
        graph(
            "Gradient norms",
            "Before clipping.",
            {"{{network}}": _line("gradient_norm", "network")},
            is_logarithmic=True,
        ),
        graph(
            "Priority spread",
            "The errors in a batch. They steer sampling if replay.priority_exponent is above 0.",
            {"{{statistic}}": _line("priority", "statistic")},
            is_logarithmic=True,
        ),
    ]
    flow = [
        graph(
            "Steps and updates per second",
            "Over all actors, and of the learner.",
            {
                "environment steps": f"max({_per_second(_own('env_steps'))})",
                "updates": f"max({_per_second(_own('updates'))})",
            },
        ),
        graph(
            "Who waits for whom",
            "Shares of time. Speed up the side that is waited for.",
            {"{{waiter}} waits for {{awaited}}": _line("wait_ratio", "waiter", "awaited")},
            unit="percentunit",
        ),
        graph(
            "Policy lag",
            "In updates: how far the policy that took a step is behind when the learner gets it.",
            {"lag": _line("policy_lag_updates")},
        ),
        graph(
            "Replay ratio",
            "Trained steps per collected step, since the warm-up.",
            {"achieved": _line("samples_per_insert"), "spec": _line("target_samples_per_insert")},
        ),
        graph(
            "Replay fill",
            "Of replay.capacity.",
            {"fill": f"{_line('replay_steps')} / {_line('replay_capacity_steps')}"},
            unit="percentunit",
        ),
        graph(
            "Learner outside updates",
            "The share of its time in which no update runs.",
            {"share": _line("outside_update_ratio")},
            unit="percentunit",
        ),
    ]
    health = [
        graph(
            "State",
            "With its reason.",
            {"{{state}} {{reason}}": _line("state", "state", "reason")},
        ),
        graph(
            "Restarts",
            "Since the run was last admitted.",
            {"{{role}}": _line("worker_restarts_total", "role")},
        ),
    ]
    health[0].fill_opacity(40).min(0)
    rows: dict[str, Sequence[Panel]] = {"Progress": progress, "Learning": learning, "Flow": flow}
    return page("experiment", [choice], {**rows, "Health": [each.span(12) for each in health]})


def files() -> dict[Path, str]:
    encoder = JSONEncoder(indent=2, sort_keys=True)
    return {
        FOLDER / f"{build.__name__}.json": f"{encoder.encode(build())}\n"
        for build in (fleet, experiment)
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
