"""What a person needs to know to choose between bundles."""

from contextlib import suppress
from pathlib import Path

from nownext_core.api.models import BundlesReply, ListedBundle, Training
from nownext_core.bundle.manifest import MANIFEST, Manifest, read_manifest
from nownext_core.bundle.transfer import manifests_at
from nownext_core.data.times import format_time
from nownext_core.errors import NownextError
from nownext_core.evaluation.glossary import BASELINES
from nownext_core.model.schema import OFFSETS, TYPES
from nownext_core.util.urls import Location, Url

_MOST_BUNDLES = 100


def training_of(card: Manifest) -> Training:
    rules = {name: figures["ndcg@10"] for name, figures in card.metrics.get("baselines", {}).items()}
    best, stage = max(rules, key=rules.__getitem__, default=""), card.reranker
    signals = {
        "live counts": stage and stage.live_counts,
        "habits": stage and stage.habits,
        "attributes": stage and stage.attributes,
        "event types": TYPES in card.inputs.events,
        "local time": OFFSETS in card.inputs.events,
        "semantic ids": card.scorer.kind == "semantic",
    }
    return Training(
        split=card.split,
        context=card.context,
        signals=[name for name, is_on in signals.items() if is_on],
        best_rule=best or None,
        best_rule_lists=BASELINES.get(best),
        best_rule_ndcg=rules.get(best),
        verdict=card.metrics.get("verdict"),
    )


def bundles_in(models_dir: Location | None) -> BundlesReply:
    """It reads files, so call it in a thread."""
    cards = {} if models_dir is None else _at_url(models_dir) if isinstance(models_dir, Url) else _in_folder(models_dir)
    return BundlesReply(
        bundles=[
            ListedBundle(
                bundle=name,
                version=card.version,
                newest_event=format_time(card.newest_event),
                ndcg=card.metrics.get("ndcg@10"),
            )
            for name, card in cards.items()
        ]
    )


def _in_folder(models_dir: Path) -> dict[str, Manifest]:
    written, cards = {}, {}
    for file in models_dir.glob(f"[!.]*/{MANIFEST}"):
        with suppress(OSError):  # `retrain` may be pruning.
            written[file.parent] = file.stat().st_mtime
    for folder in sorted(written, key=written.__getitem__, reverse=True)[:_MOST_BUNDLES]:
        with suppress(NownextError, OSError):
            cards[folder.name] = read_manifest(folder)
    return cards


def _at_url(models_dir: Url) -> dict[str, Manifest]:
    """A listing has no times for folders, so the newest is the one with the newest events."""
    cards = manifests_at(models_dir)
    newest = sorted(cards, key=lambda name: (cards[name].newest_event, name), reverse=True)
    return {name: cards[name] for name in newest[:_MOST_BUNDLES]}
