global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

# The rules and the dashboard rely on these two job names.
scrape_configs:
  - job_name: streamer
    static_configs:
      - targets: [streamer:9464]
  - job_name: streamer-forward
    static_configs:
      - targets: [forward:9465]
