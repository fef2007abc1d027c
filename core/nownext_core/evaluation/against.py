"""Judging one model against another, on the same cases, which neither has learned."""

from typing import Any

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.splits import Cases, cases_of
from nownext_core.data.times import format_time
from nownext_core.errors import NownextError
from nownext_core.evaluation.evaluator import affordable
from nownext_core.evaluation.metrics import MISS, summarise
from nownext_core.evaluation.replay import Model, Replay, RequestSettings
from nownext_core.evaluation.verdict import describe_lift, judge
from nownext_core.model.card import ModelCard
from nownext_core.util.arrays import Ints

WORSE_STATUS = 3  # The exit status of a command that finds a model worse.


def first_fair_time(new: ModelCard, live: ModelCard, since: int | None) -> int:
    """By default, just after the later of the two logs' ends."""
    if since is None:
        return max(new.newest_event, live.newest_event) + 1
    if since <= (learned := max(new.fitted_on_until, live.fitted_on_until)):
        raise NownextError(
            f"--since is too early: one of the models has learned from events up to {format_time(learned)}."
        )
    return since


def shared_cases(new: ModelCard, live: ModelCard, log: Log, since: int) -> Cases:
    """Events of the types that the live model predicts. A new model gains nothing by predicting fewer."""
    wanted = (log.times >= since) & live.is_read(log) & live.event_types.is_target(log.type_labels)
    return cases_of(log, "basket" if "basket" in (new.ties, live.ties) else "ordered", wanted)


def compare_models(new: Model, live: Model, log: Log, since: int, name: str) -> dict[str, Any]:
    """Return both models' figures, and the verdict. `name` is the live model's."""
    cases = shared_cases(new.card, live.card, log, since)
    if not len(cases):
        raise NownextError(
            f"There are no cases that neither model has trained on: those start at {format_time(since)}, and the log "
            f"ends at {format_time(int(log.times.max()))}. Give a log with newer events of users who have a history."
        )
    cases = affordable(cases, max(len(new.item_ids), len(live.item_ids)))
    ours = ranks_as_served(new, log, cases, live)
    theirs = ranks_as_served(live, log, cases, new)
    return {
        **summarise(ours),
        "since": format_time(since),
        "against": summarise(theirs),
        "verdict": judge(log.users[cases.targets], ours, {name: theirs}),
    }


def ranks_as_served(model: Model, log: Log, cases: Cases, other: Model | None = None) -> Ints:
    """Rank each target. It is a miss if the model cannot list it, or reads neither its type nor any of its history.

    The records of `other` join the model's catalogue, as a store's do in a server.
    """
    read = model.card.is_read(log)
    ranks = np.full(len(cases), MISS)
    before = np.concatenate([[0], np.cumsum(read)])
    own = Cases(before[cases.starts], before[cases.ends], before[cases.targets])
    if (usable := read[cases.targets] & (own.ends > own.starts)).any():
        ranks[usable] = (
            Replay(model, log.where(read), other).ranks(own[usable], RequestSettings(names_type=False)).ranks
        )
    return ranks


def describe(verdict: dict[str, Any]) -> str:
    how = {"better": "is better than", "same": "does not clearly differ from", "worse": "is worse than"}
    return f"The new model {how[verdict['result']]} {verdict['against']}: {describe_lift(verdict)}."
