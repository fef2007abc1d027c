# docs/operations.md says what to do about each.
groups:
  - name: nownext
    rules:
      - alert: NownextDown
        expr: up{job="nownext"} == 0 or absent(up{job="nownext"})
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ or $labels.instance \"The service\" }} does not answer"}
      - alert: NownextNotReady
        expr: nownext_ready == 0
        for: 10m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} has not read the store, or not loaded its bundles"}
      - alert: NownextStoreDown
        expr: nownext_store_up == 0 unless nownext_store_full == 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The store or one of its shards does not answer, or takes no writes"}
      - alert: NownextStoreLostWrites
        expr: sum(increase(nownext_store_losses_total[15m])) > 0
        labels: {severity: page}
        annotations: {summary: "The store has lost writes: it was emptied, restored, or failed over"}
      - alert: NownextStoreFull
        expr: max(nownext_store_full) == 1 or sum(rate(nownext_store_errors_total{code="store_full"}[5m])) > 0
        labels: {severity: page}
        annotations: {summary: "The store is full, and writes fail"}
      - alert: NownextJournalDown
        expr: nownext_journal_up == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot write, publish or read the journal"}
      - alert: NownextJournalLostLists
        expr: sum(increase(nownext_journal_lost_lists_total[15m])) > 0
        labels: {severity: ticket}
        annotations: {summary: "Some lists are not in the journal, so placements count too few"}
      - alert: NownextJournalBehind
        expr: nownext_journal_catching_up == 1
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "The store and the journal have not caught up with each other"}
      - alert: NownextErrors
        expr: sum(rate(nownext_requests_total{status="500"}[5m])) / sum(rate(nownext_requests_total[5m])) > 0.001
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Over 0.1% of requests fail with 500"}
      - alert: NownextOverloaded
        expr: sum(rate(nownext_requests_total{status="429"}[5m])) / sum(rate(nownext_requests_total[5m])) > 0.01
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Over 1% of requests are refused with 429"}
      - alert: NownextSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(nownext_request_seconds_bucket{route="/recommend"}[5m]))) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "The p99 of /recommend is over 100 ms"}
      - alert: NownextUnknownItems
        expr: sum by (model) (rate(nownext_unknown_items_total[1h])) / sum by (model) (rate(nownext_history_items_total[1h])) > 0.2
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.model }} does not know over 20% of the items in histories"}
      - alert: NownextModelOld
        expr: max by (model) (nownext_model_age_seconds) > 604800
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.model }} has seen no event of the last week"}
      - alert: NownextModelKnowsFewItems
        expr: min by (model) (nownext_known_items_share) < 0.5
        labels: {severity: page}
        annotations: {summary: "{{ $labels.model }} knows the items of under half of the newest events"}
      - alert: NownextQualityFell
        expr: min by (model, scenario) (nownext_quality_hit_change) < 0.5
        for: 30m
        labels: {severity: page}
        annotations: {summary: "Under half as many users as last week take what {{ $labels.model }} shows them"}
      - alert: NownextRetrainFailed
        expr: max by (model) (nownext_retrain_failed) > 0
        labels: {severity: ticket}
        annotations: {summary: "The last retraining of {{ $labels.model }} failed, or gave a worse model"}
      - alert: NownextModelNotLoaded
        expr: nownext_model_load_errors > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "A wanted bundle did not load on {{ $labels.instance }}"}
      - alert: NownextExperimentNotFollowed
        expr: nownext_follows_experiment == 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} does not route by the store's experiment"}
