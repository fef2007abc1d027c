"""A model's items, described by an item file. It needs no PyTorch, unless texts must be embedded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from nownext_core.bundle.manifest import TextModel
from nownext_core.logs.items import ItemFile
from nownext_core.model.attributes import Tokens, tokens_of, unit_rows
from nownext_core.model.reranker import CONTENT, GROUPS, Arrays
from nownext_core.util.arrays import Bools, Floats, Ints
from nownext_training.content.text import Embedder

DESCRIPTION = "attributes.json"
TEXT_WIDTH = 128
_ARRAYS = ("tokens", "texts", "mean", "projection")


class Description(BaseModel):
    """The content of attributes.json."""

    vocabulary: Tokens
    text_model: TextModel | None = None


@dataclass(frozen=True)
class Attributes:
    """Each item's tokens and sentence embedding, and what is needed to describe more items in the same way."""

    about: Description
    tokens: NDArray[np.int32]  # [items, tokens]
    texts: Floats  # [items, width], whitened. Without a text model, the width is 0.
    mean: Floats
    projection: Floats

    @classmethod
    def read(cls, description: bytes, array: Callable[[str], NDArray[Any]]) -> Self:
        return cls(Description.model_validate_json(description), *(array(f"attribute_{n}.npy") for n in _ARRAYS))

    def write(self, folder: Path) -> None:
        (folder / DESCRIPTION).write_text(self.about.model_dump_json(), encoding="utf-8")
        for name in _ARRAYS:
            np.save(folder / f"attribute_{name}.npy", getattr(self, name))

    def of(self, item_ids: Sequence[str], file: ItemFile, text_model: str | None = None, device: str = "cpu") -> Self:
        """Other items, in the same terms. `text_model` is where that has moved to."""
        about, texts = self.about, np.zeros((len(item_ids), self.texts.shape[1]), dtype=np.float32)
        rows, sentences = _sentences(item_ids, file)
        if about.text_model and rows:
            embedder = Embedder(text_model or about.text_model.name, device, expected=about.text_model)
            texts[rows] = unit_rows((embedder.embed(sentences) - self.mean) @ self.projection)
            about = about.model_copy(update={"text_model": embedder.model})
        return replace(self, about=about, tokens=about.vocabulary.number(item_ids, file), texts=texts)

    def of_rows(self, rows: Ints | Bools | slice) -> Self:
        return replace(self, tokens=self.tokens[rows], texts=self.texts[rows])

    def is_described(self) -> Bools:
        """Return which items have a token or a sentence embedding."""
        return np.asarray(self.tokens.any(axis=1) | self.texts.any(axis=1))

    def vectors(self, by_token: Floats, by_text: Floats | None) -> Floats:
        """Return the items' vectors, for items that have none of their own."""
        vectors = self.about.vocabulary.weighted_sums(self.tokens, by_token)
        return vectors if by_text is None else vectors + self.texts @ by_text.T

    def for_second_stage(self) -> Arrays:
        """Each item's groups, and unit vectors for comparing items: [items, kinds, width] in eight bits."""
        vocabulary = self.about.vocabulary
        kinds = [vocabulary.sketches(self.tokens), *([self.texts] if self.texts.shape[1] else [])]
        content = (np.stack(kinds, axis=1) * 256).round().clip(-127, 127).astype(np.int8)
        return {CONTENT: content, GROUPS: vocabulary.groups(self.tokens)}


def has_attributes(item_ids: Sequence[str], file: ItemFile) -> bool:
    """Whether the file says anything that some of these items share."""
    return bool(file.catalogue and Tokens.of(tokens_of(item_id, file) for item_id in item_ids).names)


def make_attributes(item_ids: Sequence[str], file: ItemFile, text_model: str | None, device: str) -> Attributes:
    vocabulary = Tokens.of(tokens_of(item_id, file) for item_id in item_ids)
    tokens, (rows, sentences) = vocabulary.number(item_ids, file), _sentences(item_ids, file)
    if not (text_model and rows):
        texts, mean, projection = (np.zeros(shape, dtype=np.float32) for shape in ((len(tokens), 0), 0, (0, 0)))
        return Attributes(Description(vocabulary=vocabulary), tokens, texts, mean, projection)
    embedder = Embedder(text_model, device)
    vectors = embedder.embed(sentences)
    mean, texts = vectors.mean(axis=0), np.zeros((len(tokens), TEXT_WIDTH), dtype=np.float32)
    projection = _whitening(vectors - mean)
    texts[rows] = unit_rows((vectors - mean) @ projection)
    return Attributes(Description(vocabulary=vocabulary, text_model=embedder.model), tokens, texts, mean, projection)


def _sentences(item_ids: Sequence[str], file: ItemFile) -> tuple[list[int], list[str]]:
    """Which of the items have something to embed, and what."""
    found = {}
    for row, item_id in enumerate(item_ids):
        if item := file.catalogue.get(item_id):
            parts = (item.title, file.brands.get(item_id), ", ".join(item.categories or ()))
            if sentence := ". ".join(filter(None, parts)):
                found[row] = sentence
    return list(found), list(found.values())


def _whitening(centred: Floats) -> Floats:
    """Onto the main directions, with the strong ones damped so that they do not decide every cosine."""
    variances, directions = np.linalg.eigh(centred.T.astype(np.float64) @ centred)
    variances, directions = variances[::-1][:TEXT_WIDTH], directions[:, ::-1][:, :TEXT_WIDTH]
    projection = np.zeros((centred.shape[1], TEXT_WIDTH), dtype=np.float32)
    projection[:, : len(variances)] = directions / (variances.clip(min=0) + 1e-3 * variances[0] + 1e-12) ** 0.25
    return projection
