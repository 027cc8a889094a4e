# A plain Prometheus rule file. docs/monitoring.md says what to do about each alert.
# An installation is a namespace and a job; `pod` and `instance` change when its controller restarts.
groups:
  - name: replayforge
    rules:
      - alert: ReplayforgeRunStalled
        expr: |
          max by (namespace, job, experiment) (
            changes(replayforge_experiment_updates[5m])
            + changes(replayforge_experiment_env_steps[5m])
          ) == 0
          and on (namespace, job, experiment) replayforge_experiment_state{state="running"}
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Experiment {{ $labels.experiment }} has made no step and no update for over 10 minutes.
          description: "`replayforge status {{ $labels.experiment }}` says what each worker waits for."

      # The run may have ended before any scrape saw it, and a later incident takes its series' place.
      - alert: ReplayforgeCrashLoop
        expr: |
          time() - max by (namespace, job, experiment) (
            max_over_time(replayforge_last_incident_timestamp_seconds{reason="crash_loop"}[30m])
          ) < 30 * 60
        labels:
          severity: warning
        annotations:
          summary: A worker of experiment {{ $labels.experiment }} has died three times in a row.
          description: "`replayforge logs {{ $labels.experiment }}` has the worker's last output."

      - alert: ReplayforgeRunDiverged
        expr: |
          time() - max by (namespace, job, experiment) (
            max_over_time(replayforge_last_incident_timestamp_seconds{reason="diverged"}[30m])
          ) < 30 * 60
        labels:
          severity: warning
        annotations:
          summary: Experiment {{ $labels.experiment }} has failed, since its numbers became NaN or infinite.
          description: Try a lower agent.learning_rate, and the default agent.reward_scale and normalize_observations.

      - alert: ReplayforgeValuesDiverging
        expr: |
          max by (namespace, job, experiment) (abs(replayforge_experiment_value))
          > 1000 * clamp_min(max by (namespace, job, experiment) (abs(replayforge_experiment_return)), 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Experiment {{ $labels.experiment }} estimates values over 1,000 times its returns.
          description: Try a lower agent.learning_rate, agent.gamma or replay.samples_per_insert.

      - alert: ReplayforgeRedisNearlyFull
        expr: |
          max by (namespace, job) (
            replayforge_redis_memory_used_bytes / replayforge_redis_memory_limit_bytes
          ) > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Redis is at {{ $value | humanizePercentage }} of its maxmemory.
          description: All runs wait once Redis is full. Raise maxmemory, or suspend a run.

      # Without the database there are no series of experiments, so no other alert could fire.
      - alert: ReplayforgeDependencyDown
        expr: max by (namespace, job, dependency) (replayforge_dependency_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The controller gets no answer from its {{ $labels.dependency }}.
          description: Restore the database or Redis. Runs go on by themselves, from a checkpoint if need be.

      # This does not use `up`: the job may have any name, and a Pod that is gone is no target.
      - alert: ReplayforgeControllerDown
        expr: |
          max by (namespace, job) (max_over_time(replayforge_build_info[6h]))
          unless on (namespace, job) replayforge_build_info
          or absent_over_time(replayforge_build_info[6h])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus has not reached the controller for 5 minutes.
          description: The controller's workers checkpoint and exit when REPLAYFORGE_LEASE_SECONDS have passed.
