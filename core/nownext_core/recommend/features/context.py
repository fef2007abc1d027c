"""Features of the request, which are the same for all of its candidates."""

import numpy as np

from nownext_core.data.times import HOUR, SECOND
from nownext_core.model.reranker import IS_TRAINED
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.features.habits import TYPES_APART
from nownext_core.recommend.histories import NEWEST_EVENTS
from nownext_core.recommend.plan import Strategy
from nownext_core.util.arrays import Floats


def history(batch: Batch, candidates: Candidates) -> Floats:
    """Return whether the network knows some of the history, log(its length), and whether its last item was trained."""
    histories = batch.histories
    has_network = np.full(len(batch), batch.strategy is Strategy.SECOND_STAGE)
    lengths = histories.lengths if batch.has_habits else np.minimum(histories.lengths, NEWEST_EVENTS)
    last_is_trained = batch.reranker.priors[IS_TRAINED].take(histories.items[histories.last_events], mode="clip")
    return candidates.for_each([has_network, np.log(lengths), last_is_trained])


def time_since_last_event(batch: Batch, candidates: Candidates) -> Floats:
    """Return log(1 + seconds since the last event), and whether that is nothing at the log's resolution."""
    histories = batch.histories
    resolution = batch.model.card.resolution
    request_steps = resolution.steps(histories.request_times)
    last_steps = resolution.steps(histories.times[histories.last_events])
    steps = np.maximum(request_steps - last_steps, 0)
    return candidates.for_each([np.log1p(steps * (resolution.step / SECOND)), steps == 0])


def live_evidence(batch: Batch, candidates: Candidates) -> Floats:
    """Return log(1 + the live visits that the request sees), and log(1 + the users of its last item that were read)."""
    return candidates.for_each([np.log1p(batch.clock.visits), np.log1p(batch.links.users[:, 0])])


def staleness(batch: Batch, candidates: Candidates) -> Floats:
    """Return log(1 + hours since the newest visit that the request sees)."""
    resolution = batch.model.card.resolution
    steps = np.maximum(resolution.steps(batch.request_times) - resolution.steps(batch.clock.times[:, 0]), 0)
    return candidates.for_each([np.log1p(steps * (resolution.step / HOUR))])


def request_type(batch: Batch, candidates: Candidates) -> Floats:
    """Return whether the last event is of the type to predict, and whether that is each of the commonest types."""
    histories = batch.histories
    columns = [histories.types[histories.last_events] == histories.request_types]
    for number in range(1, min(len(batch.model.card.event_types.known), TYPES_APART) + 1):
        columns.append(histories.request_types == number)
    return candidates.for_each(columns)
