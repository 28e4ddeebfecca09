# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy fleet, first scraped with old stalls on record
    interval: 1m
    input_series:
      - {series: headway_store_up, values: 1x30}
      - {series: headway_beat_last_tick_timestamp_seconds, values: 0+60x30}
      - {series: headway_monitor_last_sweep_timestamp_seconds, values: 0+60x30}
      - {series: 'headway_queue_workers{queue="default"}', values: 1 0 1x28}
      - {series: 'headway_job_consecutive_failures{job_name="probe"}', values: 2x30}
      - {series: 'headway_lane_waiting{lane="cron"}', values: 1x10 0 1x10 0x8}
      - {series: 'headway_stalls_total{job_name="probe",reason="model_idle"}', values: 7x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: one backend stays down, and another comes back
    interval: 1m
    input_series:
      - {series: 'headway_backend_cooling{backend="main"}', values: 1x20}
      - {series: 'headway_backend_cooling{backend="spare"}', values: 1x10 0x10}
    alert_rule_test:
      - alertname: HeadwayBackendDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, backend: main}
            exp_annotations: {summary: The backend main has been cooling down for 15 minutes.}

  - name: the metrics go
    interval: 1m
    input_series:
      - {series: headway_store_up, values: 1 1 stale}
    alert_rule_test:
      - alertname: HeadwayMetricsAbsent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Headway's metrics are gone. Its monitor is down, or is not scraped."}

  - name: Redis is down, and beat is not blamed
    interval: 1m
    input_series:
      - {series: headway_store_up, values: 0x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="HeadwayRedisDown"}', value: 1}]

  - name: beat stops, and the monitor is not blamed
    interval: 1m
    input_series:
      - {series: headway_store_up, values: 1x10}
      - {series: headway_beat_last_tick_timestamp_seconds, values: 0 60x9}
      - {series: headway_monitor_last_sweep_timestamp_seconds, values: 0 60x9}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="HeadwayBeatStopped"}', value: 1}]

  - name: beat never ran
    interval: 1m
    input_series:
      - {series: headway_store_up, values: 1x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="HeadwayBeatStopped"}', value: 1}]

  - name: the monitor stops, a queue has no worker, a job fails and a lane is full
    interval: 1m
    input_series:
      - {series: headway_store_up, values: 1x20}
      - {series: headway_beat_last_tick_timestamp_seconds, values: 0+60x20}
      - {series: headway_monitor_last_sweep_timestamp_seconds, values: 0 60x19}
      - {series: 'headway_queue_workers{queue="gpu"}', values: 0x20}
      - {series: 'headway_job_consecutive_failures{job_name="probe"}', values: 3x20}
      - {series: 'headway_lane_waiting{lane="cron"}', values: 4x20}
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="HeadwayMonitorStopped"}', value: 1}
          - {labels: '{alertname="HeadwayQueueUnserved",queue="gpu"}', value: 1}
          - {labels: '{alertname="HeadwayJobFailing",job_name="probe"}', value: 1}
          - {labels: '{alertname="HeadwayLaneBacklog",lane="cron"}', value: 1}

  - name: a first stall and a later one both alert, and then clear
    interval: 1m
    input_series:
      - {series: headway_store_up, values: 1x40}
      - {series: 'headway_stalls_total{job_name="first",reason="model_idle"}', values: _x20 1x20}
      - {series: 'headway_stalls_total{job_name="later",reason="model_idle"}', values: 4x19 5x20}
    alert_rule_test:
      - alertname: HeadwayJobStalled
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: info, job_name: first, reason: model_idle}
            exp_annotations: {summary: "first stalled in the last 15 minutes: model_idle."}
          - exp_labels: {severity: info, job_name: later, reason: model_idle}
            exp_annotations: {summary: "later stalled in the last 15 minutes: model_idle."}
      - {alertname: HeadwayJobStalled, eval_time: 40m, exp_alerts: []}
