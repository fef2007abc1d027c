"""manifest.json, which names and vouches for every other file of a bundle."""

import hashlib
import io
import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, StringConstraints, model_validator

from nownext_core.errors import NownextError
from nownext_core.model.card import ModelCard
from nownext_core.model.schema import CODES, InputSchema, item_column_file
from nownext_core.util.formats import description_bytes, parse_description
from nownext_core.util.urls import Location, Url

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
NEW_ITEM_BOOST = 2.0
LEAST_NEW_ITEM_BOOST = 0.25
MOST_NEW_ITEM_BOOST = 8.0

# A bare name cannot point outside the bundle's folder.
FileName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]


class Graphs(BaseModel):
    """The ONNX files, by what they do."""

    encoder: FileName = "encoder.onnx"
    ranker: FileName = "ranker.onnx"  # If the second stage has one.


class AddedItems(BaseModel):
    """The items without training events, and how much more often than others the lifted ones are listed."""

    added: int = Field(default=0, ge=0)  # They are at the end.
    exposure: float = Field(default=NEW_ITEM_BOOST, gt=0)  # The new-item boost.


class ExactScorerFiles(AddedItems):
    """An item's score is the dot product of its vector and the user's."""

    kind: Literal["exact"] = "exact"
    vectors: FileName = "item_vectors.npy"


class GroupFiles(BaseModel):
    """Groups of like items, of which a search reads only some."""

    centres: FileName = "group_centres.npy"
    of_items: FileName = "item_groups.npy"
    read: int = Field(ge=1)
    residual: bool = False  # Whether the codes are of each item's difference from its centre.


class IndexScorerFiles(AddedItems):
    """The same scores, for a shortlist that is found by product quantisation."""

    kind: Literal["index"] = "index"
    vectors: FileName = "item_vectors.npy"
    centroids: FileName = "item_centroids.npy"
    codes: FileName = "item_codes.npy"
    shortlist: int = Field(ge=1)
    groups: GroupFiles | None = None


class TextModel(BaseModel):
    """The text model that made the semantic ids. A name can change, so the other fields identify it."""

    name: str
    dimensions: int
    max_tokens: int
    probe: list[float]  # The start of its vector for one fixed text.

    def is_same(self, other: "TextModel") -> bool:
        """But for the rounding of another processor."""
        alike = (self.dimensions, self.max_tokens) == (other.dimensions, other.max_tokens)
        return alike and math.dist(self.probe, other.probe) <= 0.005 * math.hypot(*self.probe)


class CodeFiles(BaseModel):
    """The items' codes, and what it takes to make more."""

    codes: FileName = item_column_file(CODES)
    mean: FileName = "whitening_mean.npy"
    projection: FileName = "whitening_projection.npy"
    centroids: FileName = "code_centroids.npy"
    text_model: TextModel | None  # None where the user brought vectors.


class SemanticScorerFiles(CodeFiles, AddedItems):
    """An item's score is the sum, over its codes, of the dot product of the code's vector and the user's."""

    kind: Literal["semantic"] = "semantic"
    vectors: FileName = "code_vectors.npy"
    per_codebook: bool = False  # Whether a user has a vector for each codebook, end to end.
    # The calibration points: (count, the relevance that so many items reach in a mean request).
    bars: list[tuple[float, float]] = Field(min_length=2)


ScorerFiles = ExactScorerFiles | IndexScorerFiles | SemanticScorerFiles


class Manifest(ModelCard):
    """The content of manifest.json: the model card, the bundle's files, and their checksums."""

    format_version: int = FORMAT_VERSION
    version: str = ""
    is_starter: bool = False  # Then it has no graphs and no run. See starter.py.
    graphs: Graphs = Graphs()
    scorer: ScorerFiles = Field(default=ExactScorerFiles(), discriminator="kind")
    quantized: bool = False
    items: FileName = "items.json"
    checksums: dict[FileName, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _state_inputs(self) -> Self:
        if "inputs" not in self.model_fields_set and self.scorer.kind == "semantic":  # Format 1 states none.
            self.inputs = InputSchema(items=(CODES,))
        return self


def reranker_file(name: str) -> str:
    return f"reranker_{name}.npy"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _content_version(fields: dict[str, Any]) -> str:
    # Hashed as written, not as parsed, so that fields added in later releases leave old versions alone.
    return checksum(json.dumps({**fields, "version": ""}, sort_keys=True).encode())[:8]


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Seal a folder whose other files are complete."""
    fields = manifest.model_dump(mode="json") | {"format_version": FORMAT_VERSION}
    fields["checksums"] = {file.name: checksum(file.read_bytes()) for file in sorted(folder.iterdir())}
    fields["version"] = _content_version(fields)
    (folder / MANIFEST).write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")


def read_manifest(folder: Location) -> Manifest:
    return parse_manifest(manifest_bytes(folder), folder)


def manifest_bytes(folder: Location) -> bytes:
    return description_bytes(folder, MANIFEST, "bundle")


def parse_manifest(content: bytes, folder: Location) -> Manifest:
    manifest = parse_description(content, f"The bundle {folder}", MANIFEST, Manifest, FORMAT_VERSION)
    if manifest.version != _content_version(json.loads(content)):
        raise broken(folder, f"{MANIFEST} was changed after the export")
    return manifest


def read_checked(folder: Location, manifest: Manifest, name: str) -> bytes:
    file = folder / name
    content = file.read_small() if isinstance(file, Url) else file.read_bytes() if file.is_file() else None
    if content is None:
        raise broken(folder, f"{name} is missing")
    if checksum(content) != manifest.checksums.get(name):
        raise broken(folder, f"{name} does not match its checksum")
    return content


def read_array(folder: Path, manifest: Manifest, name: str) -> NDArray[Any]:
    array: NDArray[Any] = np.load(io.BytesIO(read_checked(folder, manifest, name)), allow_pickle=False)
    return array


def broken(folder: Location, cause: str) -> NownextError:
    return NownextError(f"The bundle {folder} is broken: {cause}. Copy or export it again.")
