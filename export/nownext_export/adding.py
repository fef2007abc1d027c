"""A bundle with more items than it was trained on. It needs no PyTorch, unless texts must be embedded."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import (
    LEAST_NEW_ITEM_BOOST,
    MOST_NEW_ITEM_BOOST,
    IndexScorerFiles,
    Manifest,
    read_array,
    read_checked,
    read_manifest,
    reranker_file,
    write_manifest,
)
from nownext_core.data.catalogue import merged
from nownext_core.data.families import parents_in
from nownext_core.errors import NownextError
from nownext_core.logs.items import ItemFile, with_parents
from nownext_core.model.reranker import PRIORS
from nownext_core.model.vocabulary import CATALOGUE, Vocabulary, read_catalogue
from nownext_core.util.arrays import Floats, Ints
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
    boost: float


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


def read_vocabulary(source: Path, manifest: Manifest) -> Vocabulary:
    vocabulary = Vocabulary.model_validate_json(read_checked(source, manifest, manifest.items))
    if CATALOGUE in manifest.checksums:
        vocabulary.catalogue = read_catalogue(read_checked(source, manifest, CATALOGUE))
    return vocabulary


def ids_of_rows(vocabulary: Vocabulary) -> set[str]:
    """Return the ids that tell an item file's id column. A parent without a record would point to the wrong one."""
    parents = parents_in([vocabulary.catalogue])
    return set(vocabulary.ids).difference(parents.values()).union(vocabulary.catalogue)


def add_items(
    source: Path, vocabulary: Vocabulary, file: ItemFile, folder: Path, boost: float | None, text_model: str | None
) -> Addition:
    """Trained items stay as they are. New and changed ones get the new-item boost. With `boost`, all others do too."""
    manifest = growable_manifest(source)
    if boost is not None and not LEAST_NEW_ITEM_BOOST <= boost <= MOST_NEW_ITEM_BOOST:
        raise NownextError(f"--exposure must be from {LEAST_NEW_ITEM_BOOST:g} to {MOST_NEW_ITEM_BOOST:g}.")
    files, array = manifest.scorer, partial(read_array, source, manifest)
    can_boost = manifest.reranker is not None or files.kind == "semantic"
    if not can_boost:
        if boost is not None:
            raise NownextError(f"{source} has no second stage to apply --exposure. Finish its training, and export it.")
        files.exposure = 1.0
    trained = len(vocabulary.ids) - files.added
    numbers = {item_id: number for number, item_id in enumerate(vocabulary.ids)}
    catalogue = merged(vocabulary.catalogue, file.catalogue)
    parents = parents_in([catalogue])
    offered = _offered(vocabulary, trained, file, parents)
    described, rows, attributes = _describe(source, manifest, offered, with_parents(file, parents), text_model)
    if bare := sorted(set(offered) - numbers.keys() - set(described)):
        problem = lacking(bare, files.text_model is not None) if files.kind == "semantic" else _without_tokens(bare)
        if not described:
            raise NownextError(f"Of the new items, {problem}. That leaves none to add.")
        warn(f"of the new items, {problem}. The bundle gets only the records of those.")
    earlier = np.array([numbers.get(item_id, -1) for item_id in described], dtype=np.int64)
    old = {name: array(name) for name in rows}
    changed = np.zeros(len(described), dtype=bool)
    for name, new in rows.items():
        changed |= (earlier >= 0) & ~np.isclose(new, old[name][earlier], atol=1e-4).all(tuple(range(1, new.ndim)))
    # The boosted items go last, because the second stage lifts those that its priors do not reach.
    moves = (earlier < 0) | changed | (boost is not None)
    described = list(compress(described, moves.tolist()))
    rows = {name: new[moves] for name, new in rows.items()}
    earlier = earlier[moves]
    heads = numbers.keys() | described
    joined = [numbers[item_id] for item_id in vocabulary.ids[trained:] if parents.get(item_id) in heads]
    kept = np.setdiff1d(np.arange(len(numbers)), [*earlier, *joined])  # An item that has joined a family has its row.
    files.added = len(kept) + len(described) - trained
    files.exposure = files.exposure if boost is None else boost
    with new_folder(folder) as draft:
        for name in manifest.checksums:
            (draft / name).write_bytes(read_checked(source, manifest, name))
        for name, new in rows.items():
            np.save(draft / name, np.concatenate([old[name][kept], new]))
        lifted = files.added if can_boost else 0
        if manifest.reranker:
            priors = array(reranker_file(PRIORS))
            columns = kept[kept < priors.shape[1] - 1]
            np.save(draft / reranker_file(PRIORS), priors[:, [*columns, -1]])
            lifted -= len(columns) - trained
        if lifted * files.exposure > trained / 2:
            warn(
                f"{lifted:,} boosted items, beside {trained:,} trained ones, may take much of every list. "
                "Retrain, or lower --exposure."
            )
        if files.kind == "index":
            _extend_index(files, array, kept, rows[files.vectors], draft)
        if attributes:
            (draft / DESCRIPTION).write_text(attributes.about.model_dump_json(), encoding="utf-8")
        Vocabulary(
            ids=[*(vocabulary.ids[number] for number in kept), *described],
            popularity=[*(vocabulary.popularity[number] for number in kept), *[0.0] * len(described)],
            catalogue=catalogue,
        ).write(draft / manifest.items)
        write_manifest(draft, manifest)
        version = Bundle(draft).card.version
    return Addition(version, trained, files.added, int((earlier < 0).sum()), int(changed.sum()), files.exposure)


def _offered(vocabulary: Vocabulary, trained: int, file: ItemFile, parents: Mapping[str, str]) -> list[str]:
    """Return the ids to describe. As in training, a family is one item, with its parent's id."""
    settled = {parents.get(item_id, item_id) for item_id in vocabulary.ids[:trained]}
    first_members = {parent: member for member, parent in reversed(list(parents.items()))}
    for item_id in vocabulary.ids[trained:]:
        # A part of a family must not replace the records that describe it.
        describing = {item_id, first_members.get(item_id)} & vocabulary.catalogue.keys()
        if not describing <= file.catalogue.keys():
            settled.add(item_id)
    heads = dict.fromkeys(parents.get(item_id, item_id) for item_id in file.catalogue)
    return [item_id for item_id in heads if item_id not in settled]


def _extend_index(
    files: IndexScorerFiles, array: Callable[[str], NDArray[Any]], kept: Ints, vectors: Floats, folder: Path
) -> None:
    from nownext_core.retrieval.index import Codes, with_more

    centres = array(files.groups.centres) if files.groups and files.groups.residual else None
    codes = with_more(Codes(array(files.centroids), array(files.codes)[kept]), vectors, centres)
    np.save(folder / files.codes, codes.codes)
    if files.groups:
        groups = array(files.groups.of_items)
        np.save(folder / files.groups.of_items, groups[kept[kept < len(groups)]])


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
        has_some = attributes.is_described()
        described = list(compress(offered, has_some.tolist()))
        attributes = attributes.of_rows(has_some)
        rows[files.vectors] = cold_vectors(attributes, array)
    if attributes and manifest.reranker and manifest.reranker.stores_attributes:
        rows |= {reranker_file(name): array for name, array in attributes.for_second_stage().items()}
    return described, rows, attributes


def _without_tokens(item_ids: list[str]) -> str:
    examples = ", ".join(map(repr, item_ids[:3])) + (", …" if len(item_ids) > 3 else "")
    count = "1 shares" if len(item_ids) == 1 else f"{len(item_ids):,} share"
    return f"{count} no word, category, brand or price with the trained items ({examples})"
