"""Choosing settings: the log's own defaults, then the preset, then the config file, then flags."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from nownext_core.data.events import DEFAULT_TYPE
from nownext_core.data.log import Log
from nownext_core.data.profile import Profile, profile_log
from nownext_core.data.resolution import Resolution
from nownext_core.data.splits import split_log
from nownext_core.data.times import HOUR, format_duration
from nownext_core.errors import NownextError, describe_invalid
from nownext_core.logs.items import ItemFile
from nownext_core.model.defaults import find_event_types, uses_local_time
from nownext_core.model.event_types import EventTypes, is_named
from nownext_training.content.attributes import has_attributes
from nownext_training.model.encodings import encoding_class
from nownext_training.settings import Settings

Choices = dict[str, Any]  # Some of the settings, spelt as in a config file.

PRESETS: dict[str, Choices] = {
    "tiny": {
        "width": 32,
        "feed_forward": 64,
        "window": 20,
        "dropout": 0.1,
        "epochs": 12,
        "batch_events": 512,
        "learning_rate": 0.01,
        "weight_decay": 0.05,
        "warmup_steps": 10,
        "average_epochs": 0.5,
    },
    "small": {},
    "sasrec": {"width": 64, "feed_forward": 64, "window": 50},
    "rpg": {"codebooks": 32, "width": 128, "feed_forward": 256, "loss": "sampled"},
    "gpt2": {
        "layers": 12,
        "width": 768,
        "heads": 12,
        "feed_forward": 3072,
        "window": 200,
        "cache": True,
        "dropout": 0.1,
        "epochs": 20,
        "learning_rate": 0.0003,
        "warmup_steps": 500,
    },
}

# --from inherits an earlier run's settings, and the new command may change only these. The others shape the weights.
_FREE_TO_CHANGE = {
    *("types", "split", "ties", "exclude_seen", "max_lead", "dropout", "seed", "epochs", "patience"),
    *("batch_events", "learning_rate", "warmup_steps", "weight_decay", "average_epochs"),
    *("loss", "negatives", "precision", "validation_cases", "refit", "code_dropout", "text_model"),
    *("target_types", "negative_types", "trends", "habits", "ranker_requests", "id_dropout"),
    *("half_life", "replay", "learning_rate_scale", "keep_items", "late_items"),
}
# For comparing encodings, whose effect these would hide.
NETWORK_ALONE: Choices = dict.fromkeys(("trends", "habits", "attributes"), False)
# A run that is resumed keeps these, whatever the defaults were when it began.
_KEPT_ON_RESUME = {"split", "refit", "late_items", "known_types", "negative_types", "local_time", *NETWORK_ALONE}


def gather_choices(preset: str | None, config: Path | Mapping[str, Any] | None, flags: Mapping[str, Any]) -> Choices:
    """What the user asked for, checked before any time is spent on the log."""
    if preset not in (None, *PRESETS):
        raise NownextError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    given = {name: value for name, value in flags.items() if value is not None}
    choices = {**PRESETS[preset or "small"], **(_read_config(config) if config else {}), **given}
    encoding_class(make_settings(choices).encoding)
    return choices


def _read_config(source: Path | Mapping[str, Any]) -> Choices:
    try:
        config = tomllib.loads(source.read_text(encoding="utf-8-sig")) if isinstance(source, Path) else dict(source)
    except ValueError as error:
        raise NownextError(f"{source} is not TOML in UTF-8: {error}.") from None
    if unknown := [key for key in config if key not in Settings.model_fields]:
        name = source if isinstance(source, Path) else "config"
        raise NownextError(
            f"{name} has unknown keys: {', '.join(map(str, unknown))}. The keys are {', '.join(Settings.model_fields)}."
        )
    return config


def make_settings(choices: Choices) -> Settings:
    try:
        return Settings.model_validate(choices)
    except ValidationError as error:
        raise NownextError(f"A setting is not valid: {describe_invalid(error)}.") from None


def uses_codes(choices: Choices, earlier: Settings | None = None) -> bool:
    """Whether items get semantic ids. A run that goes on from an earlier one does as that did."""
    semantic = bool((earlier or make_settings(choices)).codebooks)
    if choices.get("codebooks") and not semantic:
        raise NownextError("The earlier run knows items by id, and cannot be given semantic ids. Leave out --from.")
    return semantic


def resuming(begun: Settings, choices: Choices) -> Choices:
    """Return the choices of a run that goes on from its checkpoint."""
    kept = _KEPT_ON_RESUME - {"attributes"} if begun.attributes else _KEPT_ON_RESUME  # Those follow from --items.
    return begun.model_dump(include=kept) | choices


def continuing(earlier: Settings, choices: Choices) -> Choices:
    """The choices of a run that starts from an earlier one."""
    inherited, asked = earlier.model_dump(), make_settings({**earlier.model_dump(), **choices}).model_dump()
    if changed := [name for name in choices if name not in _FREE_TO_CHANGE and asked[name] != inherited[name]]:
        raise NownextError(f"--from keeps the earlier model's {', '.join(changed)}. Leave that out, or drop --from.")
    for name in ("batch_events", "refit") if earlier.codebooks else ("loss", "batch_events", "refit"):
        del inherited[name]
    for name in ("split", "late_items", "replay", "learning_rate_scale"):
        del inherited[name]
    if choices.get("split", "time") != earlier.split:
        del inherited["half_life"]
    return {**inherited, **choices}


def plan(log: Log, choices: Choices, items: ItemFile, timezone: str | None = None) -> tuple[Settings, Profile]:
    """`timezone` is that of the log's times."""
    asked = make_settings({"refit": choices.get("split", "time") == "time", **choices})
    types = find_event_types(log, asked.target_types, asked.negative_types)
    profile = profile_log(log, asked.resolution if "resolution" in choices else None, types.is_target(log.type_labels))
    encoding = encoding_class(asked.encoding)
    local_time = choices.get("local_time", uses_local_time(log, profile, timezone))
    repeats = not (profile.exclude_seen or asked.exclude_seen)
    shortest = max(2 * profile.resolution.step, HOUR)
    from_log = {
        "resolution": format_duration(profile.resolution.step),
        "origin": format_duration(profile.resolution.origin),
        "span": format_duration(log.span),
        "min_wavelength": format_duration(shortest),
        "max_wavelength": format_duration(max(4 * log.span, shortest)),
        "exclude_seen": profile.exclude_seen,
        "repeats": repeats and not asked.code_heads,
        "ties": profile.ties,
        "window": profile.window,
        "loss": profile.loss,
        # Leave-one-out asks about every period of the log, and a time split about its end.
        "half_life": 0.2 if asked.split == "time" else None,
        # Every step updates every item's vector, so a large log takes larger steps instead of more.
        "batch_events": int(np.clip(len(log) // 400, 2048, 32_768)),
        "known_types": _learned_types(log, types, asked),
        "refit": asked.refit,
        "late_items": asked.split != "time" or asked.refit,
        "local_time": local_time,
        "timezone": (local_time and timezone) or "UTC",
        "trends": asked.stamp == "request",
        "habits": repeats and asked.stamp == "request",
        "attributes": choices.get("attributes", True) and has_attributes(log.item_ids, items),
        "embed_texts": "text_model" in choices and not asked.codebooks,
    }
    preferred = {"context": asked.stamp == "request" and not encoding.order_only, **encoding.preferred_settings(asked)}
    settings = make_settings({**from_log, **preferred, **choices})
    settings = _with_types(settings, types)
    _require_usable(settings, choices)
    return settings, profile


def _with_types(settings: Settings, types: EventTypes) -> Settings:
    """Name the types as the log spells them. A model that does not know returns skips them."""
    negative = [name for name in types.negative if is_named(name, [*settings.known_types, *settings.negative_types])]
    return settings.model_copy(update={"target_types": list(types.targets), "negative_types": negative})


def _learned_types(log: Log, types: EventTypes, asked: Settings) -> list[str]:
    """A type that first appears after the cut would be read with an untrained vector."""
    if asked.split != "time" or asked.refit or not types.known:
        return list(types.known)
    in_training = np.unique(log.types[split_log(log, "time", "ordered").training])
    kept = {DEFAULT_TYPE, *types.targets, *types.negative, *(log.type_names[number] for number in in_training)}
    return [name for name in types.known if name in kept]


def _require_usable(settings: Settings, choices: Choices) -> None:
    if "text_model" in choices and "embed_texts" not in choices and not (settings.codebooks or settings.attributes):
        raise NownextError("A text model embeds the items' attributes. Add --items FILE, or leave out --text-model.")
    named = (*settings.target_types, *settings.negative_types)
    if settings.known_types and (unknown := [name for name in named if not is_named(name, settings.known_types)]):
        raise NownextError(f"The earlier model does not know the type {', '.join(unknown)}. Drop --from.")


def explain(profile: Profile, settings: Settings) -> list[str]:
    seen = "left out (--keep-seen keeps them)" if settings.exclude_seen else "kept (--exclude-seen leaves them out)"
    signals = {
        "live counts": settings.trends,
        "habits": settings.habits,
        "attributes": settings.attributes,
        "local time": settings.local_time,
    }
    lines = [
        f"Time resolution: {Resolution(step=settings.resolution, origin=settings.origin)} (--resolution sets it)",
        f"Repeats: {profile.repeat_share:.0%} of events. Seen items are {seen}",
        f"Ties: {profile.tie_share:.0%} of events. Using --ties {settings.ties}",
        "Signals: " + ", ".join(f"{name} {'on' if is_on else 'off'}" for name, is_on in signals.items()),
    ]
    if settings.known_types:
        targets = ", ".join(settings.target_types) or "every type that is not negative (--target-types chooses)"
        lines.append(f"Types: {', '.join(settings.known_types)}. Predicting {targets}")
    if settings.negative_types:
        lines.append(
            f"Left out of their user's lists: items with an event of type {', '.join(settings.negative_types)}"
        )
    return lines
