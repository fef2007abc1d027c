"""Judging a model on a log's held-out events, beside the baselines."""

from dataclasses import replace
from typing import Any

import numpy as np

from nownext_core.data.families import by_family, parents_in
from nownext_core.data.log import Log
from nownext_core.data.splits import Cases, Split, cases_of
from nownext_core.data.times import format_time
from nownext_core.errors import NownextError
from nownext_core.evaluation.baselines import Baselines
from nownext_core.evaluation.baselines.timeline import Timeline
from nownext_core.evaluation.metrics import Requests, summarise
from nownext_core.evaluation.replay import Model, Replay, RequestSettings, coverage_of
from nownext_core.evaluation.served_log import ServedLog
from nownext_core.evaluation.verdict import judge
from nownext_core.model.card import ModelCard
from nownext_core.util.arrays import Bools, Ints
from nownext_core.util.progress import say, warn, working

MOST_SCORES = 10**10  # Beyond this many cases times items, a fixed sample of the cases stands for all.
_EVENTS_TO_TUNE_ON = 5000
_FREQUENCIES = {"0": (0, 0), "1-5": (1, 5), "6-20": (6, 20), "21-100": (21, 100), "101+": (101, np.inf)}


def affordable(cases: Cases, item_count: int) -> Cases:
    return cases.sample(max(MOST_SCORES // item_count, 10_000))


def is_later(log: Log, cases: Cases) -> Bools:
    """Which targets come strictly after their history, and so cannot be guessed from the order of ties."""
    return log.times[cases.targets] > log.times[cases.ends - 1]


def figures(log: Log, cases: Cases, ranks: Ints) -> dict[str, Any]:
    return {**summarise(ranks), "later": summarise(ranks[is_later(log, cases)])}


def evaluate(model: Model, served: ServedLog, split: Split) -> dict[str, Any]:
    """Return the test figures, beside those of the baselines. The log has only events that the model reads."""
    log = served.log
    card = model.card
    types = card.event_types
    cases = affordable(split.test, len(model.item_ids))
    if not len(split.validation):  # The baselines learn nothing, so any earlier cases can tune them.
        lately = log.newest(split.training, _EVENTS_TO_TUNE_ON)
        split = replace(split, validation=cases_of(log, card.ties, lately & types.is_target(log.type_labels)))
    requests = Requests(log, cases)
    parts = _Parts(log, split, cases)
    replay = Replay(model, served)
    # The baselines are not told which type comes next. So the model is told only for `by_type`.
    ranked = replay.ranks(cases, RequestSettings(names_type=False))
    by_type = {}
    if not types.is_default(log.type_labels)[cases.targets].all():
        by_type = {"by_type": parts.figures(*replay.ranks(cases))["by_type"]}
    unlisted = _unlisted(model, log)
    ranks = {}
    baselines = {}
    with working("Trying the baselines"):
        timeline = Timeline(log, types)
        found_lists = Baselines(timeline, split, types, card.exclude_seen, unlisted).lists(requests, card.ties)
        for name, (lists, settings) in found_lists:
            ranks[name] = requests.ranks(lists)
            baselines[name] = {
                **parts.figures(ranks[name], coverage_of(lists, len(log.item_ids))),
                "settings": settings,
            }
    protocol = card.model_dump(include={"split", "ties", "exclude_seen", "stamp", "context", "types", "window"})
    protocol |= {"target_types": list(types.targets), "negative_types": list(types.negative)}
    found = {
        **parts.figures(*ranked),
        **by_type,
        "protocol": {**protocol, "held_out": len(split.test)},
        "baselines": baselines,
        "verdict": judge(log.users[cases.targets], ranked.ranks, ranks),
    }
    if not card.exclude_seen:
        found["discovery"] = _discovery(replay, timeline, split, cases, unlisted)
    return found


def warn_of_unread_types(card: ModelCard, log: Log) -> None:
    """A server leaves out the items of every type of event, but the figures know only the model's types."""
    read = card.is_read(log)
    if not card.exclude_seen or read.all() or not read.any():
        return
    if (share := float((~read[log.first_interactions[read]]).mean())) >= 0.01:
        warn(
            f"{share:.0%} of the events follow an event of another type on the same item. A server leaves those "
            "items out as seen, and the figures do not. Use --keep-seen, or --target-types instead of --types."
        )


def reported_figures(model: Model, whole_log: Log) -> dict[str, Any]:
    """Return a finished model's figures on a log. No event that it may have learned is a test case."""
    card = model.card
    warn_of_unread_types(card, whole_log)
    parents = parents_in(model.catalogue_pages())
    whole_log = by_family(whole_log, parents)
    log = card.readable(whole_log)
    if not len(log) or {parents.get(item_id, item_id) for item_id in model.item_ids}.isdisjoint(log.item_ids):
        raise NownextError("The model knows none of this log's items. Check the log, --item-col and --type-col.")
    is_own_log = whole_log.of_types(card.types).fingerprint() == card.log_fingerprint
    split = _unlearned_split(card, log, is_own_log=is_own_log)
    if len(split.test):
        return evaluate(model, ServedLog(log), split)
    if card.refit and card.metrics and is_own_log:
        say("No event is new to this model. These are its figures from training, from before it learned the test.")
        return card.metrics
    of_type = f", and targets of type {', '.join(card.event_types.targets)}" if card.event_types.targets else ""
    raise NownextError(
        f"The log has no test cases after {format_time(card.fitted_on_until)}, up to which the model has learned. "
        f"It needs newer events of users who have a history{of_type}. "
        "If this is the model's own log, read it with the flags of the training."
    )


def _unlearned_split(card: ModelCard, log: Log, *, is_own_log: bool) -> Split:
    """Return the model's own split, with only the test cases that it cannot have learned."""
    if card.refit:
        is_new = log.times > card.newest_event
        targets = is_new & card.event_types.is_target(log.type_labels)
        test = cases_of(log, card.ties, targets)
        return Split(~is_new, test[:0], test)
    split = card.split_log(log)
    # As a log grows, leave-one-out holds out the same events or newer ones. A shorter log has other last events.
    holds_out_alike = is_own_log or (card.split == "leave-one-out" and log.times.max() >= card.newest_event)
    learned_until = card.learned_until if holds_out_alike else card.fitted_on_until
    return replace(split, test=split.test[log.times[split.test.targets] > learned_until])


def _is_new(log: Log, cases: Cases) -> Bools:
    """Which targets are on an item that the history does not have."""
    return log.first_interactions[cases.targets] >= cases.ends


def _unlisted(model: Model, log: Log) -> Bools | None:
    """Return which of the log's items the shop no longer has, if the model knows its whole range."""
    if (listed := model.catalogue_ids) is None:
        return None
    return np.array([item_id not in listed for item_id in log.item_ids], dtype=bool)


def _discovery(
    replay: Replay, timeline: Timeline, split: Split, cases: Cases, unlisted: Bools | None
) -> dict[str, Any]:
    """Return the figures of the targets that are new to their user, in lists that leave the user's own items out."""
    log = timeline.log
    validation, test = (Requests(log, some[_is_new(log, some)]) for some in (split.validation, cases))
    baselines = Baselines(timeline, split, replay.pipeline.model.card.event_types, exclude_seen=True, unlisted=unlisted)
    lists, _ = baselines.live_popular(validation, test)
    found = summarise(replay.ranks(test.cases, RequestSettings(exclude_seen=True, names_type=False)).ranks)
    return {**found, "live_popular": summarise(test.ranks(lists))}


class _Parts:
    """The kinds of case that are reported apart."""

    def __init__(self, log: Log, split: Split, cases: Cases) -> None:
        new, kinds = _is_new(log, cases), log.types[cases.targets]
        trained = log.item_counts(split.training)[log.items[cases.targets]]
        self._parts = {"later": is_later(log, cases), "repeat": ~new, "new": new, "born_after_training": trained == 0}
        self._groups = {
            "by_type": {
                log.type_names[kind]: kinds == kind for kind in np.argsort(-np.bincount(kinds))[:32] if kind in kinds
            },
            "by_frequency": {name: (low <= trained) & (trained <= high) for name, (low, high) in _FREQUENCIES.items()},
        }

    def figures(self, ranks: Ints, coverage: float) -> dict[str, Any]:
        def each(parts: dict[str, Bools]) -> dict[str, Any]:
            return {name: summarise(ranks[chosen]) for name, chosen in parts.items()}

        groups = {name: each(parts) for name, parts in self._groups.items()}
        return {**summarise(ranks), **each(self._parts), "coverage@10": coverage, **groups}
