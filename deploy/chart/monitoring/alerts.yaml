# A Prometheus rule file. The replicas of one bus share `job`, and on Kubernetes `namespace`.
groups:
  - name: contractbus
    rules:
      - alert: ContractbusAbsent
        expr: absent(contractbus_ready)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus scrapes no contractbus process.

      # Looking back an hour catches a bus whose every process is gone, while another bus is still scraped.
      - alert: ContractbusNoLeader
        expr: |
          max by (namespace, job, source) (last_over_time(contractbus_leader[1h]))
          unless max by (namespace, job, source) (contractbus_leader) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No process leads {{ $labels.source }}, so its changes reach no subscriber.

      # Without `state` or `instance`, so that a change of reason or of leader does not restart the wait.
      - alert: ContractbusTopicStale
        expr: |
          max by (namespace, job, source, topic) (contractbus_topic_state{state!~"synced|not-served"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The topic {{ $labels.topic }} of {{ $labels.source }} is stale.

      - alert: ContractbusPublishingFails
        expr: |
          sum by (namespace, job, source, topic) (rate(contractbus_publishes_total{result="failed"}[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: NATS keeps failing to store {{ $labels.topic }} of {{ $labels.source }}.

      - alert: ContractbusNatsDisconnected
        expr: contractbus_nats_connected == 0 or contractbus_gateway_nats_connected == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The process {{ $labels.instance }} has no connection to NATS.

      - alert: ContractbusPublishingLags
        expr: max by (namespace, job, source, topic) (contractbus_queue_age_seconds) > 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Changes to {{ $labels.topic }} of {{ $labels.source }} wait over 10 s to be published.

      # A rolling upgrade moves the lead too, but once for each replica at most.
      - alert: ContractbusLeaderFlapping
        expr: sum by (namespace, job, source) (increase(contractbus_terms_total[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: The lead of {{ $labels.source }} keeps being lost and taken again.

      # The bus replaces a silent watch by itself, after --watch-timeout. Raise the limit if you raise that.
      - alert: ContractbusWatchSilent
        expr: |
          contractbus_watch_silence_seconds > 300
          and ignoring (state) contractbus_watches{state="ready"} > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A watch of {{ $labels.resource }} on {{ $labels.source }} counts as ready, but hears nothing.

      - alert: ContractbusDrift
        expr: sum by (namespace, job, source, resource) (increase(contractbus_drift_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: A watch of {{ $labels.resource }} on {{ $labels.source }} missed changes, which a relist has mended.

      - alert: ContractbusStreamRepaired
        expr: sum by (namespace, job) (increase(contractbus_stream_repairs_total[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The stream was deleted, purged or rewound. Groups may have missed deletions.

      # A new leader may count these, and truncated records, before its first scrape, where `increase` sees nothing.
      - alert: ContractbusForeignWrites
        expr: |
          sum by (namespace, job, source) (
            increase(contractbus_foreign_writes_total[30m]) > 0
            or (contractbus_foreign_writes_total unless contractbus_foreign_writes_total offset 30m)
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: Another writer stored messages on the subjects of {{ $labels.source }}.

      - alert: ContractbusEventLoopStalls
        expr: |
          sum by (namespace, job, instance) (increase(contractbus_event_loop_delay_seconds_count[10m]))
          - sum by (namespace, job, instance) (increase(contractbus_event_loop_delay_seconds_bucket{le="0.5"}[10m]))
          > 2
        labels: { severity: warning }
        annotations:
          summary: The process {{ $labels.instance }} keeps stalling for over half a second, which delays every tenant.

      - alert: ContractbusWorkspaceOverQuota
        expr: max by (namespace, job, source) (contractbus_workspaces_over_quota) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Workspaces of {{ $labels.source }} are past their quota, so their changes are not sent.

      # A record that waits for its requeueAfterMs, or that ended in a TerminalError, has no age.
      - alert: ContractbusGroupStuck
        expr: max by (namespace, job, source, id, group, topic) (contractbus_group_oldest_seconds) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A group on {{ $labels.source }} (id {{ $labels.id }}) has left a record unfinished for over 15 min.

      - alert: ContractbusSettingsRefused
        expr: max by (namespace, job) (contractbus_settings_refused) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The changed settings file is wrong. The old topics carry on, but a replica that restarts will fail.

      - alert: ContractbusUnreadableObjects
        expr: max by (namespace, job, source, topic) (contractbus_unreadable_objects) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Objects of {{ $labels.topic }} on {{ $labels.source }} cannot be read, so their changes are not sent.

      - alert: ContractbusRecordsTruncated
        expr: |
          sum by (namespace, job, source, topic) (
            increase(contractbus_truncated_records_total[30m]) > 0
            or (contractbus_truncated_records_total unless contractbus_truncated_records_total offset 30m)
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: Records of {{ $labels.topic }} on {{ $labels.source }} were too large for NATS, and went out cut down.

      - alert: ContractbusMooncakePollsFail
        expr: |
          sum by (namespace, job, source) (rate(contractbus_mooncake_polls_total{outcome!="ok"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Polls of a Mooncake master on {{ $labels.source }} keep failing.

      - alert: ContractbusCachePollerFails
        expr: |
          max by (namespace, job, source) (contractbus_cache_scrape_failing) > 0
          or max by (namespace, job, source) (contractbus_cache_status_problems) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The cache statuses of {{ $labels.source }} are not being kept up to date.

      - alert: ContractbusGatewayReviewsFail
        expr: sum by (namespace, job, source) (rate(contractbus_gateway_reviews_total{result="failed"}[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The gateway cannot review its callers on {{ $labels.source }}, so it refuses them.

      - alert: ContractbusGatewayTokensRefused
        expr: max by (namespace, job) (contractbus_gateway_tokens_refused) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The gateway's changed tokens file is wrong, so the tokens that it removes still work.
