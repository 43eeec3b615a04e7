# Rule tests for alerts.yml, with one sample a minute. `.ci/alerts` runs them.
rule_files:
  - alerts.yml

tests:
  - name: everyday retries raise nothing
    interval: 1m
    input_series:
      - series: 'surefoot_calls_total{job="shop", result="served"}'
        values: 0+990x30
      - series: 'surefoot_calls_total{job="shop", result="failed"}'
        values: 0+10x30
      - series: 'surefoot_attempts_total{job="shop"}'
        values: 0+1100x30
      - series: 'surefoot_refusals_total{job="shop", reason="budget_spent"}'
        values: 0+5x30
      - series: 'surefoot_fallbacks_total{job="shop"}'
        values: 0+10x30
      - series: 'surefoot_node_healthy{job="shop", node="a"}'
        values: 1+0x30
      - series: 'surefoot_node_healthy{job="shop", node="b"}'
        values: 1+0x30
      - series: 'surefoot_node_healthy{job="shop", node="c"}'
        values: 0+0x30
    alert_rule_test:
      - { eval_time: 30m, alertname: SurefootAmplification, exp_alerts: [] }
      - { eval_time: 30m, alertname: SurefootCallsFailing, exp_alerts: [] }
      - { eval_time: 30m, alertname: SurefootBudgetSpent, exp_alerts: [] }
      - { eval_time: 30m, alertname: SurefootDegraded, exp_alerts: [] }
      - { eval_time: 30m, alertname: SurefootNodesDown, exp_alerts: [] }
      - { eval_time: 30m, alertname: SurefootUncertainWrites, exp_alerts: [] }
      - { eval_time: 30m, alertname: SurefootDuplicateRisk, exp_alerts: [] }

  - name: a quiet service raises no ratio
    interval: 1m
    input_series:
      - series: 'surefoot_calls_total{job="shop", result="failed"}'
        values: 0+1x30
      - series: 'surefoot_attempts_total{job="shop"}'
        values: 0+3x30
      - series: 'surefoot_refusals_total{job="shop", reason="budget_spent"}'
        values: 0+1x30
      - series: 'surefoot_fallbacks_total{job="shop"}'
        values: 0+1x30
    alert_rule_test:
      - { eval_time: 30m, alertname: SurefootAmplification, exp_alerts: [] }
      - { eval_time: 30m, alertname: SurefootCallsFailing, exp_alerts: [] }
      - { eval_time: 30m, alertname: SurefootBudgetSpent, exp_alerts: [] }
      - { eval_time: 30m, alertname: SurefootDegraded, exp_alerts: [] }

  - name: a primary is down and its fallback serves
    interval: 1m
    input_series:
      - series: 'surefoot_calls_total{job="shop", result="served"}'
        values: 0+1000x30
      - series: 'surefoot_attempts_total{job="shop"}'
        values: 0+2000x30
      - series: 'surefoot_fallbacks_total{job="shop"}'
        values: 0+1000x30
      - series: 'surefoot_node_healthy{job="shop", node="a"}'
        values: 1+0x30
      - series: 'surefoot_node_healthy{job="shop", node="b"}'
        values: 0+0x30
      - series: 'surefoot_node_healthy{job="shop", node="gone"}'
        values: NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN
    alert_rule_test:
      - { eval_time: 3m, alertname: SurefootAmplification, exp_alerts: [] }
      - eval_time: 20m
        alertname: SurefootAmplification
        exp_alerts:
          - exp_labels: { job: shop, severity: page }
            exp_annotations: { summary: shop makes 2.00 attempts for each call }
      - eval_time: 20m
        alertname: SurefootDegraded
        exp_alerts:
          - exp_labels: { job: shop, severity: ticket }
            exp_annotations: { summary: 100% of the calls of shop go to a fallback }
      - eval_time: 20m
        alertname: SurefootNodesDown
        exp_alerts:
          - exp_labels: { job: shop, severity: ticket }
            exp_annotations: { summary: 50% of the nodes of shop are healthy }

  - name: the budget contains an outage
    interval: 1m
    input_series:
      - series: 'surefoot_calls_total{job="shop", result="served"}'
        values: 0+500x30
      - series: 'surefoot_calls_total{job="shop", result="failed"}'
        values: 0+500x30
      - series: 'surefoot_attempts_total{job="shop"}'
        values: 0+1050x30
      - series: 'surefoot_refusals_total{job="shop", reason="budget_spent"}'
        values: 0+400x30
    alert_rule_test:
      - { eval_time: 20m, alertname: SurefootAmplification, exp_alerts: [] }
      - eval_time: 20m
        alertname: SurefootCallsFailing
        exp_alerts:
          - exp_labels: { job: shop, severity: page }
            exp_annotations: { summary: 50% of the calls of shop fail }
      - eval_time: 20m
        alertname: SurefootBudgetSpent
        exp_alerts:
          - exp_labels: { job: shop, severity: ticket }
            exp_annotations: { summary: 40% of the calls of shop find the retry budget spent }

  - name: the first write in doubt is seen, and so is a later one
    interval: 1m
    input_series:
      - series: 'surefoot_uncertain_writes_total{job="shop"}'
        values: _x20 1+0x30 2+0x10
      - series: 'surefoot_duplicate_risk_total{job="shop"}'
        values: _x20 1+0x30 2+0x10
    alert_rule_test:
      - eval_time: 22m
        alertname: SurefootUncertainWrites
        exp_alerts:
          - exp_labels: { job: shop, severity: ticket }
            exp_annotations: { summary: shop made a write that may or may not have been applied }
      - eval_time: 22m
        alertname: SurefootDuplicateRisk
        exp_alerts:
          - exp_labels: { job: shop, severity: page }
            exp_annotations: { summary: shop made a write that may have been applied twice }
      - { eval_time: 45m, alertname: SurefootUncertainWrites, exp_alerts: [] }
      - { eval_time: 45m, alertname: SurefootDuplicateRisk, exp_alerts: [] }
      - eval_time: 55m
        alertname: SurefootUncertainWrites
        exp_alerts:
          - exp_labels: { job: shop, severity: ticket }
            exp_annotations: { summary: shop made a write that may or may not have been applied }
      - eval_time: 55m
        alertname: SurefootDuplicateRisk
        exp_alerts:
          - exp_labels: { job: shop, severity: page }
            exp_annotations: { summary: shop made a write that may have been applied twice }
