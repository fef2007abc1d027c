"""What one `train` is to do, worked out and checked before anything is written."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from nownext_core.data.catalogue import merged
from nownext_core.data.log import Log
from nownext_core.data.resolution import Resolution
from nownext_core.data.splits import split_log
from nownext_core.errors import NownextError
from nownext_core.logs.items import ItemFile
from nownext_core.logs.options import LogOptions
from nownext_core.model.card import ModelCard
from nownext_core.model.known_events import KnownEvents
from nownext_core.model.vocabulary import Vocabulary
from nownext_core.util.folders import new_folder
from nownext_core.util.progress import counted, say
from nownext_training.data.sequences import Sequences
from nownext_training.model.network import Decoder
from nownext_training.run import SAMPLE, VOCABULARY, Run, RunRecord
from nownext_training.semantic.ids import SemanticIds, make_ids
from nownext_training.settings import Settings
from nownext_training.setup.planning import Choices, make_settings, plan

# With --from, these follow the new log and the new command. All others shape the weights, and are inherited.
_FREE_TO_CHANGE = {
    *("types", "split", "ties", "exclude_seen", "max_lead", "dropout", "seed", "epochs", "patience"),
    *("batch_events", "learning_rate", "warmup_steps", "weight_decay", "average_epochs"),
    *("loss", "negatives", "precision", "validation_cases", "refit", "code_dropout", "text_model"),
}


@dataclass(frozen=True)
class Request:
    log: Log
    log_options: LogOptions
    choices: Choices
    items: ItemFile = field(default_factory=ItemFile)
    earlier_run: Path | None = None
    device: str = "cpu"  # For the text model.


class Job:
    def __init__(self, request: Request) -> None:
        self._request = request
        choices, catalogue = request.choices, request.items.catalogue
        self.earlier = Run(request.earlier_run).model() if request.earlier_run else None
        if request.earlier_run and self.earlier:
            choices = _continuing(self.earlier.network.settings, choices)
            catalogue = merged(Run(request.earlier_run).vocabulary().catalogue, catalogue)
        self.log = log = request.log.of_types(make_settings(choices).types)
        settings, self.profile = plan(log, choices)
        self.settings = settings
        # Earlier items keep their numbers, and new ones follow.
        self.item_ids = list(dict.fromkeys([*(self.earlier.item_ids if self.earlier else []), *log.item_ids]))
        self.events = KnownEvents(log, self.item_ids)
        self.split = split_log(log, settings.split, settings.ties)
        self.sequences = Sequences(log, self.events.numbers, self.split.training, settings)
        if not (self.sequences.target_count and len(self.split.validation) and len(self.split.test)):
            step = "baskets (or --ties ordered)" if settings.ties == "basket" else "events"
            raise NownextError(
                f"The log is too small to train, validate and test on. It needs users with four {step} or more"
                + (", spread over its whole span." if settings.split == "time" else ".")
            )
        popularity = dict(zip(log.item_ids, log.recent_popularity().tolist(), strict=True))
        self.vocabulary = Vocabulary(
            ids=self.item_ids,
            popularity=[float(f"{popularity.get(item_id, 0):.5g}") for item_id in self.item_ids],
            catalogue={item_id: catalogue[item_id] for item_id in self.item_ids if item_id in catalogue},
        )
        self.card = ModelCard(
            **settings.model_dump(include=set(ModelCard.model_fields) - {"resolution"}),
            window_step=settings.window_step,
            resolution=Resolution(step=settings.resolution, origin=settings.origin),
            log_options=request.log_options,
            log_fingerprint=log.fingerprint(),
            newest_event=int(log.times.max()),
        )

    @cached_property
    def semantic_ids(self) -> SemanticIds | None:
        request, settings = self._request, self.settings
        if not settings.codebooks:
            return None
        if untouched := len(request.items.catalogue.keys() - self.item_ids):
            say(f"The item file has {counted(untouched, 'item')} without events. `nownext add-items` adds such items.")
        if request.earlier_run and (earlier := Run(request.earlier_run).semantic_ids()):
            new_ids = self.item_ids[len(earlier.codes) :]
            return earlier.extended(new_ids, request.items, request.choices.get("text_model"), request.device)
        return make_ids(self.item_ids, request.items, settings.codebooks, settings.text_model, request.device)

    def new_network(self) -> Decoder:
        items = self.semantic_ids or len(self.item_ids)
        torch.manual_seed(self.settings.seed)
        network = Decoder(self.settings, items)
        if self.earlier and self.semantic_ids:
            network.load_state_dict(self.earlier.network.state_dict())
        elif self.earlier:
            weights = dict(self.earlier.network.state_dict())
            known = weights["items.weight"]
            # Training moves all vectors off their start, so a new item begins among the others, not at zero.
            fresh = network.items.weight.detach()[len(known) :] + known.mean(0)
            network.load_state_dict({**weights, "items.weight": torch.cat([known, fresh])})
        return network

    def everything(self) -> Sequences:
        """The training sequences with the held-out events too."""
        return Sequences(self.log, self.events.numbers, np.ones(len(self.log), dtype=bool), self.settings)

    def create_run(self, folder: Path) -> None:
        # The export measures newcomers' exposure on the sample, and that takes more than checking parity does.
        sample = self.events.windows(self.split.test.sample(512 if self.semantic_ids else 64), self.settings.window)
        with new_folder(folder) as draft:
            run = Run(draft)
            run.write_record(RunRecord(card=self.card, settings=self.settings))
            run.write_tensors(SAMPLE, {name: torch.from_numpy(part) for name, part in sample._asdict().items()})
            (draft / VOCABULARY).write_text(self.vocabulary.model_dump_json(exclude_none=True), encoding="utf-8")
            if self.semantic_ids:
                run.write_semantic_ids(self.semantic_ids)

    def resume(self, run: Run) -> None:
        """Check that the run is this job's, and go on with its codes."""
        record = run.record()
        if record.card.log_fingerprint != self.card.log_fingerprint or run.vocabulary().ids != self.item_ids:
            raise NownextError(
                f"{run.folder} was started on another log. --resume needs the same one; --from takes a newer one."
            )
        before, now = record.settings.model_dump(), self.settings.model_dump()
        if changed := [f"{name} was {before[name]}" for name in now if now[name] != before[name]]:
            raise NownextError(f"--resume needs the settings that {run.folder} began with: {', '.join(changed)}.")
        self.semantic_ids = run.semantic_ids()


def _continuing(earlier: Settings, choices: Choices) -> Choices:
    inherited, asked = earlier.model_dump(), make_settings({**earlier.model_dump(), **choices}).model_dump()
    if changed := [name for name in choices if name not in _FREE_TO_CHANGE and asked[name] != inherited[name]]:
        raise NownextError(f"--from keeps the earlier model's {', '.join(changed)}. Leave that out, or train afresh.")
    for name in ("batch_events", "refit") if earlier.codebooks else ("loss", "batch_events", "refit"):
        del inherited[name]
    return {**inherited, **choices}
