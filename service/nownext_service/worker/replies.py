"""What follows a reply: its metrics, live quality and exposure. They are done for many at once, after the sending."""

import asyncio
from collections import Counter
from typing import NamedTuple

from nownext_core.recommend.recommender import ListedItem
from nownext_service.experiments.recorder import Recorder
from nownext_service.experiments.routing import Routing
from nownext_service.metrics import Metrics, labelled
from nownext_service.models.runner import Runner
from nownext_service.quality.monitor import QualityMonitor


class Served(NamedTuple):
    """One reply of /recommend."""

    runner: Runner | None
    source: str
    is_tracked: bool
    routing: Routing
    arm: str | None
    scenario: str | None
    user_id: str | None
    items: list[ListedItem]
    time: int
    newest: int  # The time of the newest event that the reply knew of, which cannot be its result.


class Replies:
    """Notes replies in the event loop's next turn, and so before any request that follows them."""

    def __init__(self, metrics: Metrics, quality: QualityMonitor, recorder: Recorder) -> None:
        self._metrics, self._quality, self._recorder = metrics, quality, recorder
        self._waiting: list[Served] = []

    def add(self, served: Served) -> None:
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._note)
        self._waiting.append(served)

    def _note(self) -> None:
        waiting, self._waiting = self._waiting, []
        for (runner, source), count in Counter([served[:2] for served in waiting]).items():
            labelled(self._metrics.replies, runner.name if runner else "", source).inc(count)
        for runner, source, is_tracked, routing, arm, scenario, user_id, items, time, newest in waiting:
            if not is_tracked:
                continue
            ids = [item["item_id"] for item in items]
            if runner:
                size = len(runner.recommender.bundle.item_ids)
                self._quality.note_reply(runner.name, scenario, user_id, ids, source != "model", time, newest, size)
            if arm is not None and user_id is not None:
                self._recorder.record(routing, arm, user_id, source, ids, time, newest)
