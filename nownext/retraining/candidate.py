"""Training tonight's model from the live one, and judging it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import Manifest
from nownext_core.data.catalogue import Catalogue, merged
from nownext_core.data.log import Log
from nownext_core.data.splits import split_log
from nownext_core.errors import NownextError
from nownext_core.evaluation.against import compare_models, describe, shared_cases
from nownext_core.evaluation.ranks import Model
from nownext_core.logs.items import ItemFile, items_of_catalogue
from nownext_core.util.arrays import Bools
from nownext_core.util.progress import say, warn
from nownext_export.adding import add_items
from nownext_export.exporter import export
from nownext_export.packed_run import PACKED_RUN, unpack_run
from nownext_training.fit.trainer import train
from nownext_training.hardware import Hardware
from nownext_training.run import Run, RunRecord, TorchModel
from nownext_training.setup.job import JobSpec, plan_job
from nownext_training.setup.planning import Choices, gather_choices

FEWEST_USERS = 10
_LARGEST_LOSS = 0.2  # With few cases, even a model that finds nothing is not clearly worse.
# A model that has learned everything up to yesterday needs a few looks at the new events. More would overfit them.
_NIGHTLY: Choices = {"epochs": 3, "replay": 0.2}
_FIRST_NIGHT: Choices = {"epochs": 4, "learning_rate_scale": 0.5}
_INHERITED = {"encoding", "window", "stamp", "context", "types", "exclude_seen", "ties"}


class WorseModelError(Exception):
    """The new model lost to the live one."""

    def __init__(self, verdict: dict[str, Any]) -> None:
        super().__init__(describe(verdict))
        self.verdict = verdict


def nightly_choices(earlier: RunRecord) -> Choices:
    return {**(_NIGHTLY if earlier.card.refit else _FIRST_NIGHT), "split": "time", "refit": True}


@dataclass
class Candidate:
    """Makes a bundle in `scratch`, from the live bundle and a log."""

    live_folder: Path
    log: Log
    items: ItemFile
    scratch: Path
    hardware: Hardware
    is_cut: bool  # Whether the user chose to leave the older events out.

    def __post_init__(self) -> None:
        self.live = Bundle(self.live_folder)
        card, readable = self.live.card, self.log.where(self.live.card.is_read(self.log))
        self.since, self.users = 0, 0
        if len(readable) and readable.times.max() > card.newest_event:
            held_out = split_log(readable, "time", card.ties, after=card.newest_event).test
            self.since = int(readable.times[held_out.targets].min(initial=readable.times.max()))
            self.users = len(np.unique(self.log.users[shared_cases(card, card, self.log, self.since).targets]))
        self._trained = set(self.live.item_ids[: len(self.live.item_ids) - card.scorer.added])

    def describe_items(self, stored: Catalogue, afresh: bool) -> None:
        """Without an item file, by the records of the live bundle and the store."""
        card = self.live.card
        afresh = afresh or PACKED_RUN not in card.checksums
        if card.scorer.kind == "semantic" and card.scorer.text_model is None:
            raise NownextError("This model's semantic ids are made from vectors. Pass --items FILE with those.")
        if card.inputs.items or afresh:
            own = {item_id: item for page in self.live.catalogue_pages() for item_id, item in page.items()}
            records = merged(own, stored).items()
            self.items = items_of_catalogue({i: item for i, item in records if afresh or i not in self._trained})

    def make(self, afresh: bool, adds_items: bool) -> tuple[Path, dict[str, Any]]:
        """The bundle, and its verdict. It is judged before it learns the newest events, and checked again after."""
        card, verdicts = self.live.card, []
        earlier = unpack_run(self.live_folder, self.scratch / "live")
        if afresh or earlier is None:
            earlier = self._from_scratch(earlier)
        # A store that lacks most of the model's items was never given the old log.
        is_partial = not self.is_cut and 2 * len(self._trained.intersection(self.log.item_ids)) < len(self._trained)
        choices = {**nightly_choices(earlier.record()), "keep_items": is_partial}
        job = plan_job(JobSpec(self.log, card.log_options, choices, self.items, earlier.folder, self._device, True))

        def judge(model: TorchModel) -> None:
            verdicts.append(self._judge(model, job.data.late))
            say(describe(verdicts[0]))

        run, bundle = Run(self.scratch / "run"), self.scratch / "trained"
        train(job, run.folder, self.hardware, before_refit=judge)
        manifest = export(run, bundle, card.quantized, True if card.scorer.kind == "index" else None)
        self._judge(Bundle(bundle))  # It has now learned these cases, so only a broken bundle can lose.
        if adds_items and manifest.inputs.items and self.items.catalogue.keys() - job.data.item_ids:
            try:
                add_items(bundle, self.items, self.scratch / "grown", card.scorer.exposure, None)
                bundle = self.scratch / "grown"
            except NownextError as error:
                warn(f"no item without events was added. {error}")
        return bundle, verdicts[0]

    @property
    def _device(self) -> str:
        return str(self.hardware.device)

    def _judge(self, model: Model, hidden: Bools | None = None) -> dict[str, Any]:
        figures = compare_models(model, self.live, self.log, self.since, "the live one", hidden)
        verdict: dict[str, Any] = figures["verdict"]
        if verdict["result"] == "worse" or verdict["lift"] < -_LARGEST_LOSS:
            raise WorseModelError({**verdict, "result": "worse"})
        return verdict

    def _from_scratch(self, earlier: Run | None) -> Run:
        """On the events that the live model could learn, so that tonight's cases stay new to both."""
        card, times = self.live.card, self.log.times
        say("Training from scratch first" + ("." if earlier else ": the live bundle has no run to go on from."))
        until = max(card.newest_event, min(int(np.quantile(times, 0.8)), self.since - 1))
        choices = _settings_of(earlier.record()) if earlier else _choices_of(card)
        spec = JobSpec(self.log.where(times <= until), card.log_options, choices, self.items, device=self._device)
        train(plan_job(spec), self.scratch / "afresh", self.hardware)
        return Run(self.scratch / "afresh")


def _settings_of(record: RunRecord) -> Choices:
    """Without those that follow from the log's size, or from a night's continuation."""
    anew = {"span", "max_wavelength", "batch_events", "known_types", "late_items", "epochs", "half_life", "embed_texts"}
    choices = record.settings.model_dump(exclude={*anew, *_NIGHTLY, *_FIRST_NIGHT})
    if not (record.settings.embed_texts or record.settings.codebooks):
        del choices["text_model"]
    return {**choices, "split": "time", "refit": True}


def _choices_of(card: Manifest) -> Choices:
    """All that a bundle of the first release tells of its settings."""
    flags = {**card.model_dump(include=_INHERITED), "split": "time", "refit": True}
    if card.scorer.kind != "semantic":
        return gather_choices(None, None, flags)
    return gather_choices("rpg", None, {**flags, "text_model": card.scorer.text_model and card.scorer.text_model.name})
