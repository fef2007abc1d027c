"""What one `train` is to do, worked out and checked before anything is written."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from nownext_core.data.catalogue import Catalogue, merged
from nownext_core.data.families import by_family, parents_in
from nownext_core.data.fields import TIMEZONE
from nownext_core.data.log import Log
from nownext_core.data.profile import Profile
from nownext_core.data.resolution import Resolution
from nownext_core.errors import NownextError, SmallLogError
from nownext_core.logs.items import ItemFile, with_parents
from nownext_core.logs.options import LogOptions
from nownext_core.model.card import ModelCard
from nownext_core.model.event_types import with_one_spelling
from nownext_core.util.progress import counted, say, warn
from nownext_training.content.attributes import has_attributes
from nownext_training.data.dataset import Dataset
from nownext_training.run import Run
from nownext_training.settings import Settings
from nownext_training.setup.planning import Choices, continuing, make_settings, plan


@dataclass(frozen=True)
class JobSpec:
    """What the user gave to `train`."""

    log: Log
    log_options: LogOptions
    choices: Choices
    items: ItemFile = field(default_factory=ItemFile)
    earlier_run: Path | None = None
    device: str = "cpu"  # For the text model.
    has_item_file: bool = True  # False where `items` are only some of the shop's records.


@dataclass(frozen=True)
class Job:
    """A training run, planned: all of its settings, and its data."""

    spec: JobSpec
    settings: Settings
    profile: Profile
    card: ModelCard
    data: Dataset
    catalogue: Catalogue
    kept: list[int]  # The earlier run's numbers of the items that stay. They come first.


def plan_job(spec: JobSpec) -> Job:
    """Plan with a split by time, unless another is chosen or the log's end has no cases."""
    try:
        return _plan_job(spec)
    except SmallLogError:
        if "split" in spec.choices:
            raise
    job = _plan_job(replace(spec, choices={"refit": True, **spec.choices, "split": "leave-one-out"}))
    warn("the log has too few cases at its end to split it by time. Each user's last events are held out instead.")
    return job


def _plan_job(spec: JobSpec) -> Job:
    choices, catalogue, earlier_ids = spec.choices, spec.items.catalogue, []
    earlier = Run(spec.earlier_run).record() if spec.earlier_run else None
    if spec.earlier_run and earlier:
        if "split" not in choices and spec.log.times.max() <= earlier.card.newest_event:
            choices = {"refit": True, **choices, "split": earlier.card.split}  # No other has cases that are new to it.
        choices, run = continuing(earlier.settings, choices), Run(spec.earlier_run)
        catalogue, earlier_ids = merged(run.catalogue(), catalogue), run.vocabulary().ids
    if parents := parents_in([catalogue]):
        say(f"Learning {counted(len(parents), 'item')} as {len(set(parents.values())):,} families.")
        spec = replace(spec, log=by_family(spec.log, parents), items=with_parents(spec.items, parents))
    log = with_one_spelling(spec.log.of_types(make_settings(choices).types))
    present = set(earlier_ids if choices.get("keep_items") else log.item_ids)
    kept = [number for number, item_id in enumerate(earlier_ids) if item_id in present]
    if dropped := len(earlier_ids) - len(kept):
        say(f"Dropping {counted(dropped, 'item')} that the log no longer has (keep_items in --config keeps them).")
    if choices.get("attributes") and not earlier and not has_attributes(log.item_ids, spec.items):
        raise NownextError(
            "--attributes needs --items FILE, with titles, categories, brands or prices that some of the log's items "
            "share. Check that the two files spell ids alike."
        )
    settings, profile = plan(log, choices, spec.items, spec.log_options.timezone)
    card = ModelCard(
        **settings.model_dump(include=set(ModelCard.model_fields) - {"resolution"}),
        inputs=settings.inputs,
        event_types=settings.event_types,
        window_step=settings.window_step,
        resolution=Resolution(step=settings.resolution, origin=settings.origin),
        log_options=spec.log_options,
        log_fingerprint=log.fingerprint(),
        oldest_event=int(log.times.min()),
        newest_event=int(log.times.max()),
        has_item_file=(spec.has_item_file and bool(spec.items.catalogue))
        or bool(earlier and earlier.card.has_item_file),
        had_timezones=TIMEZONE in log.optional,
        learned_until=_learned_until(earlier.card, settings) if earlier else 0,
    )
    data = Dataset(card.readable(spec.log), settings, [earlier_ids[number] for number in kept], card.learned_until)
    if settings.split == "time" and not settings.refit:
        card.tested_from = int(data.log.times[data.split.test.targets].min())
    return Job(spec, settings, profile, card, data, catalogue, kept)


def _learned_until(earlier: ModelCard, settings: Settings) -> int:
    """As a log grows, the same split holds out the same events or newer ones. Any other may hold out learned ones."""
    same = (earlier.split, earlier.ties, earlier.event_types) == (settings.split, settings.ties, settings.event_types)
    return earlier.learned_until if same and not earlier.refit else earlier.newest_event
