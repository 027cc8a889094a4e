"""Prometheus metrics. A name or a label that has been released can never change."""
