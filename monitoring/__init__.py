"""Builds the Grafana dashboards that the chart and the Compose file ship."""
