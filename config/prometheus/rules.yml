# Alerts on the service itself. Test with: promtool test rules config/prometheus/rules_test.yml
groups:
  - name: streamer
    rules:
      - alert: StreamerDown
        expr: up{job=~"streamer|streamer-forward"} == 0 or absent(up{job="streamer"})
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Prometheus cannot scrape {{ $labels.job }}.

      - alert: StreamerStuck
        expr: streamer_healthy == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: Worker {{ $labels.worker }} on {{ $labels.instance }} makes no progress. Restart it.

      - alert: StreamerNotReady
        expr: streamer_ready == 0 and streamer_healthy == 1
        for: 15m
        labels: {severity: page}
        annotations:
          summary: Worker {{ $labels.worker }} on {{ $labels.instance }} is still restoring, or cannot reach its servers.

      # Lag that would take over five minutes to read at the current pace. A few offsets are
      # always left by the markers of a transactional producer.
      - alert: StreamerLagging
        expr: |
          sum by (job) (streamer_lag) > 100
          and sum by (job) (streamer_lag) > 300 * sum by (job) (rate(streamer_records_total[5m]))
        for: 15m
        labels: {severity: page}
        annotations:
          summary: The service is {{ $value | humanize }} records behind. Add workers, up to one a partition.

      - alert: StreamerRejecting
        expr: |
          sum by (job) (rate(streamer_rejects_total[10m]))
          / (sum by (job) (rate(streamer_rejects_total[10m])) + sum by (job) (rate(streamer_events_total[10m])))
          > 0.05
        for: 10m
        labels: {severity: notice}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the input is rejected. Read the dead-letter topic."

      # Real faults raise flags too, so this needs a large and lasting excess.
      - alert: StreamerFlaggingAboveRate
        expr: |
          sum by (job) (increase(streamer_flags_total[1h])) > 100
          and sum by (job) (increase(streamer_flags_total[1h]))
            > 20 * sum by (job) (increase(streamer_expected_flags_total[1h]))
        for: 2h
        labels: {severity: notice}
        annotations:
          summary: Flags are over 20 times the stated rate. Either much is wrong, or a model does not fit.

      - alert: StreamerLostRecords
        expr: sum by (job) (increase(streamer_lost_records_total[1h])) > 0
        labels: {severity: notice}
        annotations:
          summary: Kafka has lost records that were still needed. The service's log says why.

      # The count rises as a worker starts, so the first scrape may already show it.
      - alert: StreamerLostState
        expr: |
          sum by (job) (increase(streamer_disruptions_total{cause="state_lost"}[1h])) > 0
          or sum by (job) (
            streamer_disruptions_total{cause="state_lost"} > 0
            and on (job, instance, worker) time() - process_start_time_seconds < 3600
          )
        labels: {severity: notice}
        annotations:
          summary: The state topic was lost. The series know only what the input still held.

      - alert: StreamerOutOfMemory
        expr: sum by (job) (streamer_memory_limited) > 0
        for: 10m
        labels: {severity: notice}
        annotations:
          summary: Series do not fit in max_memory. Add workers, or raise it.

      - alert: StreamerConfigRefused
        expr: max by (job, instance) (streamer_config_refused) == 1
        for: 5m
        labels: {severity: notice}
        annotations:
          summary: "{{ $labels.instance }} has refused its new config, and runs with the old one. Its log says why."
