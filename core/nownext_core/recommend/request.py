"""A request for a list: what the caller sent, with the history and the time that apply to it."""

from typing import NamedTuple

from nownext_core.api.options import ComplementsOptions, RecommendOptions, SimilarOptions
from nownext_core.data.events import is_placeholder
from nownext_core.data.history import History
from nownext_core.data.recent import RECENT_EVENTS
from nownext_core.data.times import CLOCK_LEAD, now
from nownext_core.recommend.scenarios import Scenarios


class Request(NamedTuple):
    """One request. Nothing changes it: what the pipeline makes of it is in its Plan."""

    options: RecommendOptions | SimilarOptions | ComplementsOptions
    history: History
    at: int
    scenarios: Scenarios = ()
    live: bool = True  # Whether live counts may be used. They are not while the store is away.
    visible_events: int = RECENT_EVENTS  # Of everyone's newest. Training varies it, as a store may have few.
    has_user: bool = True  # A list about items can do without.

    @classmethod
    def for_user(cls, options: RecommendOptions, stored: History | None, scenarios: Scenarios = ()) -> "Request":
        """Join the stored history with the one that was sent. `stored` is None if the store did not answer."""
        history = stored or History()
        time = now()
        if options.at is None:  # An event from next year must not hold the user's clock there.
            history = history.until(time + CLOCK_LEAD)
        history = _with_sent_events(history, options)
        if options.at is not None:
            return cls(options, history.until(options.at), options.at, scenarios, live=stored is not None)
        at = max(time, history.newest_time)  # So a client's fast clock hides nothing.
        return cls(options, history, at, scenarios, live=stored is not None)

    @classmethod
    def for_items(
        cls, options: SimilarOptions | ComplementsOptions, scenarios: Scenarios = (), stored: History | None = None
    ) -> "Request":
        """`stored` is the history of the user that the list is for, or None if it names no user."""
        time = now()
        history = _with_sent_events((stored or History()).until(time + CLOCK_LEAD), options)
        has_user = stored is not None or options.history is not None
        return cls(options, history, max(time, history.newest_time), scenarios, has_user=has_user)


def _with_sent_events(history: History, options: RecommendOptions | SimilarOptions | ComplementsOptions) -> History:
    if not options.history:
        return history
    sent = (event.event_at(event.timestamp) for event in options.history if not is_placeholder(event.item_id))
    return history.merged(History.of(sent))[0]
