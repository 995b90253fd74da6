# Alert rules for Prometheus. List this file under `rule_files`, and scrape every worker with `job_name: driftmill`.
groups:
  - name: driftmill
    rules:
      - alert: DriftmillWorkerDown
        expr: up{job="driftmill"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The worker at {{ $labels.instance }} does not answer."

      - alert: DriftmillJobUnhealthy
        expr: driftmill_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} waits for Kafka or Redis, has stalled or has crashed. /health says which."

      - alert: DriftmillJobWithoutOwner
        expr: count by (name) (driftmill_role) unless count by (name) (driftmill_role{role=~"owner|worker"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker runs {{ $labels.name }}."

      # Among the causes: a gate that holds every model back, input drift, and mostly dead letters.
      - alert: DriftmillJobProblem
        expr: driftmill_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has the problem {{ $labels.cause }}. `driftmill status` explains it."

      - alert: DriftmillModelWorseThanConstant
        expr: >
          driftmill_served_log_loss > driftmill_served_constant_log_loss
          or driftmill_served_rmse > driftmill_served_constant_rmse
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The served model of {{ $labels.name }} does worse than a constant answer."

      - alert: DriftmillLagRising
        expr: driftmill_lag_messages > 10000 and deriv(driftmill_lag_messages[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is {{ $value | humanize }} messages behind, and losing ground."

      # A job with no input has nothing to save.
      - alert: DriftmillNotSaving
        expr: time() - driftmill_saved_timestamp_seconds > 600 and driftmill_lag_messages > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} has input, and last saved {{ $value | humanizeDuration }} ago."
