"""A request for a list, with the history and the time that apply to it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from nownext_core.api.options import ListOptions, RecommendOptions, UserRules
from nownext_core.data.events import is_placeholder
from nownext_core.data.history import History
from nownext_core.data.times import CLOCK_LEAD, now


class Request(NamedTuple):
    """A request for a user's list, with the history and the time that apply to it."""

    options: RecommendOptions
    history: History
    at: int
    live: bool = True  # Whether live counts may be used. They are not while the store is away.
    scenario_filters: tuple[tuple[str, str], ...] = ()  # Each is a name for messages, and its text.
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: RecommendOptions, stored: History | None) -> "Request":
        """`stored` is None if the store did not answer."""
        history, time = stored or History(), now()
        if options.at is None:  # An event from next year must not hold the user's clock there.
            history = history.until(time + CLOCK_LEAD)
        if options.history:
            sent = (event.event_at(event.timestamp) for event in options.history if not is_placeholder(event.item_id))
            history, _ = history.merged(History.of(sent))
        if options.at is not None:
            return cls(options, history.until(options.at), options.at, stored is not None, warnings=options.warnings())
        at = max(time, history.newest_time)  # So a client's fast clock hides nothing.
        return cls(options, history, at, stored is not None, warnings=options.warnings())

    @classmethod
    def without_user(cls, options: ListOptions) -> "Request":
        given = {name: getattr(options, name) for name in options.model_fields_set & ListOptions.model_fields.keys()}
        return cls(RecommendOptions.model_construct(**given), History(), now())

    def changed(self, **fields: Any) -> "Request":
        return self._replace(options=self.options.model_copy(update=fields))

    def for_items(self, item_ids: Sequence[str]) -> "Request":
        """For a list about these items, and without them. A scenario's rules about a user's history are dropped."""
        of_a_user = dict.fromkeys(UserRules.model_fields.keys() & self.options.model_fields_set - {"candidates"})
        return self.changed(**of_a_user, exclude=[*item_ids, *(self.options.exclude or ())])
