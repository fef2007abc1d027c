"""Judging a model on a log's held-out events, beside simple rules."""

from dataclasses import replace
from typing import Any

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.splits import Cases, Split, cases_of
from nownext_core.errors import NownextError
from nownext_core.evaluation.baselines import Baselines
from nownext_core.evaluation.metrics import Requests, summarise
from nownext_core.evaluation.ranks import Model, coverage_of, rank_model
from nownext_core.evaluation.verdict import judge
from nownext_core.model.card import ModelCard
from nownext_core.model.known_events import KnownEvents
from nownext_core.util.arrays import Bools, Ints
from nownext_core.util.progress import console, say, warn

MOST_SCORES = 10**10  # Beyond this many cases times items, a fixed sample of the cases stands for all.
_EVENTS_TO_TUNE_ON = 1000
_FREQUENCIES = {"0": (0, 0), "1-5": (1, 5), "6-20": (6, 20), "21-100": (21, 100), "101+": (101, np.inf)}


def affordable(cases: Cases, item_count: int) -> Cases:
    return cases.sample(max(MOST_SCORES // item_count, 10_000))


def is_later(log: Log, cases: Cases) -> Bools:
    """Which targets come strictly after their history, and so cannot be guessed from the order of ties."""
    return log.times[cases.targets] > log.times[cases.ends - 1]


def figures(log: Log, cases: Cases, ranks: Ints) -> dict[str, Any]:
    return {**summarise(ranks), "later": summarise(ranks[is_later(log, cases)])}


def evaluate(model: Model, log: Log, hidden: Bools | None = None) -> dict[str, Any]:
    """The test figures, under the protocol that the model was trained with. `hidden` items count as unknown."""
    card, types = model.card, model.card.event_types
    log = card.readable(log)
    split = card.split_log(log) if len(log) else None
    if split is None or not len(split.test):
        of_type = f", and targets of type {', '.join(types.targets)}" if types.targets else ""
        raise NownextError(f"The log has no test cases. It needs users with three events or more{of_type}.")
    events = KnownEvents(log, model.item_ids, card.inputs, hidden)
    if (events.numbers < 0).all():
        raise NownextError("The model knows none of this log's items. Check the log, and --item-col.")
    cases = affordable(split.test, events.item_count)
    if not len(split.validation):  # As after one night. The rules learn nothing, so any earlier cases can tune them.
        lately = split.training & (
            log.times >= np.sort(log.times[split.training])[-_EVENTS_TO_TUNE_ON:].min(initial=2**62)
        )
        split = replace(split, validation=cases_of(log, card.ties, lately & types.is_target(log.type_labels)))
    if learned := np.count_nonzero(log.times[cases.targets] <= card.learned_until):
        warn(f"the run of --from may have learned {learned / len(cases):.0%} of the test cases. Figures are too high.")
    requests, parts, by_type = Requests(log, cases), _Parts(log, split, cases), {}
    if (events.request_types[cases.targets] != (served := types.numbers.get(types.to_predict(None), 0))).any():
        # The rules are not told which type comes next. So the model is told only for `by_type`.
        by_type = {"by_type": parts.figures(*rank_model(model, events, cases))["by_type"]}
        events = events.asking_for(served)
    ranked = rank_model(model, events, cases, coverage=True)
    ranks, baselines = {}, {}
    with console.status("Trying simple rules"):
        for name, (lists, settings) in Baselines(log, split, types, card.exclude_seen).lists(requests):
            ranks[name] = requests.ranks(lists, log.items)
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
        found["discovery"] = _discovery(model, events, split, cases)
    return found


def warn_of_unread_types(card: ModelCard, log: Log) -> None:
    """A server leaves out the items of every type of event, but the figures know only the model's types."""
    read = card.is_read(log)
    if not card.exclude_seen or read.all() or not read.any():
        return
    if (share := float((~read[log.first_meetings[read]]).mean())) >= 0.01:
        warn(
            f"{share:.0%} of the events follow an event of another type on the same item. A server leaves those "
            "items out as seen, and the figures do not. Use --keep-seen, or --target-types instead of --types."
        )


def reported_figures(model: Model, log: Log) -> dict[str, Any]:
    """As `evaluate`, unless the model has learned the answers."""
    card = model.card
    warn_of_unread_types(card, log)
    own_log = log.of_types(card.types).fingerprint() == card.log_fingerprint
    if card.refit and card.metrics and own_log:
        say("This model was refitted on the held-out events. These are its figures from before the refit.")
        return card.metrics
    if card.refit:
        warn("this model was refitted, so it has already seen any test case that was in its own log.")
    if not (own_log and card.split == "time" and card.late_items):
        return evaluate(model, log)
    log = card.readable(log)  # The first release gave a model the items of the held-out period too.
    late = set(log.item_ids) - set(log.where(card.split_log(log).training).item_ids)
    return evaluate(model, log, np.array([item_id in late for item_id in model.item_ids]))


def _is_new(log: Log, cases: Cases) -> Bools:
    """Which targets are on an item that the history does not have."""
    return log.first_meetings[cases.targets] >= cases.ends


def _discovery(model: Model, events: KnownEvents, split: Split, cases: Cases) -> dict[str, Any]:
    """The targets that are new to their user, in lists that leave the user's own items out."""
    log = events.log
    validation, test = (Requests(log, some[_is_new(log, some)]) for some in (split.validation, cases))
    lists, _ = Baselines(log, split, model.card.event_types, exclude_seen=True).live_popular(validation, test)
    found = summarise(rank_model(model, events, test.cases, unseen=True).ranks)
    return {**found, "live_popular": summarise(test.ranks(lists, log.items))}


class _Parts:
    """The kinds of case that are reported apart."""

    def __init__(self, log: Log, split: Split, cases: Cases) -> None:
        new, kinds = _is_new(log, cases), log.types[cases.targets]
        trained = np.bincount(log.items[split.training], minlength=len(log.item_ids))[log.items[cases.targets]]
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
