# Tests of alerts.yml: `promtool test rules alerts.test.yml`. There is one sample a minute.
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: a long outage gives one alert for all replicas, through half-open, until it ends
    interval: 1m
    input_series:
      - series: 'circuit_breaker_state{job="shop", instance="a", name="pay", state="open"}'
        values: 0 0 1 1 0 1 1 0 1 1 1 0 0
      - series: 'circuit_breaker_state{job="shop", instance="a", name="pay", state="half_open"}'
        values: 0 0 0 0 1 0 0 1 0 0 0 0 0
      - series: 'circuit_breaker_state{job="shop", instance="b", name="pay", state="open"}'
        values: 0 0 1x8 0 0
      - series: 'circuit_breaker_state{job="shop", instance="c", name="pay", state="open"}'
        values: 0x12
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="pay", outcome="rejected_open"}'
        values: 0+10x30
      - series: 'circuit_breaker_calls_total{job="shop", instance="b", name="pay", outcome="rejected_open"}'
        values: 0+10x30
      - series: 'circuit_breaker_calls_total{job="shop", instance="c", name="pay", outcome="success"}'
        values: 0+10x30
    alert_rule_test:
      - eval_time: 6m
        alertname: CircuitBreakerNotClosed
        exp_alerts: []
      - eval_time: 8m
        alertname: CircuitBreakerNotClosed
        exp_alerts:
          - exp_labels: { job: shop, name: pay, severity: critical }
            exp_annotations:
              summary: pay has not been closed for 5 minutes on 2 replica(s)
      - eval_time: 11m
        alertname: CircuitBreakerNotClosed
        exp_alerts: []

  - name: short outages on different replicas do not add up, and a new or idle replica does not fire
    interval: 1m
    input_series:
      - series: 'circuit_breaker_state{job="shop", instance="a", name="pay", state="open"}'
        values: 1 1 1 0 0 0 1 1 1 0 0
      - series: 'circuit_breaker_state{job="shop", instance="b", name="pay", state="open"}'
        values: 0 0 0 1 1 1 0 0 0 1 1
      - series: 'circuit_breaker_state{job="shop", instance="new", name="pay", state="open"}'
        values: _x7 1 1 1 1
      - series: 'circuit_breaker_state{job="shop", instance="idle", name="pay", state="open"}'
        values: 1x10
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="pay", outcome="rejected_open"}'
        values: 0+10x30
      - series: 'circuit_breaker_calls_total{job="shop", instance="b", name="pay", outcome="rejected_open"}'
        values: 0+10x30
      - series: 'circuit_breaker_calls_total{job="shop", instance="new", name="pay", outcome="rejected_open"}'
        values: _x7 0+10x3
      - series: 'circuit_breaker_calls_total{job="shop", instance="idle", name="pay", outcome="rejected_open"}'
        values: 7x10
    alert_rule_test:
      - eval_time: 6m
        alertname: CircuitBreakerNotClosed
        exp_alerts: []
      - eval_time: 10m
        alertname: CircuitBreakerNotClosed
        exp_alerts: []

  - name: open keys fire while they refuse calls, although the named breaker is closed
    interval: 1m
    input_series:
      - series: 'circuit_breaker_state{job="shop", instance="a", name="pay", state="open"}'
        values: 0x20
      - series: 'circuit_breaker_keys{job="shop", instance="a", name="pay", state="open"}'
        values: 2x20
      - series: 'circuit_breaker_keys{job="shop", instance="a", name="pay", state="closed"}'
        values: 98x20
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="pay", outcome="rejected_open"}'
        values: 0+10x10 100x9
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="pay", outcome="success"}'
        values: 0+10x30
    alert_rule_test:
      - eval_time: 8m
        alertname: CircuitBreakerNotClosed
        exp_alerts: []
      - eval_time: 8m
        alertname: CircuitBreakerKeysNotClosed
        exp_alerts:
          - exp_labels: { job: shop, name: pay, severity: warning }
            exp_annotations:
              summary: pay has had open keys for 5 minutes on 1 replica(s)
      - eval_time: 18m
        alertname: CircuitBreakerKeysNotClosed
        exp_alerts: []

  - name: one replica, or one key, that keeps opening is flapping
    interval: 1m
    input_series:
      - series: 'circuit_breaker_transitions_total{job="shop", instance="a", name="pay", from="closed", to="open"}'
        values: 0 0 1 1 2 2 3 3 4 4 5x5
      - series: 'circuit_breaker_keys{job="shop", instance="a", name="pay", state="open"}'
        values: 0x15
      - series: 'circuit_breaker_transitions_total{job="shop", instance="keyed", name="pay", from="closed", to="open"}'
        values: 0 0 1 1 2 2 3 3 4 4 5x5
      - series: 'circuit_breaker_keys{job="shop", instance="keyed", name="pay", state="open"}'
        values: 0 0 1 0 1 0 1 0 1 0 1x5
      - series: 'circuit_breaker_keys{job="shop", instance="keyed", name="pay", state="closed"}'
        values: 9000x15
    alert_rule_test:
      - eval_time: 5m
        alertname: CircuitBreakerFlapping
        exp_alerts: []
      - eval_time: 15m
        alertname: CircuitBreakerFlapping
        exp_alerts:
          - exp_labels: { job: shop, name: pay, severity: warning }
            exp_annotations:
              summary: pay opened 4 times or more in 15 minutes on 2 replica(s)

  - name: one outage is not flapping, however many replicas, keys or failed recoveries it has
    interval: 1m
    input_series:
      - series: 'circuit_breaker_transitions_total{job="shop", instance="a", name="pay", from="closed", to="open"}'
        values: 0 1 1 2x12
      - series: 'circuit_breaker_keys{job="shop", instance="a", name="pay", state="open"}'
        values: 0x15
      - series: 'circuit_breaker_transitions_total{job="shop", instance="b", name="pay", from="closed", to="open"}'
        values: 0 1 1 2x12
      - series: 'circuit_breaker_keys{job="shop", instance="b", name="pay", state="open"}'
        values: 0x15
      - series: 'circuit_breaker_transitions_total{job="shop", instance="a", name="pay", from="half_open", to="open"}'
        values: 0+1x15
      - series: 'circuit_breaker_transitions_total{job="shop", instance="keyed", name="pay", from="closed", to="open"}'
        values: 0 0 100x13
      - series: 'circuit_breaker_keys{job="shop", instance="keyed", name="pay", state="open"}'
        values: 0 0 100x3 0x9
    alert_rule_test:
      - eval_time: 15m
        alertname: CircuitBreakerFlapping
        exp_alerts: []

  - name: failing fallbacks are judged over the whole service
    interval: 1m
    input_series:
      - series: 'circuit_breaker_fallbacks_total{job="shop", instance="a", name="pay", result="error"}'
        values: 0+10x15
      - series: 'circuit_breaker_fallbacks_total{job="shop", instance="b", name="pay", result="ok"}'
        values: 0+30x15
      - series: 'circuit_breaker_fallbacks_total{job="shop", instance="a", name="mail", result="error"}'
        values: 0+1x15
      - series: 'circuit_breaker_fallbacks_total{job="shop", instance="b", name="mail", result="ok"}'
        values: 0+99x15
      - series: 'circuit_breaker_fallbacks_total{job="shop", instance="a", name="unused", result="error"}'
        values: 0x15
      - series: 'circuit_breaker_fallbacks_total{job="shop", instance="a", name="unused", result="ok"}'
        values: 0x15
    alert_rule_test:
      - eval_time: 4m
        alertname: CircuitBreakerFallbacksFailing
        exp_alerts: []
      - eval_time: 12m
        alertname: CircuitBreakerFallbacksFailing
        exp_alerts:
          - exp_labels: { job: shop, name: pay, severity: critical }
            exp_annotations:
              summary: 25% of the fallbacks of pay fail

  - name: a manual control that is left on a breaker or a key fires after an hour
    interval: 1m
    input_series:
      - series: 'circuit_breaker_state{job="shop", instance="a", name="pay", state="bypassed"}'
        values: 1x70
      - series: 'circuit_breaker_keys{job="shop", instance="a", name="pay", state="bypassed"}'
        values: 50x70
      - series: 'circuit_breaker_state{job="shop", instance="b", name="pay", state="bypassed"}'
        values: 0x70
      - series: 'circuit_breaker_keys{job="shop", instance="b", name="pay", state="bypassed"}'
        values: 1x70
      - series: 'circuit_breaker_state{job="shop", instance="c", name="pay", state="forced_open"}'
        values: 1x30 0x39
    alert_rule_test:
      - eval_time: 55m
        alertname: CircuitBreakerUnderManualControl
        exp_alerts: []
      - eval_time: 65m
        alertname: CircuitBreakerUnderManualControl
        exp_alerts:
          - exp_labels: { job: shop, name: pay, state: bypassed, severity: warning }
            exp_annotations:
              summary: pay, or a key of it, has been left bypassed for an hour on 2 replica(s)

  - name: a ramp that goes on refusing fires until it ends, and a short one does not
    interval: 1m
    input_series:
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="pay", outcome="rejected_ramp"}'
        values: 0+10x20 200x10
      - series: 'circuit_breaker_calls_total{job="shop", instance="b", name="pay", outcome="rejected_ramp"}'
        values: 0x5 10 20 20x23
    alert_rule_test:
      - eval_time: 8m
        alertname: CircuitBreakerStillRamping
        exp_alerts: []
      - eval_time: 17m
        alertname: CircuitBreakerStillRamping
        exp_alerts:
          - exp_labels: { job: shop, name: pay, severity: warning }
            exp_annotations:
              summary: pay has been refusing calls in a ramp for over 10 minutes on 1 replica(s)
      - eval_time: 27m
        alertname: CircuitBreakerStillRamping
        exp_alerts: []

  - name: a budget that stays spent fires, and a burst or another reason does not
    interval: 1m
    input_series:
      - series: 'circuit_breaker_retries_skipped_total{job="shop", instance="a", name="pay", reason="budget"}'
        values: 0+10x20 200x10
      - series: 'circuit_breaker_retries_skipped_total{job="shop", instance="b", name="pay", reason="budget"}'
        values: 0x5 10 20 20x23
      - series: 'circuit_breaker_retries_skipped_total{job="shop", instance="b", name="pay", reason="open"}'
        values: 0+10x30
    alert_rule_test:
      - eval_time: 8m
        alertname: CircuitBreakerRetryBudgetSpent
        exp_alerts: []
      - eval_time: 17m
        alertname: CircuitBreakerRetryBudgetSpent
        exp_alerts:
          - exp_labels: { job: shop, name: pay, severity: warning }
            exp_annotations:
              summary: pay has been out of retry budget for over 10 minutes on 1 replica(s)
      - eval_time: 27m
        alertname: CircuitBreakerRetryBudgetSpent
        exp_alerts: []

  - name: refused settings fire from the first scrape until good ones are applied
    interval: 1m
    input_series:
      - series: 'circuit_breaker_settings_refused{job="shop", instance="a", name="local settings"}'
        values: 1x60 0x5
      - series: 'circuit_breaker_settings_refused{job="shop", instance="b", name="local settings"}'
        values: 0x65
    alert_rule_test:
      - eval_time: 0m
        alertname: CircuitBreakerSettingsRefused
        exp_alerts:
          - exp_labels: { job: shop, name: local settings, severity: warning }
            exp_annotations:
              summary: The latest local settings were refused on 1 replica(s)
      - eval_time: 59m
        alertname: CircuitBreakerSettingsRefused
        exp_alerts:
          - exp_labels: { job: shop, name: local settings, severity: warning }
            exp_annotations:
              summary: The latest local settings were refused on 1 replica(s)
      - eval_time: 62m
        alertname: CircuitBreakerSettingsRefused
        exp_alerts: []

  - name: a lost store fires after 5 minutes, and a blip or a new replica does not
    interval: 1m
    input_series:
      - series: 'circuit_breaker_fleet_connected{job="shop", instance="a", name="shop"}'
        values: 1 1 0x9 1 1
      - series: 'circuit_breaker_fleet_connected{job="shop", instance="b", name="shop"}'
        values: 1 0 0 1 0 0 0 1 0 0 1 1 1 1
      - series: 'circuit_breaker_fleet_connected{job="shop", instance="new", name="shop"}'
        values: _x6 0 0 0 1 1 1 1
    alert_rule_test:
      - eval_time: 5m
        alertname: CircuitBreakerFleetStoreLost
        exp_alerts: []
      - eval_time: 8m
        alertname: CircuitBreakerFleetStoreLost
        exp_alerts:
          - exp_labels: { job: shop, name: shop, severity: warning }
            exp_annotations:
              summary: shop has been without its fleet store for 5 minutes on 1 replica(s)
      - eval_time: 13m
        alertname: CircuitBreakerFleetStoreLost
        exp_alerts: []

  - name: rates that are not shared fire after 2 minutes, and a blip does not
    interval: 1m
    input_series:
      - series: 'circuit_breaker_fleet_rates_divided{job="shop", instance="a", name="shop"}'
        values: 0 1 0 1 1 1 0
    alert_rule_test:
      - eval_time: 4m
        alertname: CircuitBreakerRatesNotShared
        exp_alerts: []
      - eval_time: 5m
        alertname: CircuitBreakerRatesNotShared
        exp_alerts:
          - exp_labels: { job: shop, name: shop, severity: warning }
            exp_annotations:
              summary: shop cannot share its rates on 1 replica(s)
      - eval_time: 6m
        alertname: CircuitBreakerRatesNotShared
        exp_alerts: []

  - name: conflicting options fire until they are mended
    interval: 1m
    input_series:
      - series: 'circuit_breaker_option_conflicts{job="shop", instance="a", name="pay"}'
        values: 2 2 0
      - series: 'circuit_breaker_option_conflicts{job="shop", instance="b", name="pay"}'
        values: 0 0 0
    alert_rule_test:
      - eval_time: 1m
        alertname: CircuitBreakerOptionsConflict
        exp_alerts:
          - exp_labels: { job: shop, name: pay, severity: warning }
            exp_annotations:
              summary: pay has conflicting options on 1 replica(s)
      - eval_time: 2m
        alertname: CircuitBreakerOptionsConflict
        exp_alerts: []

  - name: most calls failing fires while the breaker is closed, but not for a few errors or an open breaker
    interval: 1m
    input_series:
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="items", outcome="failure"}'
        values: 0+900x10 9000x10
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="items", outcome="success"}'
        values: 0+100x21
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="noisy", outcome="failure"}'
        values: 0+300x21
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="noisy", outcome="success"}'
        values: 0+700x21
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="quiet", outcome="failure"}'
        values: 0+1x21
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="down", outcome="failure"}'
        values: 0+30x21
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="down", outcome="rejected_open"}'
        values: 0+900x21
    alert_rule_test:
      - eval_time: 8m
        alertname: CircuitBreakerMostCallsFailing
        exp_alerts:
          - exp_labels: { job: shop, name: items, severity: critical }
            exp_annotations:
              summary: Most calls to items fail on 1 replica(s), though its breaker is closed
      - eval_time: 17m
        alertname: CircuitBreakerMostCallsFailing
        exp_alerts: []

  - name: injecting fires while it lasts, and only for the breaker that has it
    interval: 1m
    input_series:
      - series: 'circuit_breaker_injecting{job="shop", instance="a", name="pay"}'
        values: 1x15 0x15
      - series: 'circuit_breaker_injecting{job="shop", instance="a", name="mail"}'
        values: 0x30
    alert_rule_test:
      - eval_time: 2m
        alertname: CircuitBreakerFaultInjected
        exp_alerts:
          - exp_labels: { job: shop, name: pay, severity: info }
            exp_annotations:
              summary: A fault is being injected into pay on 1 replica(s)
      - eval_time: 20m
        alertname: CircuitBreakerFaultInjected
        exp_alerts: []

  - name: server_pause_seconds fires while it lasts, and only for the breaker that has it
    interval: 1m
    input_series:
      - series: 'circuit_breaker_server_pause_seconds{job="shop", instance="a", name="pay"}'
        values: 30x15 0x15
      - series: 'circuit_breaker_server_pause_seconds{job="shop", instance="a", name="mail"}'
        values: 0x9 30x3 0x17
    alert_rule_test:
      - eval_time: 12m
        alertname: CircuitBreakerServerKeepsAskingForAWait
        exp_alerts:
          - exp_labels: { job: shop, name: pay, severity: warning }
            exp_annotations:
              summary: pay has been paused by its server for 10 minutes on 1 replica(s)
      - eval_time: 20m
        alertname: CircuitBreakerServerKeepsAskingForAWait
        exp_alerts: []

  - name: waiting_calls fires while it lasts, and only for the breaker that has it
    interval: 1m
    input_series:
      - series: 'circuit_breaker_waiting_calls{job="shop", instance="a", name="pay"}'
        values: 40x15 0x15
      - series: 'circuit_breaker_waiting_calls{job="shop", instance="a", name="mail"}'
        values: 0x9 40x3 0x17
    alert_rule_test:
      - eval_time: 12m
        alertname: CircuitBreakerCallsKeepWaiting
        exp_alerts:
          - exp_labels: { job: shop, name: pay, severity: warning }
            exp_annotations:
              summary: Calls to pay have been queueing for 10 minutes on 1 replica(s)
      - eval_time: 20m
        alertname: CircuitBreakerCallsKeepWaiting
        exp_alerts: []

  - name: a limit that keeps refusing fires until it stops, and neither a burst nor low priority does
    interval: 1m
    input_series:
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="pay", outcome="rejected_rate"}'
        values: 0+50x15 750x15
      - series: 'circuit_breaker_calls_total{job="shop", instance="b", name="pay", outcome="rejected_full"}'
        values: 0+5x15 75x15
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="mail", outcome="rejected_full"}'
        values: 0x9 900x20
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="eight minutes", outcome="rejected_rate"}'
        values: 0 0+50x8 400x20
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="now and then", outcome="rejected_rate"}'
        values: 0x3 1x3 2x3 3x20
      - series: 'circuit_breaker_calls_total{job="shop", instance="a", name="batch", outcome="rejected_priority"}'
        values: 0+50x30
    alert_rule_test:
      - eval_time: 12m
        alertname: CircuitBreakerLimitKeepsRefusing
        exp_alerts: []
      - eval_time: 17m
        alertname: CircuitBreakerLimitKeepsRefusing
        exp_alerts:
          - exp_labels: { job: shop, name: pay, severity: warning }
            exp_annotations:
              summary: A limit of pay has been refusing calls for over 10 minutes on 2 replica(s)
      - eval_time: 21m
        alertname: CircuitBreakerLimitKeepsRefusing
        exp_alerts: []
