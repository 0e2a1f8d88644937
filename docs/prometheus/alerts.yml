# These hold for series of one endpoint, of a tenant, and of all endpoints together.
groups:
  - name: vector
    rules:
      # The exporter goes on serving its last values when it cannot query.
      - alert: VectorMetricsMissing
        expr: >-
          sql_exporter_last_scrape_failed{query="vector"} == 1 or up{job="vector"} == 0 or absent(vector_workers_up)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The webhook metrics are missing or out of date
          description: Look at the exporter and its connection to the database.

      - alert: VectorWorkerDown
        expr: vector_workers_up < vector_workers_expected
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A webhook delivery worker of {{ $labels.database }} is down
          description: SELECT * FROM vector_doctor() says why.

      - alert: VectorBacklogOld
        expr: vector_backlog_unheld_age_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Deliveries ({{ $labels.tenant }} {{ $labels.endpoint }}) are overdue, though nothing holds them
          description: See vector_backlog and vector_doctor().

      - alert: VectorCircuitOpen
        expr: vector_circuit_open > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An endpoint ({{ $labels.tenant }} {{ $labels.endpoint }}) has been unavailable for 15 minutes
          description: Its deliveries wait. See vector_circuits.

      - alert: VectorFailureRateHigh
        expr: >-
          sum without (status) (increase(vector_attempts_total{status="failed"}[15m]))
            / (sum without (status) (increase(vector_attempts_total[15m])) >= 20) >= 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most requests ({{ $labels.tenant }} {{ $labels.endpoint }}) fail
          description: vector_health() has the last error.

      - alert: VectorDeliveriesGaveUp
        expr: increase(vector_deliveries_completed_total{status="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Deliveries ({{ $labels.tenant }} {{ $labels.endpoint }}) ran out of retries
          description: See vector_dead_letters; vector_recover() sends them again.

      - alert: VectorEndpointDisabled
        expr: >-
          increase(vector_endpoints_disabled_total[15m]) > 0
            and ignoring (status) vector_endpoints{status="disabled"} > 0
        labels: {severity: warning}
        annotations:
          summary: An endpoint ({{ $labels.tenant }} {{ $labels.endpoint }}) was disabled
          description: vector_endpoints has the reason; vector_reenable_and_recover() sends what it missed.

      - alert: VectorWebhooksMissed
        expr: vector_missed > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: An endpoint ({{ $labels.tenant }} {{ $labels.endpoint }}) has missed webhooks
          description: vector_health() counts them; vector_reenable_and_recover() sends them.

      - alert: VectorEndpointSlow
        expr: histogram_quantile(0.95, rate(vector_attempt_duration_seconds_bucket[15m])) > 5
        for: 15m
        labels: {severity: info}
        annotations:
          summary: An endpoint ({{ $labels.tenant }} {{ $labels.endpoint }}) takes over 5 s for one request in twenty
          description: vector_health() has its percentiles.

      # The promise "99 % within a minute", over all endpoints of a database.
      - alert: VectorDeliveriesLate
        expr: >-
          sum by (database) (increase(vector_delivery_delay_seconds_bucket{le=~"60([.]0)?"}[1h]))
            / (sum by (database) (increase(vector_delivery_delay_seconds_count[1h])) >= 100) < 0.99
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Under 99 % of the deliveries of {{ $labels.database }} succeed within a minute
          description: p95_delay_ms in vector_health() shows whose are late.

      - alert: VectorRelayDown
        expr: vector_relay_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Relay {{ $labels.source }} cannot pull from its database
          description: vector_relays has the last error.

      - alert: VectorRelayBehind
        expr: vector_relay_age_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: Messages have waited over five minutes in the outbox of relay {{ $labels.source }}
          description: See vector_relays.
