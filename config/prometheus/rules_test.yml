rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="streamer"}', values: 1x200}
      - {series: 'streamer_healthy{job="streamer"}', values: 1x200}
      - {series: 'streamer_ready{job="streamer"}', values: 0x5 1x195}
      - {series: 'streamer_lag{job="streamer"}', values: 5000x200}
      - {series: 'streamer_records_total{job="streamer"}', values: 0+100000x200}
      - {series: 'streamer_events_total{job="streamer"}', values: 0+100000x200}
      - {series: 'streamer_rejects_total{job="streamer"}', values: 0+100x200}
      - {series: 'streamer_flags_total{job="streamer"}', values: 0+15x200}
      - {series: 'streamer_expected_flags_total{job="streamer"}', values: 0+5x200}
      - {series: 'streamer_lost_records_total{job="streamer"}', values: 0x200}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[200m])
        eval_time: 200m
        exp_samples: []

  - name: a quiet service raises nothing for a few markers and flags
    interval: 1m
    input_series:
      - {series: 'up{job="streamer"}', values: 1x200}
      - {series: 'streamer_lag{job="streamer"}', values: 4x200}
      - {series: 'streamer_records_total{job="streamer"}', values: 7x200}
      - {series: 'streamer_flags_total{job="streamer"}', values: 0+0.1x200}
      - {series: 'streamer_expected_flags_total{job="streamer"}', values: 0+0.001x200}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[200m])
        eval_time: 200m
        exp_samples: []

  - name: the forwarder is down, and the service was never found
    interval: 1m
    input_series:
      - {series: 'up{job="streamer-forward"}', values: 0x10}
    alert_rule_test:
      - {alertname: StreamerDown, eval_time: 4m, exp_alerts: []}
      - alertname: StreamerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: page, job: streamer}
            exp_annotations: {summary: Prometheus cannot scrape streamer.}
          - exp_labels: {severity: page, job: streamer-forward}
            exp_annotations: {summary: Prometheus cannot scrape streamer-forward.}

  - name: one worker is stuck, and another never gets ready
    interval: 1m
    input_series:
      - {series: 'streamer_healthy{instance="a", worker="0"}', values: 0x20}
      - {series: 'streamer_ready{instance="a", worker="0"}', values: 0x20}
      - {series: 'streamer_healthy{instance="a", worker="1"}', values: 1x20}
      - {series: 'streamer_ready{instance="a", worker="1"}', values: 0x20}
    alert_rule_test:
      - alertname: StreamerStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: page, instance: a, worker: "0"}
            exp_annotations: {summary: Worker 0 on a makes no progress. Restart it.}
      - {alertname: StreamerNotReady, eval_time: 14m, exp_alerts: []}
      - alertname: StreamerNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: page, instance: a, worker: "1"}
            exp_annotations:
              summary: Worker 1 on a is still restoring, or cannot reach its servers.

  - name: lagging
    interval: 1m
    input_series:
      - {series: 'streamer_lag{job="streamer", partition="0"}', values: 6000x30}
      - {series: 'streamer_lag{job="streamer", partition="1"}', values: 6000x30}
      - {series: 'streamer_records_total{job="streamer"}', values: 0+1000x30}
    alert_rule_test:
      - {alertname: StreamerLagging, eval_time: 10m, exp_alerts: []}
      - alertname: StreamerLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page, job: streamer}
            exp_annotations:
              summary: The service is 12k records behind. Add workers, up to one a partition.

  - name: rejecting everything
    interval: 1m
    input_series:
      - {series: 'streamer_rejects_total{job="streamer", reason="malformed"}', values: 0+100x30}
      - {series: 'streamer_events_total{job="streamer"}', values: 0x30}
    alert_rule_test:
      - alertname: StreamerRejecting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: notice, job: streamer}
            exp_annotations: {summary: 100% of the input is rejected. Read the dead-letter topic.}

  - name: flagging far above the stated rate
    interval: 1m
    input_series:
      - {series: 'streamer_flags_total{job="streamer"}', values: 0+200x200}
      - {series: 'streamer_expected_flags_total{job="streamer"}', values: 0+5x200}
    alert_rule_test:
      - {alertname: StreamerFlaggingAboveRate, eval_time: 1h, exp_alerts: []}
      - alertname: StreamerFlaggingAboveRate
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: notice, job: streamer}
            exp_annotations:
              summary: Flags are over 20 times the stated rate. Either much is wrong, or a model does not fit.

  - name: lost records
    interval: 1m
    input_series:
      - {series: 'streamer_lost_records_total{job="streamer"}', values: 0x5 40x5}
    alert_rule_test:
      - alertname: StreamerLostRecords
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: notice, job: streamer}
            exp_annotations:
              summary: Kafka has lost records that were still needed. The service's log says why.

  - name: lost state, and too little memory
    interval: 1m
    input_series:
      - {series: 'streamer_disruptions_total{job="streamer", cause="state_lost"}', values: 4x130}
      - {series: 'process_start_time_seconds{job="streamer"}', values: 0x130}
      - {series: 'streamer_memory_limited{job="streamer"}', values: 0x5 2x30}
    alert_rule_test:
      - alertname: StreamerLostState
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: notice, job: streamer}
            exp_annotations:
              summary: The state topic was lost. The series know only what the input still held.
      - {alertname: StreamerLostState, eval_time: 2h}
      - {alertname: StreamerOutOfMemory, eval_time: 10m}
      - alertname: StreamerOutOfMemory
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: notice, job: streamer}
            exp_annotations:
              summary: Series do not fit in max_memory. Add workers, or raise it.

  - name: a refused config
    interval: 1m
    input_series:
      - {series: 'streamer_config_refused{job="streamer", instance="a", worker="0"}', values: 1x10 0x10}
    alert_rule_test:
      - alertname: StreamerConfigRefused
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: notice, job: streamer, instance: a}
            exp_annotations:
              summary: a has refused its new config, and runs with the old one. Its log says why.
      - {alertname: StreamerConfigRefused, eval_time: 15m}
