# For `promtool test rules`. Each alert has a series that fires it, and a healthy one that must not.
rule_files:
  - ../../configs/monitoring/alerts.yml
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{instance="a",file="/x/gpuarb.prom"}', values: 0+60x10 600x20}
      - {series: 'node_textfile_mtime_seconds{instance="b",file="/x/gpuarb.prom"}', values: 0+60x30}
      - {series: 'node_textfile_mtime_seconds{instance="b",file="/x/apt.prom"}', values: 0x30}
      - {series: 'gpuarb_daemon_uptime_seconds{instance="a"}', values: 100 5 65 5 65 5+60x30}
      - {series: 'gpuarb_daemon_uptime_seconds{instance="b"}', values: 100 5+60x30}
      - {series: 'gpuarb_daemon_restart_wait_seconds{instance="a"}', values: 86000+60x30}
      - {series: 'gpuarb_daemon_restart_wait_seconds{instance="b"}', values: 0+60x30}
      - {series: 'gpuarb_tenant_jobs_total{tenant="robot",device="0",outcome="ok"}', values: 0+95x30}
      - {series: 'gpuarb_tenant_jobs_total{tenant="robot",device="0",outcome="late"}', values: 0+5x30}
      - {series: 'gpuarb_tenant_jobs_total{tenant="robot",device="0",outcome="failed"}', values: 0 1x30}
      - {series: 'gpuarb_tenant_misses_total{tenant="robot",device="0"}', values: 0+5x30}
      - {series: 'gpuarb_tenant_jobs_total{tenant="pod",pod="p",device="0",outcome="ok"}', values: 0+1000x30}
      - {series: 'gpuarb_tenant_jobs_total{tenant="pod",pod="p",device="0",outcome="failed"}', values: 0+1x30}
      - {series: 'gpuarb_tenant_misses_total{tenant="pod",pod="p",device="0"}', values: 0+1x30}
      - {series: 'gpuarb_tenant_jobs_total{tenant="idle",device="0",outcome="ok"}', values: 7x30}
      - {series: 'gpuarb_tenant_misses_total{tenant="idle",device="0"}', values: 7x30}
      - {series: 'gpuarb_worker_restarts_total{tenant="pod",device="0",id="4"}', values: 0+1x30}
      - {series: 'gpuarb_worker_restarts_total{tenant="robot",device="0",id="5"}', values: 0x20 1x10}
      - {series: 'gpuarb_queue_held_seconds_total{tenant="pod",queue="train"}', values: 0+60x30}
      - {series: 'gpuarb_queue_held_seconds_total{tenant="pod",queue="eval"}', values: 0+50x30}
      - {series: 'gpuarb_device_memory_bytes{instance="a",device="0",uuid="u"}', values: 100x30}
      - {series: 'gpuarb_device_memory_bytes{instance="a",device="1",uuid="v"}', values: 100x30}
      - {series: 'gpuarb_tenant_memory_bytes{instance="a",device="0",tenant="robot"}', values: 50x30}
      - {series: 'gpuarb_tenant_memory_bytes{instance="a",device="0",tenant="pod"}', values: 48x30}
      - {series: 'gpuarb_tenant_memory_bytes{instance="a",device="1",tenant="pod"}', values: 90x30}
    alert_rule_test:
      - {alertname: GpuarbMetricsStale, eval_time: 13m, exp_alerts: []}
      - alertname: GpuarbMetricsStale
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, file: /x/gpuarb.prom}
            exp_annotations:
              summary: gpuarbd on a does not answer, or its metrics timer has stopped.
      - alertname: GpuarbRestartingOften
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: gpuarbd on a has restarted 3 times in 30 minutes.
      - alertname: GpuarbRestartDelayed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Clients have delayed a restart on a for a day. `gpuarbctl status` names them.
      - {alertname: GpuarbDeadlinesMissed, eval_time: 8m, exp_alerts: []}
      - alertname: GpuarbDeadlinesMissed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: robot}
            exp_annotations:
              summary: Tenant robot misses the deadlines of 5% of its jobs.
      - alertname: GpuarbJobsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: pod, pod: p}
            exp_annotations:
              summary: Jobs of tenant pod keep failing.
      - alertname: GpuarbWorkerCrashing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: pod, device: "0"}
            exp_annotations:
              summary: Workers of tenant pod keep dying on device 0.
      - alertname: GpuarbQueueStarved
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: pod, queue: train}
            exp_annotations:
              summary: Other work has kept queue train of tenant pod off the GPU for 15 minutes.
      - alertname: GpuarbMemoryNearlyFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: "0"}
            exp_annotations:
              summary: Tenants hold 98% of the memory of device 0 on a.
