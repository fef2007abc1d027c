"""A log, made ready for one training run."""

from collections.abc import Sequence

import numpy as np

from nownext_core.data.catalogue import Catalogue
from nownext_core.data.log import Log
from nownext_core.data.splits import split_log
from nownext_core.errors import NownextError
from nownext_core.model.known_events import KnownEvents
from nownext_core.model.vocabulary import Vocabulary
from nownext_training.data.sequences import Sequences
from nownext_training.settings import Settings


class Dataset:
    """A log's events in item numbers, split into training sequences and held-out cases."""

    def __init__(self, log: Log, settings: Settings, earlier_ids: Sequence[str] = ()) -> None:
        """The items of an earlier run keep their numbers, and new ones follow."""
        self.log, self._settings = log, settings
        self.item_ids = list(dict.fromkeys([*earlier_ids, *log.item_ids]))
        self.events = KnownEvents(log, self.item_ids, settings.inputs)
        self.split = split_log(log, settings.split, settings.ties)
        self.sequences = Sequences(log, self.events.numbers, self.split.training, settings)
        if not (self.sequences.target_count and len(self.split.validation) and len(self.split.test)):
            step = "baskets (or --ties ordered)" if settings.ties == "basket" else "events"
            raise NownextError(
                f"The log is too small to train, validate and test on. It needs users with four {step} or more"
                + (", spread over its whole span." if settings.split == "time" else ".")
            )

    def all_sequences(self) -> Sequences:
        """The training sequences with the held-out events too."""
        return Sequences(self.log, self.events.numbers, np.ones(len(self.log), dtype=bool), self._settings)

    def vocabulary(self, catalogue: Catalogue) -> Vocabulary:
        popularity = dict(zip(self.log.item_ids, self.log.recent_popularity().tolist(), strict=True))
        return Vocabulary(
            ids=self.item_ids,
            popularity=[float(f"{popularity.get(item_id, 0):.5g}") for item_id in self.item_ids],
            catalogue={item_id: catalogue[item_id] for item_id in self.item_ids if item_id in catalogue},
        )
