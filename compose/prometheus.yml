global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: replayforge
    authorization:
      credentials_file: /run/metrics/token
    static_configs:
      - targets: ["controller:8000"]
