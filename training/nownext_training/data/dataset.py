"""A log, made ready for one training run."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from nownext_core.data.catalogue import Catalogue
from nownext_core.data.log import Log
from nownext_core.data.splits import split_log
from nownext_core.errors import SmallLogError
from nownext_core.evaluation.served_log import ServedLog
from nownext_core.model.complements import Complements
from nownext_core.model.vocabulary import Vocabulary
from nownext_core.util.arrays import Bools
from nownext_training.data.baskets import basket_events, fit_complements
from nownext_training.data.known_events import KnownEvents, item_numbers
from nownext_training.data.sequences import Sequences
from nownext_training.settings import Settings

_REFIT_REPLAY = 0.25
_MOST_BASKET_EVENTS = 10_000_000  # Their pairs are counted in memory.


class Dataset:
    """A log's events in item numbers, split into training sequences and held-out cases."""

    def __init__(self, log: Log, settings: Settings, earlier_ids: Sequence[str] = (), learned_until: int = 0) -> None:
        """The items of an earlier run come first, and new ones follow."""
        self.log, self._settings = log, settings
        is_target = settings.event_types.is_target(log.type_labels)
        self.split = split_log(log, settings.split, settings.ties, is_target, learned_until)
        # Leave-one-out has no cut: it trains on every period of the log.
        in_time = log.item_ids
        if settings.split == "time":
            in_time = list(compress(in_time, log.item_counts(self.split.training)))
        self.item_ids = list(dict.fromkeys([*earlier_ids, *(log.item_ids if settings.late_items else in_time)]))
        # A model that was trained at the cut could not have known the others, so it is judged without them.
        at_the_cut = {*earlier_ids, *in_time}
        self.late = np.array([item_id not in at_the_cut for item_id in self.item_ids])
        numbers = item_numbers(log, self.item_ids, self.late)
        self.sequences = Sequences(log, numbers, self.split.training, settings, learned_until)
        if not (self.sequences.target_count and (learned_until or len(self.split.validation)) and len(self.split.test)):
            step = "baskets (or --ties ordered)" if settings.ties == "basket" else "events"
            of_type = f", with targets of type {', '.join(settings.target_types)}" if settings.target_types else ""
            raise SmallLogError(
                f"The log is too small to train, validate and test on. It needs users with four {step} or more{of_type}"
                + (", spread over its whole span." if settings.split == "time" else ".")
            )

    @cached_property
    def served(self) -> ServedLog:
        """The log in the form that replays of it share."""
        return ServedLog(self.log)

    @cached_property
    def events(self) -> KnownEvents:
        """The events that the network can read before its refit."""
        return KnownEvents(self.log, self.item_ids, self._settings.inputs, self.late)

    def refit_sequences(self) -> Sequences:
        """Return sequences of every event. An epoch takes the held-out ones, and a share of the learned ones."""
        numbers = item_numbers(self.log, self.item_ids)
        every = np.ones(len(self.log), dtype=bool)
        replay = min(self._settings.replay, _REFIT_REPLAY) if self._settings.split == "time" else 1.0
        learned_until = int(self.log.times.max(where=self.split.training, initial=0))
        return Sequences(self.log, numbers, every, self._settings.model_copy(update={"replay": replay}), learned_until)

    def vocabulary(self, catalogue: Catalogue) -> Vocabulary:
        counted = self.counted & ~self._settings.event_types.is_negative(self.log.type_labels)
        popularity = dict(zip(self.log.item_ids, self.log.recent_popularity(counted).tolist(), strict=True))
        rounded = [float(f"{popularity.get(item_id, 0):.5g}") for item_id in self.item_ids]
        return Vocabulary(ids=self.item_ids, popularity=rounded, catalogue=catalogue)

    def complements(self) -> Complements | None:
        log = self.log
        numbers = item_numbers(log, self.item_ids)
        chosen = self.counted & basket_events(log, self._settings.event_types) & (numbers >= 0)[log.items]
        chosen = log.newest(chosen, _MOST_BASKET_EVENTS)
        return fit_complements(log.users[chosen], numbers[log.items[chosen]], log.times[chosen], len(self.item_ids))

    @property
    def counted(self) -> Bools:
        """The events that a bundle's popular items, counts and complements come from."""
        return self.split.training | self._settings.late_items
