"""The second stage's training examples: requests that the network has not learned from."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.recent import RECENT_EVENTS
from nownext_core.data.splits import Cases, cases_of, split_log
from nownext_core.evaluation.metrics import Requests
from nownext_core.evaluation.questions import Asked, Questions
from nownext_core.evaluation.ranks import events_for
from nownext_core.model.known_events import KnownEvents
from nownext_core.rerank.candidates import FROM_THE_NETWORK
from nownext_core.rerank.reranker import PRIORS, Reranker
from nownext_core.util.arrays import Bools, Floats, Ints
from nownext_core.util.progress import progress_bar
from nownext_training.setup.job import Job
from nownext_training.torch_model import TorchModel

_MOST_REQUESTS, _MOST_CANDIDATES = 30_000, 4_000_000
_MOST_SCORES, _FEWEST_REQUESTS = 3 * 10**9, 3000
_SHARE_VARIED = 0.2  # Of the requests, which are asked again in a state that the log may not show.
_SHORT_REQUESTS = 300
_LEAST_REPLAYED = 6000  # Requests from the training period. A small log has too few in its validation period.
_SHARE_HIDDEN = 0.2  # Of the items, in that state.

_Round = tuple[KnownEvents, Requests, Ints | None]  # The last is how many live events each request sees.


class Example(NamedTuple):
    """One request whose candidates hold a target."""

    user: int
    start: Floats
    features: Floats  # [candidates, features]
    hits: Floats  # How many targets each candidate is.
    own: Bools
    known: Bools  # To the network.


def untrained_cases(job: Job) -> Cases:
    """Cases of the target types, and a few of the other types that a request may ask for."""
    log, card, cases = job.data.log, job.card, job.data.split.validation
    if card.event_types.apart and card.split == "time":
        others = ~(card.event_types.is_target(log.type_labels) | card.event_types.is_negative(log.type_labels))
        more = split_log(log, card.split, card.ties, others, card.learned_until).validation.sample(len(cases) // 2)
        cases = Cases(*(np.concatenate([getattr(cases, n), getattr(more, n)]) for n in ("starts", "ends", "targets")))
    return cases[log.times[cases.targets] > card.learned_until]


def collect_examples(job: Job, model: TorchModel, cases: Cases) -> list[Example]:
    """A server also meets new items, new users and a store with few events. Some requests do too."""
    assert model.reranker
    data, reranker = job.data, model.reranker
    random = np.random.default_rng(job.settings.seed)
    own = float(np.mean(cases.ends - cases.starts)) if job.settings.habits and len(cases) else 0
    most = min(_MOST_REQUESTS, int(_MOST_CANDIDATES / (200 + own / 2)))
    most = min(most, max(_MOST_SCORES // len(model.item_ids), _FEWEST_REQUESTS))
    requests = Requests(data.log, cases).sample(most)
    varied = requests.sample(max(int(_SHARE_VARIED * len(requests)), 500))
    usual = _as_asked(model, data.log)
    rounds: list[_Round] = [(usual, requests, None)]
    if (usual.request_types != (typed := events_for(model, data.log)).request_types).any():
        rounds.append((typed, varied, None))
    if job.settings.trends:
        hidden = usual.hidden | (random.random(len(usual.hidden)) < _SHARE_HIDDEN)
        hidden[np.argmin(data.late)] = False
        reach = (min(len(data.log), RECENT_EVENTS) ** random.uniform(-0.3, 1, len(varied))).astype(np.int64)
        rounds.append((_as_asked(replace(model, hidden=hidden), data.log), varied, None))
        rounds.append((usual, varied, reach))
        rounds.append(_without_the_network(job, model, min(max(3 * len(requests), _LEAST_REPLAYED), most * 3 // 4)))
    rounds += [(usual, _shortened(data.log, requests, length), None) for length in (1, 2, 4)]
    examples: list[Example] = []
    with progress_bar() as bar:
        task = bar.add_task("Second stage: candidates", total=sum(len(some) for _, some, _ in rounds))
        for events, some, reaches in (one for one in rounds if len(one[1])):
            questions = Questions(model.card, events, model.scores)
            order = np.argsort(some.rows, kind="stable")
            targets = np.split(questions.numbers[some.cases.targets[order]], np.bincount(some.rows).cumsum())
            users = data.log.users[some.firsts.targets]
            for asked in questions.batches(
                reranker, some.firsts, FROM_THE_NETWORK, model.card.exclude_seen, 0, reaches
            ):
                examples += _examples(reranker, asked, targets, users)
                bar.advance(task, len(asked.positions))
    return examples


def _as_asked(model: TorchModel, log: Log) -> KnownEvents:
    """Return the log, with requests that name no type wherever the next event is a target. A shop cannot know it."""
    types = model.card.event_types
    return events_for(model, log).asking_for(types.number_of(types.to_predict(None)), types.is_target(log.type_labels))


def _shortened(log: Log, requests: Requests, length: int) -> Requests:
    """Requests cut to this length of history, if the log has few such. Most of a server's users are new."""
    missing = _SHORT_REQUESTS - np.count_nonzero(requests.firsts.ends - requests.firsts.starts == length)
    cases = requests.cases[requests.cases.ends - requests.cases.starts > length]
    return Requests(log, replace(cases, starts=cases.ends - length)).sample(int(missing))


def _without_the_network(job: Job, model: TorchModel, count: int) -> _Round:
    """Training events are many. They can teach about counts and habits, if the network that learned them is silent."""
    log = job.data.log
    lately = job.data.split.training & (log.times >= np.quantile(log.times, 0.4))
    cases = cases_of(log, job.card.ties, lately & job.card.event_types.is_target(log.type_labels))
    events = _as_asked(replace(model, hidden=np.ones(len(model.item_ids), dtype=bool)), log)
    return events, Requests(log, cases).sample(count), None


def _examples(reranker: Reranker, asked: Asked, targets: list[Ints], users: Ints) -> Iterator[Example]:
    found = reranker.finder.find(asked.question)
    edges = np.searchsorted(found.rows, np.arange(len(asked.positions) + 1))
    for request, start, end in zip(asked.positions, edges, edges[1:], strict=False):
        places = start + np.flatnonzero(np.isfinite(found.start[start:end]))
        hits = (found.items[places, None] == targets[request]).sum(axis=1, dtype=np.float32)
        if hits.any():
            features = found.features[:, places].T.copy()
            known = reranker.arrays[PRIORS][0].take(found.items[places], mode="clip") > 0
            yield Example(int(users[request]), found.start[places], features, hits, found.own[places], known)
