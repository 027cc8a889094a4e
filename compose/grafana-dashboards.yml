apiVersion: 1
providers:
  - name: Replayforge
    type: file
    folder: Replayforge
    options:
      path: /etc/grafana/dashboards
