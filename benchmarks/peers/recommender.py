"""What every peer server runs: our network and weights, on our histories, with seen items left out.

The variables PEER_RUN, PEER_BUNDLE and PEER_STORE say where they are. PEER_RUNTIME, PEER_BATCH and PEER_WAIT_MS say
how they run.
"""

import os
from pathlib import Path

import numpy as np
import redis

from nownext_core.data.history import History
from nownext_core.data.times import now
from nownext_core.model.windows import Windows, cut_windows
from nownext_service.store.redis.keys import Keys

KEYS = Keys()

K = 10
STORE = os.environ["PEER_STORE"]
RUNTIME, BATCH, WAIT_MS = os.environ["PEER_RUNTIME"], int(os.environ["PEER_BATCH"]), int(os.environ["PEER_WAIT_MS"])
Listed = dict[str, list[dict[str, object]]]


class Recommender:
    def __init__(self) -> None:
        if RUNTIME == "PyTorch":
            import torch

            from nownext_training.run import Run

            torch.set_num_threads(1)
            self.model = Run(Path(os.environ["PEER_RUN"])).model()
        else:
            from nownext_core.bundle.bundle import Bundle

            self.model = Bundle(Path(os.environ["PEER_BUNDLE"]))
        self.numbers = {item_id.encode(): number for number, item_id in enumerate(self.model.item_ids)}
        self.redis = redis.Redis.from_url(STORE)

    def for_users(self, user_ids: list[str]) -> list[Listed]:
        return self.for_histories(self.redis.mget(map(KEYS.history, user_ids)))

    def for_histories(self, histories: list[bytes]) -> list[Listed]:
        columns = [History(packed).fields() for packed in histories]
        seen = [[self.numbers[item_id] for item_id in item_ids] for item_ids, _, _ in columns]
        scores = self.model.scores(self._windows(seen, [int(time, 16) for _, _, times in columns for time in times]))
        lists = []
        for row, items in zip(scores, seen, strict=True):
            row[items] = -np.inf
            best = np.argpartition(row, -K)[-K:]
            best = best[np.argsort(-row[best])]
            pairs = zip(best.tolist(), row[best].tolist(), strict=True)
            listed = [{"item_id": self.model.item_ids[number], "score": score} for number, score in pairs]
            lists.append({"items": listed})
        return lists

    def _windows(self, seen: list[list[int]], times: list[int]) -> Windows:
        lengths = np.array([len(items) for items in seen])
        ends, at = lengths.cumsum(), np.full(len(seen), now())
        events = {"items": np.concatenate(seen), "times": np.array(times)}
        return cut_windows(events, ends - lengths, ends, {"request_times": at}, self.model.card.window)
