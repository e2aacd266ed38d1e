%YAML 1.2
---
default:
  open_for: 1m30s   # shared by every breaker
  window: &size 40
breakers:
  price_list:
    failure-rate: 25.0
    window: *size
    maxConcurrent: !!int 8
    slow_call: >-
      750 ms
...
