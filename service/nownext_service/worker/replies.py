"""What follows a reply: its metrics, its record and its exposure. They are done for many at once, after the sending."""

import asyncio
from collections import Counter
from typing import NamedTuple

from nownext_core.recommend.recommender import ListedItem
from nownext_service.experiments.recorder import Recorder
from nownext_service.experiments.routing import Routing
from nownext_service.journal.tables import MICROSECONDS, Row
from nownext_service.metrics import Metrics, labelled
from nownext_service.models.runner import Runner
from nownext_service.worker.journaling import Journaling


class Served(NamedTuple):
    """One list."""

    route: str
    runner: Runner | None
    source: str
    request_id: str
    is_tracked: bool
    routing: Routing
    arm: str | None
    scenario: str | None
    user_id: str | None
    items: list[ListedItem]
    time: int  # In microseconds.
    newest: int  # The time of the newest event that the reply knew of, which cannot be its result.


class Replies:
    """Notes replies in the event loop's next turn, and so before any request that follows them."""

    def __init__(self, metrics: Metrics, journaling: Journaling, recorder: Recorder) -> None:
        self._metrics = metrics
        self._journaling = journaling
        self._recorder = recorder
        self._waiting: list[Served] = []

    def add(self, served: Served) -> None:
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._note)
        self._waiting.append(served)

    def _note(self) -> None:
        waiting, self._waiting = self._waiting, []
        for (route, runner, source), count in Counter([served[:3] for served in waiting]).items():
            if route == "/recommend":
                labelled(self._metrics.replies, runner.name if runner else "", source).inc(count)
        has_journal = self._journaling.journals is not None
        rows: list[Row] = []
        for (
            route,
            runner,
            source,
            request_id,
            is_tracked,
            routing,
            arm,
            scenario,
            user_id,
            items,
            time,
            newest,
        ) in waiting:
            if not is_tracked:
                continue
            ids = [item["item_id"] for item in items]
            if arm is not None and user_id is not None:
                self._recorder.record(routing, arm, user_id, source, ids, time // MICROSECONDS, newest)
            if has_journal:
                rows.append(
                    {
                        "request_id": request_id,
                        "timestamp": time,
                        "user_id": user_id,
                        "route": route,
                        "scenario": scenario,
                        "experiment": arm and routing.plan.name,
                        "arm": arm,
                        "model": runner and runner.name,
                        "model_version": runner and runner.card.version,
                        "model_items": runner and len(runner.recommender.bundle.item_ids),
                        "source": source,
                        "item_count": len(ids),
                        "item_ids": ids,
                    }
                )
        self._journaling.add_lists(rows)
