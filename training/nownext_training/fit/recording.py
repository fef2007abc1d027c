"""Putting cases to the pipeline, to see what its score stage gets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nownext_core.evaluation.metrics import Requests
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.features import Features
from nownext_core.util.arrays import Bools, Floats, Ints, pair_keys


class Targets(NamedTuple):
    """What came next for the requests of a batch."""

    users: Ints  # For each request.
    hits: Floats  # For each candidate, how many targets it is.
    is_eligible: Bools


Keep = Callable[[Batch, Candidates, Features, Targets], None]


def record(
    replay: Replay, requests: Requests, settings: RequestSettings, keep: Keep, advance: Callable[[int], None]
) -> None:
    """Call `keep` for each batch of a second stage whose candidates hold a target, and `advance` as it goes."""
    for groups in replay.periods(requests.firsts):
        for group in groups:
            record_group(replay, requests, group, settings, keep)
            advance(len(group))


def record_group(replay: Replay, requests: Requests, group: Ints, settings: RequestSettings, keep: Keep) -> None:
    """Do the same for one of the groups that `replay.periods` has just yielded."""
    log = replay.log
    rows, plans = replay.plans_of(requests.firsts, group, settings)
    head_of = replay.pipeline.model.selector.available().head_of
    targets: dict[int, list[bytes]] = {row: [] for row in rows}
    cases = np.isin(requests.rows, rows)
    for row, item in zip(requests.rows[cases].tolist(), log.items[requests.cases.targets[cases]].tolist(), strict=True):
        targets[row].append(head_of(log.item_ids[item].encode()))
    done: set[int] = set()

    def score(batch: Batch, candidates: Candidates, features: Features) -> Floats:
        if not (features and len(candidates.items)):
            return candidates.base_scores
        own_rows = [rows[place] for place in batch.places]
        is_eligible = np.isfinite(candidates.base_scores)
        for row, plan in enumerate(batch.plans):
            own = slice(*candidates.edges[row : row + 2])
            if batch.places[row] in done:  # Its page is being refilled.
                is_eligible[own] = False
            elif plan.eligibility.seen_to_check is not None:  # The page will leave these out.
                seen = batch.items.find_all(plan.eligibility.complete().left_out)
                is_eligible[own] &= ~np.isin(candidates.items[own], seen)
        done.update(batch.places)
        numbers = [batch.items.find_all(targets[row]) for row in own_rows]
        keys = pair_keys(np.arange(len(batch)).repeat(list(map(len, numbers))), np.concatenate(numbers))
        places = candidates.keys.searchsorted(keys)
        hits = np.bincount(places[candidates.keys.take(places, mode="clip") == keys], minlength=len(is_eligible))
        if (hits := hits * is_eligible).any():
            users = log.users[requests.firsts.targets[own_rows]]
            keep(batch, candidates, features, Targets(users, hits.astype(np.float32), is_eligible))
        return candidates.base_scores

    replay.pipeline.run(plans, score)
