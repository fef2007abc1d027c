"""A bundle with more items than it was trained on. It needs no PyTorch, unless texts must be embedded."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import (
    Manifest,
    SemanticScorerFiles,
    read_array,
    read_checked,
    read_manifest,
    write_manifest,
)
from nownext_core.data.catalogue import merged
from nownext_core.errors import NownextError
from nownext_core.logs.items import ItemFile
from nownext_core.model.vocabulary import Vocabulary
from nownext_core.util.folders import new_folder
from nownext_core.util.progress import warn
from nownext_training.semantic.ids import SemanticIds, lacking


class Addition(NamedTuple):
    """What `add-items` did: the new bundle's version, and its counts of items."""

    version: str
    trained: int
    added: int
    new: int  # Of the added ones.
    recoded: int  # Likewise.
    exposure: float


def semantic_manifest(folder: Path) -> tuple[Manifest, SemanticScorerFiles]:
    if (folder / "run.json").exists():
        raise NownextError(f"{folder} is a run, and items are added to a bundle. Use `nownext export` first.")
    manifest = read_manifest(folder)
    if manifest.scorer.kind != "semantic":
        raise NownextError(
            f"The bundle {folder} knows items by id only, so it cannot take new ones. "
            "Train with --preset rpg --items FILE for one that can, or retrain this one with --from."
        )
    return manifest, manifest.scorer


def add_items(source: Path, file: ItemFile, folder: Path, exposure: float | None, text_model: str | None) -> Addition:
    """Trained items keep their codes. Items that were added before get new ones if the file has them again."""
    manifest, files = semantic_manifest(source)
    if exposure is not None and not 0.25 <= exposure <= 8:
        raise NownextError("--exposure must be from 0.25 to 8.")
    vocabulary = Vocabulary.model_validate_json(read_checked(source, manifest, manifest.items))
    ids = SemanticIds.read(files, partial(read_array, source, manifest))
    trained, known = len(vocabulary.ids) - files.added, set(vocabulary.ids)
    earlier = dict(zip(vocabulary.ids[trained:], ids.codes[trained:], strict=True))
    described = ids.described(
        [item_id for item_id in file.catalogue if item_id in earlier or item_id not in known], file
    )
    if bare := sorted(file.catalogue.keys() - known - set(described)):
        problem = lacking(bare, ids.text_model is not None)
        if known.issuperset(described):
            raise NownextError(f"Of the new items, {problem}. That leaves none to add.")
        warn(f"of the new items, {problem}. Those are left out.")
    fresh = replace(ids, codes=ids.codes[:0]).extended(described, file, text_model)
    cold = earlier | dict(zip(described, fresh.codes, strict=True))
    files.text_model = fresh.text_model
    files.added, files.exposure = len(cold), files.exposure if exposure is None else exposure
    if files.added * files.exposure > trained / 2:
        warn(
            f"{files.added:,} added items beside {trained:,} trained ones will take much of every list. "
            "Retrain, or lower --exposure."
        )
    with new_folder(folder) as draft:
        for name in manifest.checksums:
            (draft / name).write_bytes(read_checked(source, manifest, name))
        np.save(draft / files.codes, np.vstack([ids.codes[:trained], *cold.values()]))
        grown = _grown(vocabulary, [item_id for item_id in cold if item_id not in known], file)
        (draft / manifest.items).write_text(grown.model_dump_json(exclude_none=True), encoding="utf-8")
        write_manifest(draft, manifest)
        version = Bundle(draft).card.version
    recoded = sum(not np.array_equal(codes, cold[item_id]) for item_id, codes in earlier.items())
    return Addition(version, trained, len(cold), len(cold) - len(earlier), recoded, files.exposure)


def _grown(vocabulary: Vocabulary, new_ids: list[str], file: ItemFile) -> Vocabulary:
    item_ids = vocabulary.ids + new_ids
    changes = {item_id: file.catalogue[item_id] for item_id in item_ids if item_id in file.catalogue}
    popularity = vocabulary.popularity + [0.0] * len(new_ids)
    return Vocabulary(ids=item_ids, popularity=popularity, catalogue=merged(vocabulary.catalogue, changes))
