# XQC is SAC with batch normalisation, unit weights and categorical critics.
name: xqc
env:
  id: Pendulum-v1
agent:
  type: xqc
stop:
  env_steps: 10000
