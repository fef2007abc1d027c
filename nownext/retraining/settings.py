"""The settings that a new model takes over from the live one."""

from nownext_core.bundle.manifest import Manifest
from nownext_core.data.events import type_key
from nownext_core.data.log import Log
from nownext_core.logs.items import ItemFile
from nownext_training.content.attributes import has_attributes
from nownext_training.run import Run
from nownext_training.settings import Settings
from nownext_training.setup.planning import Choices, gather_choices

# These follow from the log, or only describe how one run went on from another.
_CHOSEN_ANEW = {
    *("split", "span", "max_wavelength", "known_types", "late_items", "attributes", "embed_texts"),
    *("replay", "learning_rate_scale", "keep_items"),
}
_ON_THE_CARD = {"encoding", "window", "stamp", "context", "types", "exclude_seen", "ties"}


def inherited_choices(card: Manifest, run: Run | None) -> Choices:
    """Return the live model's settings, for training from new weights. A bundle of the first release has no run."""
    choices = _choices_of_run(run) if run else _choices_of_card(card)
    return {**choices, "refit": True}


def fitted_to(choices: Choices, log: Log) -> Choices:
    """Return the choices without the event types that the log lacks, which training would refuse."""
    present = {type_key(log.type_names[number]) for number in set(log.types.tolist())}
    fitted = dict(choices)
    for setting in ("types", "target_types", "negative_types"):
        if kept := [name for name in choices.get(setting) or () if type_key(name) in present]:
            fitted[setting] = kept
        elif setting == "negative_types":
            fitted.pop(setting, None)
    return fitted


def _choices_of_run(run: Run) -> Choices:
    record = run.record()
    settings = record.settings
    choices = settings.model_dump(exclude=_CHOSEN_ANEW)
    if record.card.learned_until:  # It went on from another run, for fewer epochs than new weights need.
        del choices["epochs"]
    if settings.split != "time":
        del choices["half_life"]
    if settings.batch_events >= Settings().batch_events:  # From there up, it follows the log's size.
        del choices["batch_events"]
    if settings.codebooks:
        choices["embed_texts"] = settings.embed_texts
    elif not settings.embed_texts:
        del choices["text_model"]
    could_choose = not record.card.learned_until  # A run that goes on from another cannot turn them on.
    if could_choose and not settings.attributes and has_attributes(run.vocabulary().ids, ItemFile(run.catalogue())):
        choices["attributes"] = False  # It had some, so the user turned them off.
    return choices


def _choices_of_card(card: Manifest) -> Choices:
    flags = card.model_dump(include=_ON_THE_CARD)
    if card.scorer.kind != "semantic":
        return gather_choices(None, None, flags)
    return gather_choices("rpg", None, {**flags, "text_model": card.scorer.text_model and card.scorer.text_model.name})
