# Prometheus alert rules for ebb. Name this file under `rule_files`.
groups:
  - name: ebb
    rules:
      - alert: EbbPoolBlind
        expr: ebb_pool_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }} cannot see its scheduler or its workers, so it starts and stops nothing"
          description: "Run `ebb status` for the cause."

      - alert: EbbStartsFailing
        expr: increase(ebb_failed_starts_total[1h]) > 2.5 unless increase(ebb_boot_seconds_count[15m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Workers of shape {{ $labels.shape }} in {{ $labels.pool }} keep failing to start"
          description: "Run `journalctl -u ebb EBB_EVENT=start_failed` for the cause."

      - alert: EbbStopFailing
        expr: ebb_unstoppable_workers > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pool }} cannot stop {{ $value }} of its workers, which still cost money"
          description: "Run `journalctl -u ebb EBB_EVENT=stop_failed` for the cause."

      # A budget per hour is a limit on width, which a busy pool is meant to reach.
      - alert: EbbBudgetNearlySpent
        expr: ebb_budget_used{period!="hour"} / ebb_budget > 0.8
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ or $labels.pool "ebb" }} has spent {{ $value | humanizePercentage }} of its budget for the {{ $labels.period }}
          description: "No worker starts once it is spent. `ebb cost` shows where it went."

      - alert: EbbWorkStarved
        expr: ebb_starved_seconds > 1800
        labels: {severity: warning}
        annotations:
          summary: "Work in {{ $labels.pool }} has waited for half an hour, with no end in sight"
          description: "`ebb explain {{ $labels.pool }}` says why."

      - alert: EbbStoreFailing
        expr: ebb_store_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "ebb cannot write its state database, so it starts no worker"
          description: "Run `ebb status` for the cause."
