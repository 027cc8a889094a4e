# TQC is SAC with truncated quantile critics.
name: tqc
env:
  id: Pendulum-v1
agent:
  type: tqc
stop:
  env_steps: 10000
