"""Stage 1, plan: check a request's rules, read its history, and choose how to make its list."""

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from nownext_core.api.options import SCORE, TRENDING, ComplementsOptions, RecommendOptions, SeenRules, SimilarOptions
from nownext_core.data.events import Event
from nownext_core.data.history import Fields, History
from nownext_core.errors import FieldError
from nownext_core.recommend.cursor import MAX_PAGED_ITEMS, read_cursor
from nownext_core.recommend.eligibility import Eligibility, eligibility_of
from nownext_core.recommend.evidence.view import LiveView, cutoff_at
from nownext_core.recommend.families import Members, as_families
from nownext_core.recommend.history_reader import RecentEvents
from nownext_core.recommend.pins import Pins, place_pins
from nownext_core.recommend.request import Request
from nownext_core.recommend.rules import select
from nownext_core.recommend.scenarios import options_in_force
from nownext_core.recommend.served_model import ServedModel

DEPTH_FOR_QUOTAS = 3  # Under max_per or min_new, so many times k items are ranked at first.
_DEPTH_FOR_LONG_HISTORIES = 3  # The same, where the page has to check which of them the user has seen.
_FEWEST_FOR_LONG_HISTORIES = 20
_NO_EVENTS = Fields([], [], [])
_NO_PINS = Pins()


class Strategy(IntEnum):
    """How a list is made."""

    SECOND_STAGE = auto()
    SECOND_STAGE_WITHOUT_NETWORK = auto()  # The network knows no item of the history. Popularity stands in for it.
    NETWORK = auto()
    SIMILAR = auto()
    COMPLEMENTS = auto()
    POPULAR = auto()
    ORDERED = auto()  # By an attribute, or by the user's own events.

    @property
    def has_second_stage(self) -> bool:
        return self in _WITH_SECOND_STAGE


_WITH_SECOND_STAGE = Strategy.SECOND_STAGE, Strategy.SECOND_STAGE_WITHOUT_NETWORK


class Plan(NamedTuple):
    """What one model is to do for one request."""

    request: Request
    options: RecommendOptions  # The request's, together with those of its scenarios.
    subjects: Sequence[str]  # The items that /similar or /complements is about.
    history: History  # The request's, by family. For a model without baskets, the basket follows it.
    network_events: RecentEvents
    reranker_events: Fields  # For the second stage.
    live: LiveView
    cutoff: int  # It sees the live events before this time.
    strategy: Strategy
    excludes_seen: bool
    eligibility: Eligibility
    shown: list[str] | None  # On the pages before. None if the caller does not page.
    pins: Pins
    page_size: int
    depth: int  # How many eligible items the page needs to choose from.
    all_new_items: bool = False  # Whether the eligible items that the network does not know are candidates.
    refills: int = 50  # How often the page may still ask for more items, because its quotas refused too many.

    @property
    def ranking_length(self) -> int:
        """How many items to rank."""
        if self.eligibility.seen_to_check is None:
            return self.depth
        return max(_DEPTH_FOR_LONG_HISTORIES * self.depth, _FEWEST_FOR_LONG_HISTORIES)


