apiVersion: v2
name: replayforge
description: A distributed training service for off-policy reinforcement learning
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.31.0-0"
