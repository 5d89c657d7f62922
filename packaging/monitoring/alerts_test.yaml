# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a pool that stays blind, and not one that blinks
    interval: 1m
    input_series:
      - {series: 'ebb_pool_healthy{pool="blind"}', values: 1 0x10}
      - {series: 'ebb_pool_healthy{pool="blinking"}', values: 1 0 0 1 0 0 1 0 0 1 0}
    alert_rule_test:
      - {alertname: EbbPoolBlind, eval_time: 4m}
      - alertname: EbbPoolBlind
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pool: blind, severity: warning}
            exp_annotations:
              summary: blind cannot see its scheduler or its workers, so it starts and stops nothing
              description: Run `ebb status` for the cause.

  - name: a shape whose every start fails, and neither one failure nor a shape that mostly works
    interval: 1m
    input_series:
      - {series: 'ebb_failed_starts_total{pool="batch", shape="broken"}', values: 0 1 2 2 3x20}
      - {series: 'ebb_boot_seconds_count{pool="batch", shape="broken"}', values: 4x24}
      - {series: 'ebb_failed_starts_total{pool="batch", shape="unlucky"}', values: 0 1x23}
      - {series: 'ebb_boot_seconds_count{pool="batch", shape="unlucky"}', values: 0x24}
      - {series: 'ebb_failed_starts_total{pool="batch", shape="busy"}', values: 0+1x24}
      - {series: 'ebb_boot_seconds_count{pool="batch", shape="busy"}', values: 0+9x24}
    alert_rule_test:
      - alertname: EbbStartsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {pool: batch, shape: broken, severity: warning}
            exp_annotations:
              summary: Workers of shape broken in batch keep failing to start
              description: Run `journalctl -u ebb EBB_EVENT=start_failed` for the cause.

  - name: a stop that keeps failing, until it succeeds
    interval: 1m
    input_series:
      - {series: 'ebb_unstoppable_workers{pool="batch"}', values: 0 2x14 0x5}
    alert_rule_test:
      - {alertname: EbbStopFailing, eval_time: 5m}
      - alertname: EbbStopFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {pool: batch, severity: critical}
            exp_annotations:
              summary: batch cannot stop 2 of its workers, which still cost money
              description: Run `journalctl -u ebb EBB_EVENT=stop_failed` for the cause.
      - {alertname: EbbStopFailing, eval_time: 18m}

  - name: a pool's budget and the overall one, but not one per hour
    interval: 1m
    input_series:
      - {series: 'ebb_budget{pool="batch", period="day"}', values: 100x2}
      - {series: 'ebb_budget_used{pool="batch", period="day"}', values: 70 80 90}
      - {series: 'ebb_budget{period="month"}', values: 1000x2}
      - {series: 'ebb_budget_used{period="month"}', values: 700 800 850}
      - {series: 'ebb_budget{pool="batch", period="hour"}', values: 5x2}
      - {series: 'ebb_budget_used{pool="batch", period="hour"}', values: 5x2}
    alert_rule_test:
      - {alertname: EbbBudgetNearlySpent, eval_time: 1m}
      - alertname: EbbBudgetNearlySpent
        eval_time: 2m
        exp_alerts:
          - exp_labels: {pool: batch, period: day, severity: warning}
            exp_annotations:
              summary: batch has spent 90% of its budget for the day
              description: &advice No worker starts once it is spent. `ebb cost` shows where it went.
          - exp_labels: {period: month, severity: warning}
            exp_annotations: {summary: ebb has spent 85% of its budget for the month, description: *advice}

  - name: a database that cannot be written
    interval: 1m
    input_series:
      - {series: ebb_store_healthy, values: 1 0x5}
    alert_rule_test:
      - alertname: EbbStoreFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: ebb cannot write its state database, so it starts no worker
              description: Run `ebb status` for the cause.

  - name: work that starves
    interval: 1m
    input_series:
      - {series: 'ebb_starved_seconds{pool="batch"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: EbbWorkStarved, eval_time: 29m}
      - alertname: EbbWorkStarved
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, pool: batch}
            exp_annotations:
              summary: Work in batch has waited for half an hour, with no end in sight
              description: "`ebb explain batch` says why."
