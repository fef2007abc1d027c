"""What one `train` is to do, worked out and checked before anything is written."""

from dataclasses import dataclass, field
from pathlib import Path

from nownext_core.data.catalogue import Catalogue, merged
from nownext_core.data.log import Log
from nownext_core.data.profile import Profile
from nownext_core.data.resolution import Resolution
from nownext_core.logs.items import ItemFile
from nownext_core.logs.options import LogOptions
from nownext_core.model.card import ModelCard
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


@dataclass(frozen=True)
class Job:
    """A training run, planned: all of its settings, and its data."""

    spec: JobSpec
    settings: Settings
    profile: Profile
    card: ModelCard
    data: Dataset
    catalogue: Catalogue


def plan_job(spec: JobSpec) -> Job:
    choices, catalogue, earlier_ids = spec.choices, spec.items.catalogue, []
    if spec.earlier_run:
        earlier = Run(spec.earlier_run)
        choices, vocabulary = continuing(earlier.record().settings, choices), earlier.vocabulary()
        catalogue, earlier_ids = merged(vocabulary.catalogue, catalogue), vocabulary.ids
    log = spec.log.of_types(make_settings(choices).types)
    settings, profile = plan(log, choices)
    card = ModelCard(
        **settings.model_dump(include=set(ModelCard.model_fields) - {"resolution"}),
        inputs=settings.inputs,
        window_step=settings.window_step,
        resolution=Resolution(step=settings.resolution, origin=settings.origin),
        log_options=spec.log_options,
        log_fingerprint=log.fingerprint(),
        newest_event=int(log.times.max()),
    )
    return Job(spec, settings, profile, card, Dataset(log, settings, earlier_ids), catalogue)
