# Alert rules for Prometheus. Name this file under rule_files in prometheus.yml.
groups:
  - name: gpuarb
    rules:
      # The metrics file keeps its last values while the daemon is away, so its age is what tells.
      - alert: GpuarbMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?gpuarb\\.prom"} > 120
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: gpuarbd on {{ $labels.instance }} does not answer, or its metrics timer has stopped.

      - alert: GpuarbRestartingOften
        expr: resets(gpuarb_daemon_uptime_seconds[30m]) >= 3
        labels:
          severity: critical
        annotations:
          summary: gpuarbd on {{ $labels.instance }} has restarted {{ $value }} times in 30 minutes.

      - alert: GpuarbRestartDelayed
        expr: gpuarb_daemon_restart_wait_seconds > 24 * 3600
        labels:
          severity: warning
        annotations:
          summary: Clients have delayed a restart on {{ $labels.instance }} for a day. `gpuarbctl status` names them.

      - alert: GpuarbDeadlinesMissed
        expr: >-
          sum without (device) (rate(gpuarb_tenant_misses_total[5m]))
          / sum without (device, outcome) (rate(gpuarb_tenant_jobs_total[5m])) > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Tenant {{ $labels.tenant }} misses the deadlines of {{ $value | humanizePercentage }} of its jobs.

      - alert: GpuarbJobsFailing
        expr: sum without (device, outcome) (rate(gpuarb_tenant_jobs_total{outcome="failed"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Jobs of tenant {{ $labels.tenant }} keep failing.

      - alert: GpuarbWorkerCrashing
        expr: sum without (id) (increase(gpuarb_worker_restarts_total[15m])) >= 3
        labels:
          severity: warning
        annotations:
          summary: Workers of tenant {{ $labels.tenant }} keep dying on device {{ $labels.device }}.

      - alert: GpuarbQueueStarved
        expr: rate(gpuarb_queue_held_seconds_total[5m]) > 0.99
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Other work has kept queue {{ $labels.queue }} of tenant {{ $labels.tenant }} off the GPU for 15 minutes.

      - alert: GpuarbMemoryNearlyFull
        expr: >-
          sum by (instance, device) (gpuarb_tenant_memory_bytes)
          / max by (instance, device) (gpuarb_device_memory_bytes) > 0.95
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Tenants hold {{ $value | humanizePercentage }} of the memory of device {{ $labels.device }} on {{ $labels.instance }}.
