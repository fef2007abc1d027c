"""What the service tells Prometheus. No label holds an id."""

import itertools
import os
from functools import cache
from pathlib import Path
from typing import TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
    values,
)
from prometheus_client.multiprocess import MultiProcessCollector

Metric = TypeVar("Metric", Counter, Histogram)
_SECONDS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)


class Metrics:
    """A worker's metrics. With a shared folder, they add up over a server's workers."""

    def __init__(self, shared_folder: Path | None = None) -> None:
        self._registry = CollectorRegistry()
        if shared_folder is None:
            ProcessCollector(registry=self._registry)
        else:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(shared_folder)
            slot = _claim_slot(shared_folder)
            values.ValueClass = values.MultiProcessValue(lambda: slot)
            MultiProcessCollector(self._registry, str(shared_folder))
        own = self._registry if shared_folder is None else None

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "nownext", registry=own)

        def histogram(name: str, meaning: str, label: str, buckets: tuple[float, ...] = _SECONDS) -> Histogram:
            return Histogram(name, meaning, [label], "nownext", registry=own, buckets=buckets)

        def gauge(name: str, meaning: str, across_workers: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, "nownext", registry=own, multiprocess_mode=across_workers)  # type: ignore[arg-type]

        self.requests = counter("requests_total", "HTTP requests", "route", "status")
        self.request_seconds = histogram("request_seconds", "From a request's arrival to its reply", "route")
        self.stage_seconds = histogram("stage_seconds", "A batch's time in the store, queue or model", "stage")
        self.batch_size = histogram("batch_size", "Requests that shared a model run", "model", (1, 2, 4, 8, 16, 32, 64))
        self.queue_depth = gauge("queue_depth", "The most requests in flight during the last second", "sum")
        self.replies = counter("replies_total", "Replies to /recommend", "model", "source")
        self.events = counter("events_total", "Posted events", "outcome")
        self.unread_events = counter("unread_events_total", "Posted events of a type that no model reads", "type")
        self.segment_calls = counter("segment_calls_total", "Calls that came through Segment's API", "outcome")
        self.store_errors = counter("store_errors_total", "Failed store calls", "code")
        self.store_up = gauge("store_up", "1 while all of the store answers, and takes writes", "min")
        self.store_full = gauge("store_full", "1 while the store has no room for writes", "max")
        self.ready = gauge("ready", "1 once it has read the store and loaded the wanted bundles", "min")
        self.store_losses = counter("store_losses_total", "Times that a worker saw the store lose writes")
        self.journal_up = gauge("journal_up", "0 while the journal cannot be written, published or read", "min")
        self.journal_catching_up = gauge("journal_catching_up", "1 while store and journal are compared", "max")
        self.journal_lost_lists = counter("journal_lost_lists_total", "Lists that the journal had no room for")
        self.journal_refilled = counter("journal_refilled_events_total", "Events that the journal gave the store back")
        self.expired_users = counter("expired_users_total", "Histories removed by --expire-idle")
        self.history_items = counter("history_items_total", "History events read for a model", "model")
        self.unknown_items = counter("unknown_items_total", "Of those, events on items that it does not know", "model")
        self.model_age = gauge("model_age_seconds", "Time since the newest event of its log", "max", "model")
        self.load_errors = gauge("model_load_errors", "Wanted models that did not load", "max")
        self.index_events = gauge("live_index_events", "Events in the largest live index of a worker", "max")
        self.known_share = gauge("known_items_share", "Of the newest events, those on its items", "min", "model")
        self.retrain_failed = gauge("retrain_failed", "1 if its last retraining was worse or failed", "max", "model")
        self.retrain_age = gauge("retrain_age_seconds", "Time since its last retraining, if any", "max", "model")
        today = "mostrecent", "model", "scenario"
        self.hit_share = gauge("quality_hit_share", "Today's served users who then acted on a shown item", *today)
        self.hit_change = gauge("quality_hit_change", "That share, as a multiple of the last week's", *today)
        self.coverage = gauge("quality_coverage", "The share of its items that were shown today", *today)
        self.fallback_share = gauge("quality_fallback_share", "Today's popular and degraded replies", *today)
        self.follows_experiment = gauge("follows_experiment", "1 while routing by the store's experiment", "min")
        self.lost_exposures = counter("lost_exposures_total", "Exposures dropped while the store was away")
        self.shadow_runs = counter("shadow_runs_total", "Requests for shadow models", "model", "outcome")
        self.shadow_overlap = counter(
            "shadow_overlap_total", "Sum of the shares of served lists that it gave too", "model"
        )
        for status in (429, 500):
            self.requests.labels("other", status)
        for code in ("store_unavailable", "store_full"):
            self.store_errors.labels(code)  # rate() misses the first step of a counter that appears late.

    def render(self) -> bytes:
        return generate_latest(self._registry)


@cache
def labelled(metric: Metric, *labels: object) -> Metric:
    """For the request path: `labels` checks its arguments and takes a lock on every call."""
    return metric.labels(*labels)


def _claim_slot(folder: Path) -> int:
    """The lowest number that no living worker holds.

    A restarted worker carries on in the files of the one that it replaces. Files by process id would pile up.
    """
    import fcntl  # Not on Windows, where one worker still runs.

    for slot in itertools.count():
        lock = os.open(folder / f"{slot}.lock", os.O_CREAT | os.O_RDWR)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Held until the process ends.
            return slot
        except BlockingIOError:
            os.close(lock)
    raise AssertionError("unreachable")
