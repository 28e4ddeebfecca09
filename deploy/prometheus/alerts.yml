# Example rules. Every process that serves metrics reports the whole fleet, hence max and never sum.
groups:
  - name: headway
    rules:
      - alert: HeadwayMetricsAbsent
        expr: absent(headway_store_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Headway's metrics are gone. Its monitor is down, or is not scraped.

      - alert: HeadwayRedisDown
        expr: max(headway_store_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Headway cannot reach Redis, so no job starts.

      - alert: HeadwayBeatStopped
        expr: max(headway_store_up) == 1 unless time() - max(headway_beat_last_tick_timestamp_seconds) < 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No beat is ticking, so no scheduled job starts.

      # Beat sends the monitor task, so a stopped beat is not reported twice.
      - alert: HeadwayMonitorStopped
        expr: >-
          time() - max(headway_beat_last_tick_timestamp_seconds) < 120
          unless time() - max(headway_monitor_last_sweep_timestamp_seconds) < 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No monitor is sweeping, so the runs of a lost worker are not recovered.

      - alert: HeadwayQueueUnserved
        expr: max by (queue) (headway_queue_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker serves the queue {{ $labels.queue }}.

      - alert: HeadwayJobFailing
        expr: max by (job_name) (headway_job_consecutive_failures) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} has failed {{ $value }} times in a row."

      - alert: HeadwayBackendDown
        expr: max by (backend) (headway_backend_cooling) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The backend {{ $labels.backend }} has been cooling down for 15 minutes.

      - alert: HeadwayLaneBacklog
        expr: max by (lane) (headway_lane_waiting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Runs have been waiting in the lane {{ $labels.lane }} for 15 minutes.

      # A series appears at its first stall, which increase() does not see. The second half catches that one.
      - alert: HeadwayJobStalled
        expr: >-
          count by (job_name, reason) (
            increase(headway_stalls_total[15m]) > 0
            or (headway_stalls_total unless headway_stalls_total offset 15m)
              and on (instance) headway_store_up offset 15m == 1
          )
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job_name }} stalled in the last 15 minutes: {{ $labels.reason }}."
