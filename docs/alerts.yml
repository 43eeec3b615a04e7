# Prometheus alert rules for Surefoot's metrics. docs/observability.md says what to do about each.
# Ratios need a floor of one call a second: on less traffic a single retry moves them.
groups:
  - name: surefoot
    rules:
      - record: job:surefoot_calls:rate5m
        expr: sum by (job) (rate(surefoot_calls_total[5m]))

      - record: job:surefoot_attempts_per_call:ratio_rate5m
        expr: sum by (job) (rate(surefoot_attempts_total[5m])) / (job:surefoot_calls:rate5m >= 1)

      # The default budget allows 1.1. Only failover, fallbacks or a looser budget go beyond it.
      - alert: SurefootAmplification
        expr: job:surefoot_attempts_per_call:ratio_rate5m > 1.2
        for: 5m
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.job }} makes {{ $value | printf "%.2f" }} attempts for each call'

      - alert: SurefootCallsFailing
        expr: sum by (job) (rate(surefoot_calls_total{result="failed"}[5m])) / (job:surefoot_calls:rate5m >= 1) > 0.05
        for: 5m
        labels:
          severity: page
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ $labels.job }} fail'

      - alert: SurefootBudgetSpent
        expr: sum by (job) (rate(surefoot_refusals_total{reason="budget_spent"}[5m])) / (job:surefoot_calls:rate5m >= 1) > 0.01
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ $labels.job }} find the retry budget spent'

      - alert: SurefootDegraded
        expr: sum by (job) (rate(surefoot_fallbacks_total[5m])) / (job:surefoot_calls:rate5m >= 1) > 0.05
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ $labels.job }} go to a fallback'

      # A node that has left its pool is NaN, which the comparison drops.
      - alert: SurefootNodesDown
        expr: avg by (job) (surefoot_node_healthy >= 0) <= 0.5
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $value | humanizePercentage }} of the nodes of {{ $labels.job }} are healthy'

      # A counter first appears at 1, which increase() does not see. The second half catches that.
      - alert: SurefootUncertainWrites
        expr: |
          sum by (job) (
            increase(surefoot_uncertain_writes_total[15m]) > 0
            or (surefoot_uncertain_writes_total unless surefoot_uncertain_writes_total offset 15m)
          ) > 0
        labels:
          severity: ticket
        annotations:
          summary: '{{ $labels.job }} made a write that may or may not have been applied'

      - alert: SurefootDuplicateRisk
        expr: |
          sum by (job) (
            increase(surefoot_duplicate_risk_total[15m]) > 0
            or (surefoot_duplicate_risk_total unless surefoot_duplicate_risk_total offset 15m)
          ) > 0
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.job }} made a write that may have been applied twice'
