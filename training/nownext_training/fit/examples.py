"""The second stage's training examples: requests that the network has not learned from."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.recent import RECENT_EVENTS
from nownext_core.data.splits import Cases, cases_of, split_log
from nownext_core.evaluation.metrics import Requests
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.model.reranker import IS_TRAINED, PRIORS
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.features import Features
from nownext_core.recommend.plan import Plan
from nownext_core.util.arrays import Bools, Floats
from nownext_core.util.progress import progress_bar
from nownext_training.setup.job import Job
from nownext_training.torch_model import TorchModel

_MOST_REQUESTS = 30_000
_FEWEST_REQUESTS = 3000
_MOST_CANDIDATES = 4_000_000
_MOST_SCORES = 3 * 10**9
_SHARE_VARIED = 0.2  # Of the requests, which are asked again in a state that the log may not show.
_SHARE_HIDDEN = 0.2  # Of the items, in that state.
_SHORT_REQUESTS = 300
_LEAST_REPLAYED = 6000  # Requests from the training period. A small log has too few in its validation period.
_USUAL_K = 10


class Example(NamedTuple):
    """One request whose candidates hold a target. Each array has an entry for each candidate."""

    user: int
    base_scores: Floats
    features: Floats  # [candidates, columns]
    hits: Floats  # How many targets each candidate is.
    is_own: Bools
    is_trained: Bools


class _Round(NamedTuple):
    """Some requests, the model that answers them, and how they are made."""

    model: TorchModel
    requests: Requests
    settings: RequestSettings


def untrained_cases(job: Job) -> Cases:
    """Return cases of the target types, and a few of the other types that a request may ask for."""
    log = job.data.log
    card = job.card
    cases = job.data.split.validation
    if card.event_types.apart and card.split == "time":
        others = ~(card.event_types.is_target(log.type_labels) | card.event_types.is_negative(log.type_labels))
        more = split_log(log, card.split, card.ties, others, card.learned_until).validation.sample(len(cases) // 2)
        cases = Cases(*(np.concatenate([getattr(cases, n), getattr(more, n)]) for n in ("starts", "ends", "targets")))
    return cases[log.times[cases.targets] > card.learned_until]


def collect_examples(job: Job, model: TorchModel, cases: Cases) -> list[Example]:
    """Put the cases to the pipeline, and keep what its second stage would have scored."""
    rounds = [one for one in _rounds(job, model, cases) if len(one.requests)]
    log = job.data.log
    usual = Replay(model, job.data.packed)
    examples: list[Example] = []
    with progress_bar() as bar:
        task = bar.add_task("Second stage: candidates", total=sum(len(one.requests) for one in rounds))
        for answering, requests, settings in rounds:
            replay = usual if answering is model else Replay(answering, job.data.packed)
            users = log.users[requests.firsts.targets].tolist()
            targets: list[list[bytes]] = [[] for _ in users]
            for row, item in zip(requests.rows.tolist(), log.items[requests.cases.targets].tolist(), strict=True):
                targets[row].append(log.item_ids[item].encode())
            for rows, plans in replay.plans(requests.firsts, settings):
                examples += _record(replay, plans, [users[row] for row in rows], [targets[row] for row in rows])
                bar.advance(task, len(rows))
    return examples


def _rounds(job: Job, model: TorchModel, cases: Cases) -> Iterator[_Round]:
    """Yield the cases as they are, and then in states that a server also sees: new items, new users, few events."""
    log = job.data.log
    types = job.card.event_types
    own = float(np.mean(cases.ends - cases.starts)) if job.settings.habits and len(cases) else 0
    most = min(_MOST_REQUESTS, int(_MOST_CANDIDATES / (200 + own / 2)))
    most = min(most, max(_MOST_SCORES // len(model.item_ids), _FEWEST_REQUESTS))
    requests = Requests(log, cases).sample(most)
    varied = requests.sample(max(int(_SHARE_VARIED * len(requests)), 500))

    # A shop cannot know which of the target types comes next, so those requests name none.
    is_target = types.is_target(log.type_labels)
    usual = RequestSettings(k=_USUAL_K, names_type=~is_target)
    yield _Round(model, requests, usual)
    if not types.is_default(log.type_labels)[is_target].all():
        yield _Round(model, varied, usual._replace(names_type=True))

    if job.settings.trends:
        random = np.random.default_rng(job.settings.seed)
        hidden = random.random(len(model.item_ids)) < _SHARE_HIDDEN
        if model.hidden is not None:
            hidden |= model.hidden
        hidden[np.argmin(job.data.late)] = False
        yield _Round(replace(model, hidden=hidden), varied, usual)

        visible = (min(len(log), RECENT_EVENTS) ** random.uniform(-0.3, 1, len(varied))).astype(np.int64)
        yield _Round(model, varied, usual._replace(visible_events=visible))

        # Training events are many, and can teach about counts and habits. The network has learned them, so all
        # items count as unknown here, and the pipeline runs the second stage without the network.
        lately = job.data.split.training & (log.times >= np.quantile(log.times, 0.4))
        count = min(max(3 * len(requests), _LEAST_REPLAYED), most * 3 // 4)
        learned = Requests(log, cases_of(log, job.card.ties, lately & is_target)).sample(count)
        yield _Round(replace(model, hidden=np.ones_like(hidden)), learned, usual)

    for length in (1, 2, 4):
        yield _Round(model, _shortened(log, requests, length), usual)


def _shortened(log: Log, requests: Requests, length: int) -> Requests:
    """Return requests cut to this length of history, if the log has few such. Most of a server's users are new."""
    missing = _SHORT_REQUESTS - np.count_nonzero(requests.firsts.ends - requests.firsts.starts == length)
    cases = requests.cases[requests.cases.ends - requests.cases.starts > length]
    return Requests(log, replace(cases, starts=cases.ends - length)).sample(int(missing))


def _record(replay: Replay, plans: list[Plan], users: list[int], targets: list[list[bytes]]) -> list[Example]:
    """Run the pipeline, with a score stage that records its input. Each plan has a user, and target item ids."""
    examples: dict[int, Example] = {}  # By plan. A page that is refilled replaces its first example.

    def score(batch: Batch, candidates: Candidates, features: Features) -> Floats:
        if not features:
            return candidates.base_scores
        columns = np.concatenate(list(features.values()))
        is_trained = batch.reranker.arrays[PRIORS][IS_TRAINED].take(candidates.items, mode="clip") > 0
        for place, plan, start, end in zip(
            batch.places, batch.plans, candidates.edges, candidates.edges[1:], strict=False
        ):
            kept = start + np.flatnonzero(np.isfinite(candidates.base_scores[start:end]))
            if plan.eligibility.seen_to_check is not None:  # The page will leave these out.
                kept = kept[
                    ~np.isin(candidates.items[kept], batch.items.find_all(plan.eligibility.complete().left_out))
                ]
            hits = (candidates.items[kept, None] == batch.items.find_all(targets[place])).sum(axis=1, dtype=np.float32)
            if hits.any():
                examples[place] = Example(
                    user=users[place],
                    base_scores=candidates.base_scores[kept],
                    features=columns[:, kept].T.copy(),
                    hits=hits,
                    is_own=candidates.is_own[kept],
                    is_trained=is_trained[kept],
                )
        return candidates.base_scores

    replay.pipeline.run(plans, score)
    return list(examples.values())
