# Prometheus alerts for circuit. Check them with `promtool test rules alerts.test.yml`.
#
# Each rule first judges every replica by itself, and then counts the replicas. So a breaker gives
# one alert however many replicas there are, and brief troubles on different ones never add up.
# A rule that looks at four periods of 5 minutes needs over 10 minutes between the first event and the last.
groups:
  - name: circuit
    rules:
      # A breaker changes state only when it is called or read, so one that nobody calls any more
      # would read open for ever. The last line of the expression leaves those out.
      - alert: CircuitBreakerNotClosed
        expr: |
          count by (job, name) (
            min_over_time(sum without (state) (circuit_breaker_state{state=~"open|half_open"})[5m:]) > 0
            and sum without (state) (circuit_breaker_state{state=~"open|half_open"} offset 5m) > 0
            and sum without (state) (circuit_breaker_state{state=~"open|half_open"}) > 0
            and sum without (outcome) (increase(circuit_breaker_calls_total[5m])) > 0
          )
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} has not been closed for 5 minutes on {{ $value }} replica(s)"

      # The state gauge says nothing about keys. Refusals show that an open key is still wanted.
      - alert: CircuitBreakerKeysNotClosed
        expr: |
          count by (job, name) (
            min_over_time(sum without (state) (circuit_breaker_keys{state=~"open|half_open"})[5m:]) > 0
            and sum without (state) (circuit_breaker_keys{state=~"open|half_open"} offset 5m) > 0
            and sum without (state) (circuit_breaker_keys{state=~"open|half_open"}) > 0
            and sum without (outcome) (increase(circuit_breaker_calls_total{outcome="rejected_open"}[5m])) > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} has had open keys for 5 minutes on {{ $value }} replica(s)"

      # A failed recovery is the same outage, so only openings from closed count. They are summed
      # over keys, and many keys that open together are one outage, hence the division.
      - alert: CircuitBreakerFlapping
        expr: |
          count by (job, name) (
            sum without (from, to) (increase(circuit_breaker_transitions_total{from="closed", to="open"}[15m]))
            / clamp_min(max_over_time(sum without (state) (circuit_breaker_keys{state=~"open|half_open"})[15m:]), 1)
            >= 4
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} opened 4 times or more in 15 minutes on {{ $value }} replica(s)"

      # A breaker with no stated `failure_rate` stays closed while some calls succeed, so no state shows this.
      - alert: CircuitBreakerMostCallsFailing
        expr: |
          count by (job, name) (
            sum without (outcome) (rate(circuit_breaker_calls_total{outcome=~"failure|timeout"}[5m]))
            / sum without (outcome) (rate(circuit_breaker_calls_total{outcome=~"success|failure|timeout"}[5m])) > 0.5
            and sum without (outcome) (increase(circuit_breaker_calls_total{outcome="failure"}[5m])) >= 20
            unless sum without (outcome) (increase(circuit_breaker_calls_total{outcome="rejected_open"}[5m])) > 0
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Most calls to {{ $labels.name }} fail on {{ $value }} replica(s), though its breaker is closed"

      # Users feel the share of the whole service, so this one is summed over the replicas.
      - alert: CircuitBreakerFallbacksFailing
        expr: |
          sum by (job, name) (rate(circuit_breaker_fallbacks_total{result="error"}[5m]))
          / sum by (job, name) (rate(circuit_breaker_fallbacks_total[5m]))
          > 0.1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of the fallbacks of {{ $labels.name }} fail"

      - alert: CircuitBreakerUnderManualControl
        expr: |
          count by (job, name, state) (
            circuit_breaker_state{state=~"forced_open|bypassed|observe_only"} > 0
            or circuit_breaker_keys{state=~"forced_open|bypassed|observe_only"} > 0
          )
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }}, or a key of it, has been left {{ $labels.state }} for an hour on {{ $value }} replica(s)"

      # A ramp reads as closed, and the gauge of its limit leaves out keys, so this goes by its refusals.
      - alert: CircuitBreakerStillRamping
        expr: |
          count by (job, name) (
            sum without (outcome) (increase(circuit_breaker_calls_total{outcome="rejected_ramp"}[5m])) > 0
            and sum without (outcome) (increase(circuit_breaker_calls_total{outcome="rejected_ramp"}[5m] offset 5m)) > 0
            and sum without (outcome) (increase(circuit_breaker_calls_total{outcome="rejected_ramp"}[5m] offset 10m)) > 0
            and sum without (outcome) (increase(circuit_breaker_calls_total{outcome="rejected_ramp"}[5m] offset 15m)) > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} has been refusing calls in a ramp for over 10 minutes on {{ $value }} replica(s)"

      # A limit is meant to refuse a burst. Low-priority calls are meant to be refused for longer, and are left out.
      - alert: CircuitBreakerLimitKeepsRefusing
        expr: |
          count by (job, name) (
            sum without (outcome) (increase(circuit_breaker_calls_total{outcome=~"rejected_rate|rejected_full"}[5m])) > 0
            and sum without (outcome) (increase(circuit_breaker_calls_total{outcome=~"rejected_rate|rejected_full"}[5m] offset 5m)) > 0
            and sum without (outcome) (increase(circuit_breaker_calls_total{outcome=~"rejected_rate|rejected_full"}[5m] offset 10m)) > 0
            and sum without (outcome) (increase(circuit_breaker_calls_total{outcome=~"rejected_rate|rejected_full"}[5m] offset 15m)) > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "A limit of {{ $labels.name }} has been refusing calls for over 10 minutes on {{ $value }} replica(s)"

      # A burst of failures is meant to spend the budget. One that stays spent is a lasting fault.
      - alert: CircuitBreakerRetryBudgetSpent
        expr: |
          count by (job, name) (
            sum without (reason) (increase(circuit_breaker_retries_skipped_total{reason="budget"}[5m])) > 0
            and sum without (reason) (increase(circuit_breaker_retries_skipped_total{reason="budget"}[5m] offset 5m)) > 0
            and sum without (reason) (increase(circuit_breaker_retries_skipped_total{reason="budget"}[5m] offset 10m)) > 0
            and sum without (reason) (increase(circuit_breaker_retries_skipped_total{reason="budget"}[5m] offset 15m)) > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} has been out of retry budget for over 10 minutes on {{ $value }} replica(s)"

      # The counter would miss a refusal before the first scrape, and forget one that still stands.
      - alert: CircuitBreakerSettingsRefused
        expr: |
          count by (job, name) (
            circuit_breaker_settings_refused > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "The latest {{ $labels.name }} were refused on {{ $value }} replica(s)"

      # Each replica goes on by itself, but no longer hears of the fleet's controls and settings.
      - alert: CircuitBreakerFleetStoreLost
        expr: |
          count by (job, name) (
            max_over_time(circuit_breaker_fleet_connected[5m]) == 0
            and circuit_breaker_fleet_connected offset 5m == 0
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} has been without its fleet store for 5 minutes on {{ $value }} replica(s)"

      # The store is lost, slow, full or evicting. Each replica keeps to a part of each shared rate, however busy it is.
      - alert: CircuitBreakerRatesNotShared
        expr: count by (job, name) (circuit_breaker_fleet_rates_divided == 1)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} cannot share its rates on {{ $value }} replica(s)"

      # A release build goes on with the first declaration by file and line.
      - alert: CircuitBreakerOptionsConflict
        expr: |
          count by (job, name) (
            circuit_breaker_option_conflicts > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} has conflicting options on {{ $value }} replica(s)"

      # While this fires, the breaker's other alerts may be a rehearsal.
      - alert: CircuitBreakerFaultInjected
        expr: |
          count by (job, name) (
            circuit_breaker_injecting > 0
          )
        labels:
          severity: info
        annotations:
          summary: "A fault is being injected into {{ $labels.name }} on {{ $value }} replica(s)"

      # A pause lasts a minute at most, so the gauge is often zero between two of them.
      - alert: CircuitBreakerServerKeepsAskingForAWait
        expr: |
          count by (job, name) (
            min_over_time(max_over_time(circuit_breaker_server_pause_seconds[2m])[10m:]) > 0
            and circuit_breaker_server_pause_seconds offset 10m
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} has been paused by its server for 10 minutes on {{ $value }} replica(s)"

      # A batch that waits by design fires this too. Leave its name out here.
      - alert: CircuitBreakerCallsKeepWaiting
        expr: |
          count by (job, name) (
            min_over_time(circuit_breaker_waiting_calls[10m]) > 0
            and circuit_breaker_waiting_calls offset 10m > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "Calls to {{ $labels.name }} have been queueing for 10 minutes on {{ $value }} replica(s)"
