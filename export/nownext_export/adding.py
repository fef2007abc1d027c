"""A bundle with more items than it was trained on. It needs no PyTorch, unless texts must be embedded."""

from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import (
    Manifest,
    read_array,
    read_checked,
    read_manifest,
    reranker_file,
    write_manifest,
)
from nownext_core.data.catalogue import merged
from nownext_core.errors import NownextError
from nownext_core.logs.items import ItemFile
from nownext_core.model.vocabulary import CATALOGUE, Vocabulary, read_catalogue
from nownext_core.util.folders import new_folder
from nownext_core.util.progress import warn
from nownext_export.attributes import cold_vectors
from nownext_training.content.attributes import DESCRIPTION, Attributes
from nownext_training.semantic.ids import SemanticIds, lacking


class Addition(NamedTuple):
    """What `add-items` did: the new bundle's version, and its counts of items."""

    version: str
    trained: int
    added: int
    new: int  # Of the added ones.
    recoded: int  # Likewise.
    exposure: float


def growable_manifest(folder: Path) -> Manifest:
    if (folder / "run.json").exists():
        raise NownextError(f"{folder} is a run, and items are added to a bundle. Use `nownext export` first.")
    manifest = read_manifest(folder)
    if not manifest.inputs.items:
        raise NownextError(
            f"The bundle {folder} knows items by id only, so it cannot take new ones. "
            "Train with --items FILE for one that can, or retrain this one with --from."
        )
    return manifest


def add_items(source: Path, file: ItemFile, folder: Path, exposure: float | None, text_model: str | None) -> Addition:
    """Trained items stay as they are. Items that were added before are described anew if the file has them again."""
    manifest = growable_manifest(source)
    if exposure is not None and not 0.25 <= exposure <= 8:
        raise NownextError("--exposure must be from 0.25 to 8.")
    files, array = manifest.scorer, partial(read_array, source, manifest)
    vocabulary = Vocabulary.model_validate_json(read_checked(source, manifest, manifest.items))
    if CATALOGUE in manifest.checksums:
        vocabulary.catalogue = read_catalogue(read_checked(source, manifest, CATALOGUE))
    trained = len(vocabulary.ids) - files.added
    earlier, known = vocabulary.ids[trained:], set(vocabulary.ids)
    untrained = file.catalogue.keys() - vocabulary.ids[:trained]
    offered = [item_id for item_id in file.catalogue if item_id in untrained]
    described, rows, attributes = _describe(source, manifest, offered, file, text_model)
    if bare := sorted(set(offered) - known - set(described)):
        problem = lacking(bare, files.text_model is not None) if files.kind == "semantic" else _without_tokens(bare)
        if known.issuperset(described):
            raise NownextError(f"Of the new items, {problem}. That leaves none to add.")
        warn(f"of the new items, {problem}. Those are left out.")

    cold = {item_id: place for place, item_id in enumerate(dict.fromkeys([*earlier, *described]), trained)}
    files.added, files.exposure = len(cold), files.exposure if exposure is None else exposure
    if files.added * files.exposure > trained / 2:
        warn(
            f"{files.added:,} added items beside {trained:,} trained ones will take much of every list. "
            "Retrain, or lower --exposure."
        )
    with new_folder(folder) as draft:
        for name in manifest.checksums:
            (draft / name).write_bytes(read_checked(source, manifest, name))
        changed = np.zeros(len(earlier), dtype=bool)
        for name, new in rows.items():
            old = array(name)
            table = np.concatenate([old, np.zeros((len(cold) - len(earlier), *old.shape[1:]), dtype=old.dtype)])
            table[[cold[item_id] for item_id in described]] = new
            changed |= ~np.isclose(table[trained : len(old)], old[trained:], atol=1e-4).all(tuple(range(1, old.ndim)))
            np.save(draft / name, table)
        if files.kind == "index":
            from nownext_core.ranking.index import Codes, with_more

            index = Codes(array(files.centroids), array(files.codes)[:trained])
            np.save(draft / files.codes, with_more(index, np.load(draft / files.vectors)[trained:]).codes)
        if attributes:
            (draft / DESCRIPTION).write_text(attributes.about.model_dump_json(), encoding="utf-8")
        _grown(vocabulary, [item_id for item_id in cold if item_id not in known], file).write(draft / manifest.items)
        write_manifest(draft, manifest)
        version = Bundle(draft).card.version
    return Addition(version, trained, len(cold), len(cold) - len(earlier), int(changed.sum()), files.exposure)


def _describe(
    source: Path, manifest: Manifest, offered: list[str], file: ItemFile, text_model: str | None
) -> tuple[list[str], dict[str, NDArray[Any]], Attributes | None]:
    """The items that the file describes, and their rows for each of the bundle's arrays, by its file's name."""
    files, array, attributes = manifest.scorer, partial(read_array, source, manifest), None
    rows: dict[str, NDArray[Any]] = {}
    if DESCRIPTION in manifest.checksums:
        attributes = Attributes.read(read_checked(source, manifest, DESCRIPTION), array)
    if files.kind == "semantic":
        ids = SemanticIds.read(files, array)
        described = ids.described(offered, file)
        fresh = replace(ids, codes=ids.codes[:0]).extended(described, file, text_model)
        files.text_model, rows[files.codes] = fresh.text_model, fresh.codes
        attributes = attributes and attributes.of(described, file)
    else:
        assert attributes
        if text_model and not attributes.about.text_model:
            raise NownextError("This model was trained without a text model. Leave out --text-model.")
        attributes = attributes.of(offered, file, text_model)
        has_some = np.count_nonzero(attributes.tokens, axis=1) + np.count_nonzero(attributes.texts, axis=1) > 0
        described = list(compress(offered, has_some.tolist()))
        attributes = replace(attributes, tokens=attributes.tokens[has_some], texts=attributes.texts[has_some])
        rows[files.vectors] = cold_vectors(attributes, array)
    if attributes and manifest.reranker:
        rows |= {reranker_file(name): array for name, array in attributes.for_second_stage().items()}
    return described, rows, attributes


def _without_tokens(item_ids: list[str]) -> str:
    examples = ", ".join(map(repr, item_ids[:3])) + (", …" if len(item_ids) > 3 else "")
    return f"{len(item_ids):,} share no word, category, brand or price with the trained items ({examples})"


def _grown(vocabulary: Vocabulary, new_ids: list[str], file: ItemFile) -> Vocabulary:
    item_ids = vocabulary.ids + new_ids
    popularity = vocabulary.popularity + [0.0] * len(new_ids)
    return Vocabulary(ids=item_ids, popularity=popularity, catalogue=merged(vocabulary.catalogue, file.catalogue))
