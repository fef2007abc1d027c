"""Choosing settings: the log's own defaults, then the preset, then the config file, then flags."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from nownext_core.errors import NownextError, describe_invalid
from nownext_core.logs.log import Log
from nownext_core.resolution import Resolution, find_resolution
from nownext_core.times import HOUR, format_duration
from nownext_training.encodings import encoding_class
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
        "warmup_steps": 10,
        "average_epochs": 0.5,
    },
    "small": {},
    "sasrec": {"width": 64, "feed_forward": 64, "window": 50},
    "gpt2": {
        "layers": 12,
        "width": 768,
        "heads": 12,
        "feed_forward": 3072,
        "window": 200,
        "dropout": 0.1,
        "epochs": 20,
        "learning_rate": 0.0003,
        "warmup_steps": 500,
    },
}

REPEAT_SHARE_TO_KEEP_SEEN = 0.05
LARGEST_CATALOGUE_FOR_FULL_SOFTMAX = 30_000


def gather_choices(preset: str | None, config: Path | None, flags: Choices) -> Choices:
    """What the user asked for, checked before any time is spent on the log."""
    if preset is not None and preset not in PRESETS:
        raise NownextError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    given = {name: value for name, value in flags.items() if value is not None}
    choices = {**PRESETS[preset or "small"], **(_read_config(config) if config else {}), **given}
    encoding_class(make_settings(choices).encoding)
    return choices


def _read_config(path: Path) -> Choices:
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise NownextError(f"{path} is not TOML in UTF-8: {error}.") from None
    if unknown := [key for key in config if key not in Settings.model_fields]:
        raise NownextError(
            f"{path} has unknown keys: {', '.join(unknown)}. The keys are {', '.join(Settings.model_fields)}."
        )
    return config


def make_settings(choices: Choices) -> Settings:
    try:
        return Settings.model_validate(choices)
    except ValidationError as error:
        raise NownextError(f"A setting is not valid: {describe_invalid(error)}.") from None


def plan(log: Log, choices: Choices) -> Settings:
    asked = make_settings(choices)
    grid = find_resolution(log.times[~log.tied], asked.resolution if "resolution" in choices else None)
    shortest = max(2 * grid.step, HOUR)
    from_log = {
        "resolution": format_duration(grid.step),
        "origin": format_duration(grid.origin),
        "span": format_duration(log.span),
        "min_wavelength": format_duration(shortest),
        "max_wavelength": format_duration(max(4 * log.span, shortest)),
        "exclude_seen": bool(log.repeat_share() < REPEAT_SHARE_TO_KEEP_SEEN),
        "ties": "basket" if log.tied.mean() > 0.5 else "ordered",
        "window": 50 if np.quantile(np.diff(log.offsets), 0.9) <= 50 else 100,
        "loss": "full" if len(log.item_ids) <= LARGEST_CATALOGUE_FOR_FULL_SOFTMAX else "sampled",
        # Every step updates every item's vector, so a large log takes larger steps instead of more.
        "batch_events": int(np.clip(len(log) // 400, 2048, 32_768)),
    }
    return make_settings({**from_log, **encoding_class(asked.encoding).preferred_settings(asked), **choices})


def explain(log: Log, settings: Settings) -> list[str]:
    seen = "left out (--keep-seen keeps them)" if settings.exclude_seen else "kept (--exclude-seen leaves them out)"
    return [
        f"Time resolution: {Resolution(step=settings.resolution, origin=settings.origin)} (--resolution sets it)",
        f"Repeats: {log.repeat_share():.0%} of events. Seen items are {seen}",
        f"Ties: {log.tied.mean():.0%} of events. Using --ties {settings.ties}",
    ]
