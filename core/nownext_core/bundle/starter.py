"""The starter bundle, which serves until a shop's first model is trained. It has no network, and knows no item."""

from pathlib import Path

import numpy as np

from nownext_core.bundle.manifest import Manifest, reranker_file, write_manifest
from nownext_core.data.resolution import Resolution
from nownext_core.data.times import SECOND
from nownext_core.logs.options import LogOptions
from nownext_core.model.card import RerankerCard
from nownext_core.model.complements import Complements
from nownext_core.model.fixed_ranker import FIXED_RANKER
from nownext_core.model.reranker import PRIORS, no_layers
from nownext_core.model.vocabulary import Vocabulary
from nownext_core.model.windows import Windows
from nownext_core.retrieval.retriever import Encoded
from nownext_core.util.folders import new_folder

_SOURCES = "own", "neighbours", "trending", "like_users", "like_items", "new_items"
_NO_ITEM = "undefined"  # A model's arrays cannot be empty, and no list ever holds this id.


def starter_manifest(*, exclude_seen: bool = False, log_options: LogOptions | None = None) -> Manifest:
    return Manifest(
        is_starter=True,
        encoding="none",
        window=50,
        resolution=Resolution(step=SECOND),
        stamp="request",
        context=False,
        types=None,
        exclude_seen=exclude_seen,
        split="time",
        ties="ordered",
        log_options=log_options or LogOptions(),
        log_fingerprint="",
        newest_event=0,
        refit=False,
        has_item_file=False,
        reranker=RerankerCard(sources=_SOURCES, features=(), ranker=FIXED_RANKER),
    )


def write_starter(folder: Path, *, exclude_seen: bool = False, log_options: LogOptions | None = None) -> None:
    """The first model takes over `log_options`, for the time zone of the log."""
    manifest = starter_manifest(exclude_seen=exclude_seen, log_options=log_options)
    assert manifest.scorer.kind == "exact"
    arrays = {PRIORS: np.ones((3, 2), dtype=np.float32), **no_layers()}
    with new_folder(folder) as draft:
        Vocabulary(ids=[_NO_ITEM], popularity=[1.0]).write(draft / manifest.items)
        np.save(draft / manifest.scorer.vectors, np.zeros((1, 1), dtype=np.float32))
        for name, array in arrays.items():
            np.save(draft / reranker_file(name), array)
        Complements.none().write(draft)
        write_manifest(draft, manifest)


class NoNetwork:
    """Stands in for a starter's encoder."""

    def encode(self, windows: Windows) -> Encoded:
        return Encoded(np.zeros((len(windows.lengths), 1), dtype=np.float32))
