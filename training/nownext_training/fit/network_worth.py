"""What the network adds to the ranker's lists. It trains only while that grows."""

from typing import NamedTuple

import numpy as np

from nownext_core.data.splits import Cases
from nownext_core.evaluation.metrics import Requests
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.model.windows import Windows
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.features import Features
from nownext_core.recommend.plan import Strategy
from nownext_core.recommend.scoring import first_scores
from nownext_core.util.arrays import Floats, Ints, starts_run
from nownext_training.fit.recording import Targets, record
from nownext_training.setup.job import Job
from nownext_training.torch_model import TorchModel

_MOST_CANDIDATES = 400_000
_NEWTON_STEPS = 5
_LOWEST_SCORE = -20


class _Part(NamedTuple):
    """A batch's candidates that the network knows."""

    windows: Windows
    rows: Ints
    items: Ints
    ranker_scores: Floats
    hits: Floats


class NetworkWorth:
    """Holds the ranker's candidates and scores for some validation cases, so that each epoch only adds its own."""

    def __init__(self, job: Job, model: TorchModel, cases: Cases) -> None:
        """`model` has a ranker, and knows only trained items. Its network is not used."""
        self._parts: list[_Part] = []
        own = float(np.mean(cases.ends - cases.starts)) if job.settings.habits and len(cases) else 0
        requests = Requests(job.data.log, cases).sample(int(_MOST_CANDIDATES / (100 + own / 2)))
        replay = Replay(model.with_sources_of_evidence(), job.data.served)
        record(replay, requests, RequestSettings(k=1, names_type=False), self._keep, lambda _: None)

    def _keep(self, batch: Batch, candidates: Candidates, features: Features, targets: Targets) -> None:
        if batch.strategy is not Strategy.SECOND_STAGE:
            return
        kept = targets.is_eligible & batch.items.is_known(candidates.items)
        kept &= (np.bincount(candidates.rows, targets.hits * kept) > 0)[candidates.rows]
        if kept.any():
            scores = first_scores(batch, candidates, features)[kept]
            rows = candidates.rows[kept]
            self._parts.append(_Part(batch.windows(), rows, candidates.items[kept], scores, targets.hits[kept]))

    def of(self, network: TorchModel) -> float:
        """Return how much the network's score lowers the ranker's loss on a target, at the best weights of the two."""
        if not self._parts:
            return 0.0
        own = []
        for part in self._parts:
            scores = network.scores(part.windows)
            own.append((scores[part.rows, part.items] - scores.max(axis=1)[part.rows]).clip(min=_LOWEST_SCORE))
        starts = np.flatnonzero(np.concatenate([starts_run(part.rows) for part in self._parts]))
        hits = np.concatenate([part.hits for part in self._parts])
        columns = np.stack([np.concatenate([part.ranker_scores for part in self._parts]), np.concatenate(own)])
        return _least_loss(columns[:1], hits, starts) - _least_loss(columns, hits, starts)


def _least_loss(columns: Floats, hits: Floats, starts: Ints) -> float:
    """Return the softmax loss of the best weighted sum of some columns. Newton's method starts from the first alone."""
    sizes = np.diff(starts, append=len(hits))
    targets = np.add.reduceat(hits, starts)
    weights = np.eye(len(columns))[0]
    losses = []
    for _ in range(_NEWTON_STEPS):
        scores = weights @ columns
        scores -= np.maximum.reduceat(scores, starts).repeat(sizes)
        odds = np.exp(scores)
        totals = np.add.reduceat(odds, starts)
        losses.append(float(targets @ np.log(totals) - hits @ scores) / float(targets.sum()))
        chances = odds / totals.repeat(sizes)
        centred = columns - np.add.reduceat(columns * chances, starts, axis=1).repeat(sizes, axis=1)
        curvature = (centred * chances * targets.repeat(sizes)) @ centred.T + np.eye(len(columns))
        weights = weights + np.linalg.solve(curvature, centred @ hits).clip(-0.5, 0.5)
    return min(losses)
