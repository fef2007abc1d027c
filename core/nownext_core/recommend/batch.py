"""Requests that go through the pipeline together, as named columns. Sources and features read these."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from nownext_core.data.columns import ListedColumns, StoredColumns
from nownext_core.data.events import Event
from nownext_core.data.history import Fields
from nownext_core.model.reranker import Reranker
from nownext_core.model.schema import OFFSETS
from nownext_core.model.windows import Windows, cut_windows
from nownext_core.recommend.evidence.found import Found, Scratch
from nownext_core.recommend.evidence.like_users import FOR_BASKETS, FOR_CLICKS, find_like_users
from nownext_core.recommend.evidence.links import FOR_LAYERS, FOR_RANKER, Links, find_links, find_selves
from nownext_core.recommend.evidence.view import Clock, LiveArrays
from nownext_core.recommend.histories import Histories
from nownext_core.recommend.items import ItemNumbers
from nownext_core.recommend.plan import Plan, Strategy
from nownext_core.recommend.served_model import ServedModel
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.score_table import DenseScores, ScoreTable
from nownext_core.util.arrays import Bools, Ints
from nownext_core.util.compiled import scratch
from nownext_core.util.lazy import lazy


def in_batches(model: ServedModel, plans: Mapping[int, Plan]) -> Iterator["Batch"]:
    """Group the plans that have the same strategy and live view. Each is given with its place among the requests."""
    groups: dict[object, list[int]] = {}
    for place, plan in plans.items():
        groups.setdefault((plan.strategy, plan.live), []).append(place)
    for places in groups.values():
        if len(places) > model.batch_size:  # Windows of like length need less padding.
            places.sort(key=lambda place: len(plans[place].network_events.items))
        for start in range(0, len(places), model.batch_size):
            chosen = places[start : start + model.batch_size]
            yield Batch(model, [plans[place] for place in chosen], chosen)


class Batch:
    """Has a row for each request. A column is worked out when it is first read."""

    def __init__(self, model: ServedModel, plans: Sequence[Plan], places: Sequence[int]) -> None:
        self.model = model
        self.plans = plans
        self.places = places
        self.strategy = plans[0].strategy
        self.live = plans[0].live
        self.ranking_lengths = [plan.ranking_length for plan in plans]

    def __len__(self) -> int:
        return len(self.plans)

    @property
    def reranker(self) -> Reranker:
        assert self.model.reranker
        return self.model.reranker

    @property
    def has_habits(self) -> bool:
        return self.reranker.card.habits

    @lazy
    def items(self) -> ItemNumbers:
        return ItemNumbers(self.model.known, self.live.catalogue, self.live.size)

    @lazy
    def constraints(self) -> list[Constraints]:
        """Which of the model's own items each list may hold."""
        return [plan.eligibility.constraints(self.model.known) for plan in self.plans]

    def windows(self) -> Windows:
        """Return the network's input."""
        card = self.model.card
        events = [plan.network_events for plan in self.plans]
        lengths = np.array([len(own.items) for own in events])
        items = np.fromiter(chain.from_iterable(own.items for own in events), np.int64)
        stored = StoredColumns(_joined([own.fields for own in events]))
        local_time = OFFSETS in card.inputs.events
        predicted = ListedColumns([self._predicted(plan, local_time=local_time) for plan in self.plans])
        if local_time:
            stored.fill_timezones(lengths, predicted.timezone_labels)
        columns = card.inputs.event_columns(items, stored)
        requests = card.inputs.request_columns(predicted)
        ends = lengths.cumsum()
        return cut_windows(columns, ends - lengths, ends, requests, card.window, card.window_step)

    def _predicted(self, plan: Plan, *, local_time: bool) -> Event:
        """Return what is known of the event to predict."""
        timezone = (plan.options.timezone or plan.history.newest_timezone) if local_time else None
        kind = self.model.type_to_predict(plan.options.target_type)
        return Event("", plan.request.at, kind, timezone=timezone)

    @lazy
    def base_scores(self) -> ScoreTable:
        """The network's score for each of the model's items, or else their popularity in training."""
        if self.strategy is Strategy.SECOND_STAGE:
            return self.model.retriever.score_table(self.windows(), self.constraints)
        return DenseScores(np.tile(self.reranker.popularity, (len(self), 1)), self.constraints)

    @lazy
    def request_times(self) -> Ints:
        return np.array([plan.request.at for plan in self.plans])

    @lazy
    def clock(self) -> Clock:
        """Which of the live events each request sees."""
        return self.live.clock(np.array([plan.cutoff for plan in self.plans]), self.model.card.resolution)

    @lazy
    def index(self) -> LiveArrays:
        return self.live.arrays()

    def scratch(self) -> Scratch:
        """Return room for a number for each item, user or token. With tokens, hold the catalogue's lock."""
        catalogue = self.live.catalogue
        return scratch(max(len(self.items), len(catalogue), len(self.index.events.spans), catalogue.tokens.count))

    @lazy
    def histories(self) -> Histories:
        """The events that the second stage reads. Without habits or a ranker, it skips those on unknown items."""
        types = self.model.card.event_types
        fields = _joined([plan.reranker_events for plan in self.plans])
        columns = StoredColumns(fields)
        items = self.items.number(fields.item_ids)
        histories = Histories(
            items=items,
            times=columns.times,
            types=types.number(columns.type_labels) if types.known else np.zeros(len(items), np.int64),
            lengths=np.array([len(plan.reranker_events.item_ids) for plan in self.plans]),
            request_times=self.request_times,
            request_types=np.array(
                [types.number_of(self.model.type_to_predict(p.options.target_type)) for p in self.plans]
            ),
        )
        if self.has_habits or self.reranker.card.ranker:
            return histories
        return histories.where(self.is_listed(histories.rows, items))

    @lazy
    def selves(self) -> Ints:
        """Each history's own user in the live index, or -1."""
        histories = self.histories
        return find_selves(self.index, histories.steps, (histories.items, histories.times))

    @lazy
    def links(self) -> Links:
        """What other users had just before or after the newest items of each history."""
        reach = FOR_RANKER if self.reranker.card.ranker else FOR_LAYERS
        steps = self.histories.steps
        return find_links(self.index, self.clock, steps, self.selves, reach, self.reranker.counts, self.scratch())

    @lazy
    def like_users(self) -> Found:
        """What the users who are most like each history have had."""
        histories = self.histories
        search = FOR_BASKETS if self.model.card.ties == "basket" else FOR_CLICKS
        return find_like_users(
            self.index, self.clock, histories.edges, histories.items, self.selves, search, self.scratch()
        )

    def is_listed(self, rows: Ints, items: Ints) -> Bools:
        """Return whether each item may be listed for anyone, at its request's time."""
        return self.live.is_listed(items, self.clock.cutoffs[rows])


def _joined(parts: Sequence[Fields]) -> Fields:
    joined = Fields([], [], [])
    for item_ids, types, endings in parts:
        joined.item_ids.extend(item_ids)
        joined.types.extend(types)
        joined.endings.extend(endings)
    return joined
