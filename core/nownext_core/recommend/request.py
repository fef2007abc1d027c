"""A request for a list: what the caller sent, with the history and the time that apply to it."""

from typing import NamedTuple

from nownext_core.api.options import ComplementsOptions, RecommendOptions, SimilarOptions
from nownext_core.data.events import is_placeholder
from nownext_core.data.history import History
from nownext_core.data.times import CLOCK_LEAD, now
from nownext_core.recommend.scenarios import Scenarios


class Request(NamedTuple):
    """One request. Nothing changes it: what the pipeline makes of it is in its Plan."""

    options: RecommendOptions | SimilarOptions | ComplementsOptions
    history: History
    at: int
    scenarios: Scenarios = ()
    live: bool = True  # Whether the live index may be used. It is not while the store is away.

    @classmethod
    def for_user(cls, options: RecommendOptions, stored: History | None, scenarios: Scenarios = ()) -> "Request":
        """Join the stored history with the one that was sent. `stored` is None if the store did not answer."""
        history = stored or History()
        time = now()
        if options.at is None:  # An event from next year must not hold the user's clock there.
            history = history.until(time + CLOCK_LEAD)
        if options.history:
            sent = (event.event_at(event.timestamp) for event in options.history if not is_placeholder(event.item_id))
            history, _ = history.merged(History.of(sent))
        if options.at is not None:
            return cls(options, history.until(options.at), options.at, scenarios, live=stored is not None)
        at = max(time, history.newest_time)  # So a client's fast clock hides nothing.
        return cls(options, history, at, scenarios, live=stored is not None)

    @classmethod
    def for_items(cls, options: SimilarOptions | ComplementsOptions, scenarios: Scenarios = ()) -> "Request":
        return cls(options, History(), now(), scenarios)
