"""Giving items their codes, from an item file's texts or vectors. It needs no PyTorch."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nownext_core.bundle.manifest import CodeFiles, TextModel
from nownext_core.errors import NownextError
from nownext_core.logs.items import ItemFile
from nownext_core.util.arrays import Bytes, Floats
from nownext_core.util.progress import warn, working
from nownext_training.content.text import Embedder
from nownext_training.semantic.quantiser import Quantiser, fit_quantiser


@dataclass(frozen=True)
class SemanticIds:
    """Every item's codes, and what is needed to give new items codes in the same way."""

    quantiser: Quantiser
    codes: Bytes  # [items, codebooks]
    text_model: TextModel | None  # None where the user brought vectors.

    @classmethod
    def read(cls, files: CodeFiles, array: Callable[[str], NDArray[Any]]) -> Self:
        quantiser = Quantiser(array(files.mean), array(files.projection), array(files.centroids))
        return cls(quantiser, array(files.codes), files.text_model)

    def files(self) -> CodeFiles:
        return CodeFiles(text_model=self.text_model)

    def write(self, folder: Path) -> None:
        files = self.files()
        for name, array in zip((files.mean, files.projection, files.centroids), self.quantiser, strict=True):
            np.save(folder / name, array)
        np.save(folder / files.codes, self.codes)

    def described(self, item_ids: Sequence[str], file: ItemFile) -> list[str]:
        """Those that the file can give codes."""
        if self.text_model is None and file.vectors is None and file.catalogue:
            raise NownextError("This model's codes were made from vectors, so the item file needs a vector column.")
        if self.text_model and file.vectors and not file.texts:
            raise NownextError("This model's codes were made from texts, so the item file needs titles or texts.")
        content = file.texts if self.text_model else file.vectors or {}
        return [item_id for item_id in item_ids if item_id in content]

    def extended(self, item_ids: Sequence[str], file: ItemFile, text_model: str | None, device: str = "cpu") -> Self:
        """With rows for more items, by the same quantiser. `text_model` is where that has moved to."""
        described, embedder = self.described(item_ids, file), None
        if text_model and not self.text_model:
            raise NownextError("This model's codes were made from vectors, and no text model. Leave out --text-model.")
        if self.text_model and (described or text_model):
            embedder = Embedder(text_model or self.text_model.name, device, expected=self.text_model)
        none = np.empty((0, len(self.quantiser.mean)), dtype=np.float32)
        ids = self._with(item_ids, described, _vectors(file, described, embedder) if described else none)
        return replace(ids, text_model=embedder.model) if embedder else ids

    def _with(self, item_ids: Sequence[str], described: list[str], vectors: Floats) -> Self:
        if vectors.shape[1] != len(self.quantiser.mean):
            raise NownextError(
                f"The item file's vectors have {vectors.shape[1]} numbers, and this model's codes were made from "
                f"vectors of {len(self.quantiser.mean)}. Make them the same way."
            )
        codes = dict(zip(described, self.quantiser.encode(vectors), strict=True))
        if bare := [item_id for item_id in item_ids if item_id not in codes]:
            warn(f"{lacking(bare, self.text_model is not None)}. Codes are drawn at random for them, and act as ids.")
        rows = [codes[item_id] if item_id in codes else self._arbitrary_codes(item_id) for item_id in item_ids]
        return replace(self, codes=np.vstack([self.codes, *rows]))

    def _arbitrary_codes(self, item_id: str) -> Bytes:
        codebooks, codes, _ = self.quantiser.centroids.shape
        return np.frombuffer(hashlib.shake_256(item_id.encode()).digest(codebooks), np.uint8) & np.uint8(codes - 1)


def make_ids(item_ids: Sequence[str], file: ItemFile, codebooks: int, text_model: str, device: str) -> SemanticIds:
    content = file.texts if file.vectors is None else file.vectors
    described = [item_id for item_id in item_ids if item_id in content]
    if 2 * len(described) < len(item_ids):
        bare = [item_id for item_id in item_ids if item_id not in content]
        raise NownextError(
            f"Of the log's {len(item_ids):,} items, {lacking(bare, file.vectors is None)}. "
            "Semantic ids need that for half of them or more. Check that the two files spell ids alike."
        )
    embedder = Embedder(text_model, device) if file.vectors is None else None
    vectors = _vectors(file, described, embedder)
    with working("Quantising"):
        quantiser = fit_quantiser(vectors, codebooks)
    empty = SemanticIds(quantiser, np.empty((0, codebooks), dtype=np.uint8), embedder.model if embedder else None)
    return empty._with(item_ids, described, vectors)


def lacking(item_ids: Sequence[str], by_text: bool) -> str:
    count = "1 item has" if len(item_ids) == 1 else f"{len(item_ids):,} items have"
    examples = ", ".join(map(repr, item_ids[:3])) + (", …" if len(item_ids) > 3 else "")
    return f"{count} no {'title or text' if by_text else 'vector'} in the item file ({examples})"


def _vectors(file: ItemFile, item_ids: Sequence[str], embedder: Embedder | None) -> Floats:
    if embedder:
        return embedder.embed([file.texts[item_id] for item_id in item_ids])
    assert file.vectors is not None
    return np.stack([file.vectors[item_id] for item_id in item_ids])