def make_plan(model: ServedModel, request: Request) -> Plan:
    """Plan a request. A mistake in its rules raises FieldError."""
    options = _options(request)
    selector = model.selector
    live = model.live_in(selector.catalogue)  # It comes first, so that the selection has all of its rows.
    cutoff = cutoff_at(request.at) if request.live else 0
    selection = select(selector, options, request.scenarios)
    shown = None if options.cursor is None else read_cursor(options.cursor)
    subjects = [selection.head_of(item_id.encode()).decode() for item_id in _subjects(request)]

    history = as_families(request.history, selection)
    if isinstance(request.options, ComplementsOptions) and model.complements is None:
        # A model that has learned from no baskets gives the likeliest items after this one.
        basket = History.of(Event(item_id, request.at, model.card.usual_type()) for item_id in subjects)
        history = History(history.packed + basket.packed)
    network_events = model.reader.for_network(history)
    reranker_events = model.reader.for_second_stage(history, network_events) if model.reranker else _NO_EVENTS
    if options.sort in (None, SCORE):
        strategy = _strategy(model, request, subjects, network_events, reranker_events, live, cutoff)
    else:
        strategy = Strategy.POPULAR if options.sort == TRENDING else Strategy.ORDERED

    eligibility = eligibility_of(options, selection, history, request.at, model.reader)
    if subjects or shown:
        eligibility = eligibility.without([*subjects, *(shown or ())])
    excludes_seen = model.card.exclude_seen if options.exclude_seen is None else options.exclude_seen
    excludes_seen = excludes_seen and not options.lists_only_own
    pins = _NO_PINS
    if options.pin:
        # A pin overrides the model's default of leaving out seen items, but not a request that says so.
        is_asked_for = excludes_seen and options.exclude_seen
        for_pins = eligibility.without_seen(history, network_events) if is_asked_for else eligibility
        members = Members(selection, live, request.history, options.candidates)
        pins = place_pins(options, for_pins, members, subjects, shown or ())
        eligibility = eligibility.without(item_id for _, item_id in pins.placed)
    if excludes_seen:
        eligibility = eligibility.without_seen(history, network_events)

    page_size = min(options.k, MAX_PAGED_ITEMS - len(shown or ()))
    depth = page_size * DEPTH_FOR_QUOTAS if options.max_per or options.min_new else page_size
    if shown is not None:
        depth += 1  # One more item tells whether there is a next page.
    return Plan(
        request=request,
        options=options,
        subjects=subjects,
        history=history,
        network_events=network_events,
        reranker_events=reranker_events,
        live=live,
        cutoff=cutoff,
        strategy=strategy,
        excludes_seen=excludes_seen,
        eligibility=eligibility,
        shown=shown,
        pins=pins,
        page_size=page_size,
        depth=depth,
    )


def _options(request: Request) -> RecommendOptions:
    """Return the options in force. A list about items takes the rules about a history only if it is for a user."""
    own = request.options
    if isinstance(own, RecommendOptions):
        return options_in_force(own, request.scenarios)
    if not request.has_user:
        if name := next((name for name in SeenRules.model_fields if getattr(own, name)), None):
            raise FieldError(name, f"{name} needs user_id or history.", "needs_user")
        return options_in_force(own, request.scenarios)
    given = {name: getattr(own, name) for name in own.model_fields_set & RecommendOptions.model_fields.keys()}
    options = options_in_force(RecommendOptions.model_construct(**given), request.scenarios)
    return options.model_copy(update={"explain": None, "sort": None, "min_new": None})


def _subjects(request: Request) -> Sequence[str]:
    if isinstance(request.options, SimilarOptions):
        return [request.options.item_id]
    if isinstance(request.options, ComplementsOptions):
        return request.options.item_ids
    return ()


def _strategy(
    model: ServedModel,
    request: Request,
    subjects: Sequence[str],
    network_events: RecentEvents,
    reranker_events: Fields,
    live: LiveView,
    cutoff: int,
) -> Strategy:
    """Choose the best way for which the model knows enough. Cold start is decided here, and nowhere else."""
    stage = model.card.reranker
    if subjects and _knows_any(model, subjects, live, cutoff):
        if isinstance(request.options, SimilarOptions):
            return Strategy.SIMILAR
        if model.complements is not None:
            return Strategy.COMPLEMENTS
    has_events = request.live and live.index.event_count
    item_ids = reranker_events.item_ids
    if stage and item_ids and (has_events or stage.ranker or stage.habits or stage.attributes):
        if network_events.items:
            return Strategy.SECOND_STAGE
        if stage.habits or live.has_shared(item_ids, cutoff) or (stage.ranks_records and live.has_tokens(item_ids)):
            return Strategy.SECOND_STAGE_WITHOUT_NETWORK
    return Strategy.NETWORK if network_events.items else Strategy.POPULAR


def _knows_any(model: ServedModel, item_ids: Sequence[str], live: LiveView, cutoff: int) -> bool:
    """Return whether the model, the catalogue or the live index can relate any of these items to others."""
    ids = list(map(str.encode, item_ids))
    if model.known.find(ids) or live.has_tokens(ids):
        return True
    return bool(model.card.reranker and model.card.reranker.ranker and live.has_shared(ids, cutoff))
