"""A request, made ready for one model."""

from collections.abc import Sequence
from typing import NamedTuple

from nownext_core.data.history import Fields
from nownext_core.filters.selection import Selection
from nownext_core.recommend.live import Live
from nownext_core.recommend.request import Request
from nownext_core.retrieval.constraints import Constraints

Scored = list[tuple[str, float]]  # (item id, score), best first


class RecentEvents(NamedTuple):
    """The newest events of a history that a model can use. They fill its window, if the history has enough."""

    items: list[int]
    fields: Fields
    unknown: int  # Events between them that were skipped, because the model does not know their item.
    complete: bool  # Whether the history has no older events.
    has_unread: bool  # Whether events were skipped because the model does not read their type.


class Query(NamedTuple):
    """A request in one model's item numbers."""

    request: Request
    selection: Selection
    events: RecentEvents
    constraints: Constraints
    check_seen: bool  # Whether older events of a long history are still to be left out.
    needs_model: bool
    reranked: bool = False
    live: Live | None = None
    new_items: Sequence[int] = ()  # Items that the model does not know, to be scored whatever their counts.
