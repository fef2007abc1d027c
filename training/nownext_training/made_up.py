"""Histories that a model makes up, for the export's checks. So no run or bundle holds a real user's events."""

from collections.abc import Callable

import numpy as np

from nownext_core.data.columns import ListedColumns
from nownext_core.data.events import DEFAULT_TYPE, Event
from nownext_core.data.times import DAY, SECOND
from nownext_core.model.card import ModelCard
from nownext_core.model.schema import ITEMS
from nownext_core.model.windows import Windows, cut_windows
from nownext_core.util.arrays import Floats, Ints

_DRAWN = 12  # Events of each history. The one full window repeats them.
_ZONES = ("UTC", "Europe/Berlin", "America/New_York", "+05:30")


def made_up_windows(card: ModelCard, scores: Callable[[Windows], Floats], chances: Floats, count: int) -> Windows:
    """Return windows that start with an item drawn by `chances`, and go on as the model expects. The seed is fixed."""
    random = np.random.default_rng(0)
    size = max(card.window, _DRAWN) + 1
    gaps = np.exp(random.uniform(np.log(5 * SECOND), np.log(2 * DAY), (count, size))).astype(np.int64)
    times = (card.newest_event - gaps[:, ::-1].cumsum(axis=1)[:, ::-1]).clip(min=0)
    types = random.choice(card.event_types.known or (DEFAULT_TYPE,), count * size).tolist()
    zones = np.repeat(random.choice(_ZONES, count), size).tolist()
    rows = zip(times.ravel().tolist(), types, zones, strict=True)
    events = ListedColumns([Event("", time, kind, timezone=zone) for time, kind, zone in rows])
    items = np.zeros((count, size), dtype=np.int64)
    columns = card.inputs.event_columns(items.ravel(), events)
    as_requests = card.inputs.request_columns(events)
    starts = np.arange(count) * size

    def windows(lengths: int | Ints) -> Windows:
        requests = {name: column[starts + lengths] for name, column in as_requests.items()}
        return cut_windows(columns | {ITEMS: items.ravel()}, starts, starts + lengths, requests, card.window)

    items[:, 0] = random.choice(len(chances), count, p=chances / chances.sum())
    for length in range(1, _DRAWN):
        logits = scores(windows(length))
        if card.exclude_seen:
            np.put_along_axis(logits, items[:, :length], -1e9, axis=1)
        for row, own in enumerate(logits):
            totals = np.exp(own - own.max()).cumsum(dtype=np.float64)
            items[row, length] = totals.searchsorted((1 - random.random()) * totals[-1])
    items[:] = items[:, np.arange(size) % _DRAWN]
    lengths = random.integers(1, _DRAWN + 1, count)
    lengths[-1] = card.window
    return windows(lengths)
