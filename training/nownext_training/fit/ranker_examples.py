"""The ranker's training examples: the training period, replayed with only what was known at each time."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.splits import cases_of
from nownext_core.evaluation.metrics import Requests
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.model.ranker import RankerInputs
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.evidence.bounded import LARGEST
from nownext_core.recommend.features import Features
from nownext_core.recommend.features.pairs import BLOCK
from nownext_core.recommend.ranker_inputs import ranker_inputs
from nownext_core.util.arrays import Bools, Bytes, Floats, Ints, places_in_runs, starts_run
from nownext_core.util.progress import progress_bar
from nownext_training.fit.forking import Draw, share_work
from nownext_training.fit.recording import Targets, record_group
from nownext_training.setup.job import Job
from nownext_training.torch_model import TorchModel

_PLACES = 48  # For an example's candidates. They are its targets, and a sample of the others.
_PLACES_FOR_BASKETS = 128
_SHARE_OF_OTHER_TYPES = 0.25
_SHARE_WITHOUT_USERS = 0.05


class Examples(NamedTuple):
    """Requests whose candidates hold a target. Each is one block."""

    users: Ints
    steps: Floats
    times: Ints
    lengths: Ints
    request_times: Ints
    features: NDArray[np.float16]  # [examples, columns, candidates]
    pairs: Bytes
    hits: Floats  # How many targets each candidate is.
    offsets: Floats  # log(how many candidates each stands for). Minus infinity for a spare place.
    is_own: Bools

    def of(self, chosen: Ints | Bools) -> "Examples":
        return Examples._make(column[chosen] for column in self)

    def inputs(self) -> RankerInputs:
        features = np.ascontiguousarray(self.features.transpose(1, 0, 2), dtype=np.float32)
        requests = np.arange(len(self.users))
        return RankerInputs(self.steps, self.times, self.lengths, self.request_times, requests, features, self.pairs)


class _Recorded(NamedTuple):
    """A batch with all of its candidates, before chance has a part."""

    inputs: RankerInputs
    slots: Ints  # For each candidate, like the next two: its place in the inputs' blocks.
    rows: Ints
    is_own: Bools
    targets: Targets
    like_users: slice  # That feature's columns.

    @property
    def has_hit(self) -> Bools:
        return np.bincount(self.rows[self.targets.hits > 0], minlength=len(self.targets.users)) > 0

    @property
    def usable(self) -> Ints:
        """The candidates that an example may have."""
        return np.flatnonzero(self.targets.is_eligible & self.has_hit[self.rows])


def replay_training(job: Job, model: TorchModel, processes: int = 1) -> Examples | None:
    """Return examples from the training events. The network has no part in them, as it learns those events."""
    blind = replace(model, hidden=np.ones(len(model.item_ids), dtype=bool))
    replay = Replay(blind.with_sources_of_evidence(), job.data.served)
    places = _PLACES_FOR_BASKETS if job.card.ties == "basket" else _PLACES
    random = np.random.default_rng(job.settings.seed)
    rounds = _rounds(job, job.settings.ranker_requests * _PLACES // places)
    parts: list[Examples] = []

    def take(group: Ints, found: list[Examples]) -> None:
        parts.extend(found)
        bar.advance(task, len(group))

    with progress_bar() as bar:
        task = bar.add_task("Ranker: replaying", total=sum(len(requests) for requests, _ in rounds))
        for requests, settings in rounds:
            for groups in replay.periods(requests.firsts):
                work = partial(_examples_of, replay, requests, settings, places)
                share_work(work, groups, random.random, take, processes)
    return Examples(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def _examples_of(
    replay: Replay, requests: Requests, settings: RequestSettings, places: int, group: Ints, draw: Draw
) -> list[Examples]:
    batches: list[_Recorded] = []

    def keep(batch: Batch, candidates: Candidates, features: Features, targets: Targets) -> None:
        card = batch.reranker.card.ranker
        assert card
        first = sum(len(features[name]) for name in card.features[: card.features.index("like_users")])
        like_users = slice(first, first + len(features["like_users"]))
        inputs, slots = ranker_inputs(batch, candidates, features)
        batches.append(_Recorded(inputs, slots, candidates.rows, candidates.is_own, targets, like_users))

    record_group(replay, requests, group, settings, keep)
    counts = [len(batch.targets.users) + len(batch.usable) for batch in batches]
    numbers = np.split(draw(sum(counts)), np.cumsum(counts, dtype=np.int64))
    return [_sampled(batch, places, own) for batch, own in zip(batches, numbers, strict=False)]


def _rounds(job: Job, most: int) -> list[tuple[Requests, RequestSettings]]:
    """Return requests as a shop makes them, and some that name the type of their target."""
    log = job.data.log
    types = job.card.event_types
    is_target = types.is_target(log.type_labels)

    # Each further period of a long log would need another live index.
    lately = log.newest(job.data.split.training, LARGEST.events)

    def requests(chosen: Bools, count: float) -> Requests:
        return Requests(log, cases_of(log, job.card.ties, lately & chosen)).sample(int(count))

    usual = requests(is_target, most)
    rounds = [(usual, RequestSettings(k=1, names_type=False))]
    if len(types.known) - len(types.negative) > 1:
        others = ~(types.is_default(log.type_labels) | types.is_negative(log.type_labels))
        rounds.append((requests(others, _SHARE_OF_OTHER_TYPES * len(usual)), RequestSettings(k=1)))
    return rounds


def _sampled(batch: _Recorded, places: int, random_numbers: NDArray[np.float64]) -> Examples:
    """Keep a sample of each request's targets, of its own items, and of the others."""
    inputs, slots, rows, is_own, targets, like_users = batch
    of_requests, of_candidates = np.split(random_numbers, [len(targets.users)])
    # A bundle's own counts have no users, so the ranker must also do without those.
    inputs.features[like_users] *= (of_requests >= _SHARE_WITHOUT_USERS)[inputs.requests, None]
    is_hit = targets.hits > 0
    has_hit = batch.has_hit
    chosen = batch.usable
    # Each request has four groups: new targets, own targets, own items, and the rest, which gets the places left.
    groups = (4 * (has_hit.cumsum() - 1)[rows] + np.where(is_hit, is_own, 3 - is_own))[chosen]
    order = np.argsort(groups + of_candidates)
    chosen = chosen[order]
    groups = groups[order]
    sizes = np.bincount(groups, minlength=4 * has_hit.sum()).reshape(-1, 4)
    quotas = np.minimum(sizes, [places // 8, places // 8, places // 3, 0])
    quotas[:, 3] = np.minimum(sizes[:, 3], places - quotas.sum(axis=1))
    ranks = places_in_runs(starts_run(groups))
    is_kept = ranks < quotas.ravel()[groups]
    groups = groups[is_kept]
    cells = groups // 4, (quotas.cumsum(axis=1) - quotas).ravel()[groups] + ranks[is_kept]

    table = np.zeros((len(sizes), places), dtype=np.int64)
    table[cells] = chosen[is_kept]
    offsets = np.full(table.shape, -np.inf, dtype=np.float32)
    offsets[cells] = np.log(sizes.ravel()[groups] / quotas.ravel()[groups])
    blocks, in_block = np.divmod(slots[table], BLOCK)
    return Examples(
        users=targets.users[has_hit],
        steps=inputs.steps[has_hit],
        times=inputs.times[has_hit],
        lengths=inputs.lengths[has_hit],
        request_times=inputs.request_times[has_hit],
        features=inputs.features[:, blocks, in_block].transpose(1, 0, 2).astype(np.float16, order="C"),
        pairs=np.ascontiguousarray(inputs.pairs[blocks, :, :, in_block].transpose(0, 2, 3, 1)),
        hits=targets.hits[table] * np.exp(offsets),
        offsets=offsets,
        is_own=is_own[table],
    )
