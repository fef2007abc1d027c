"""The layers' training examples: requests that the network has not learned from."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.splits import Cases, split_log
from nownext_core.data.times import DAY
from nownext_core.evaluation.metrics import Requests
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.model.reranker import IS_TRAINED, PRIORS
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.features import Features
from nownext_core.recommend.plan import Strategy
from nownext_core.recommend.scoring import first_scores, layer_inputs
from nownext_core.util.arrays import Bools, Floats
from nownext_core.util.progress import progress_bar
from nownext_training.fit.recording import Targets, record
from nownext_training.setup.job import Job
from nownext_training.torch_model import TorchModel

_MOST_REQUESTS = 30_000
_MOST_REQUESTS_AFTER_A_RANKER = 10_000
_FEWEST_REQUESTS = 3000
_MOST_CANDIDATES = 4_000_000
_MOST_SCORES = 3 * 10**9
_SHARE_VARIED = 0.2  # Of the requests, which are asked again in a state that the log may not show.
_SHARE_HIDDEN = 0.2  # Of the items, in that state.
_LONGEST_LAG = 2 * DAY
_SHORT_REQUESTS = 300
_USUAL_K = 10


class Example(NamedTuple):
    """One request whose candidates hold a target. Each array has an entry for each candidate."""

    user: int
    scores: Floats  # That the layers are to correct.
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
    usual = Replay(model, job.data.served)
    examples: list[Example] = []

    def keep(batch: Batch, candidates: Candidates, features: Features, targets: Targets) -> None:
        if batch.strategy is Strategy.SECOND_STAGE or not model.ranker:  # Otherwise the ranker's score stands.
            examples.extend(_examples(batch, candidates, features, targets))

    with progress_bar() as bar:
        task = bar.add_task("Second stage: candidates", total=sum(len(one.requests) for one in rounds))
        for answering, requests, settings in rounds:
            replay = usual if answering is model else Replay(answering, job.data.served)
            record(replay, requests, settings, keep, lambda count: bar.advance(task, count))
    return examples


def _rounds(job: Job, model: TorchModel, cases: Cases) -> Iterator[_Round]:
    """Yield the cases as they are, and then in states that a server also sees: new items, old evidence, new users."""
    log = job.data.log
    types = job.card.event_types
    own = float(np.mean(cases.ends - cases.starts)) if job.settings.habits and len(cases) else 0
    most = min(
        _MOST_REQUESTS_AFTER_A_RANKER if model.ranker else _MOST_REQUESTS, int(_MOST_CANDIDATES / (200 + own / 2))
    )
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
        assert model.reranker
        priors = model.reranker.arrays[PRIORS] * np.append(~hidden, False)
        yield _Round(
            replace(model, hidden=hidden).with_second_stage({**model.reranker.arrays, PRIORS: priors}), varied, usual
        )

        # A request for tomorrow evening cannot tell the hour from what others have just had. The network can.
        yield _Round(model, varied, usual._replace(lags=random.integers(_LONGEST_LAG, size=len(varied))))

    for length in (1, 2, 4):
        yield _Round(model, _shortened(log, requests, length), usual)


def _shortened(log: Log, requests: Requests, length: int) -> Requests:
    """Return requests cut to this length of history, if the log has few such. Most of a server's users are new."""
    missing = _SHORT_REQUESTS - np.count_nonzero(requests.firsts.ends - requests.firsts.starts == length)
    cases = requests.cases[requests.cases.ends - requests.cases.starts > length]
    return Requests(log, replace(cases, starts=cases.ends - length)).sample(int(missing))


def _examples(batch: Batch, candidates: Candidates, features: Features, targets: Targets) -> Iterator[Example]:
    scores = first_scores(batch, candidates, features)
    columns = layer_inputs(batch, features, scores)
    is_trained = batch.reranker.arrays[PRIORS][IS_TRAINED].take(candidates.items, mode="clip") > 0
    for user, (start, end) in zip(targets.users.tolist(), pairwise(candidates.edges.tolist()), strict=True):
        if targets.hits[start:end].any():
            kept = start + np.flatnonzero(targets.is_eligible[start:end])
            yield Example(
                user=user,
                scores=scores[kept],
                features=columns[:, kept].T.copy(),
                hits=targets.hits[kept],
                is_own=candidates.is_own[kept],
                is_trained=is_trained[kept],
            )
