"""Simulated visitors, so that the experiment page has something to show.

Each replays a user of the log: they arrive with that user's history less its last event, ask for a list at that
event's time, and click if its item is among the first few. That is the offline test again, not real behaviour.
"""

import itertools
import secrets
import time

import httpx
import numpy as np

from nownext.demo.preparation import Prepared
from nownext_core.data.times import format_time
from nownext_core.util.progress import warn

EXPERIMENT = "simulated-visitors"
_VISITS, _PAUSE_SECONDS, _ITEMS_SEEN, _HISTORY = 3000, 0.02, 3, 100


def simulate(prepared: Prepared, url: str, key: str | None) -> None:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as http:
            _visit(prepared, http)
    except httpx.HTTPError as error:
        warn(f"the simulated visitors stopped ({type(error).__name__}).")


def _visit(prepared: Prepared, http: httpx.Client) -> None:
    log, run = prepared.log, secrets.token_hex(2)
    arms = {name: {"weight": 1, "model": name} for name in prepared.bundles}
    plan = {"name": EXPERIMENT, "arms": arms, "control": next(iter(arms)), "goal": {"horizon": "2s"}}
    http.put("/experiment", json=plan).raise_for_status()
    users = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(log.offsets) > 1)).tolist()
    for number, user in enumerate(itertools.islice(itertools.cycle(users), _VISITS)):
        last, visitor = log.offsets[user + 1] - 1, f"simulated-{run}-{number}"
        history = [
            {"item_id": log.item_ids[log.items[event]], "timestamp": format_time(int(log.times[event]))}
            for event in range(max(log.offsets[user], last - _HISTORY), last)
        ]
        request = {"user_id": visitor, "history": history, "at": format_time(int(log.times[last]))}
        reply = http.post("/recommend", json={**request, "k": _ITEMS_SEEN, "track": True}).raise_for_status().json()
        if (wanted := log.item_ids[log.items[last]]) in (item["item_id"] for item in reply["items"]):
            http.post("/events", json={"events": [{"user_id": visitor, "item_id": wanted}]}).raise_for_status()
        time.sleep(_PAUSE_SECONDS)
