"""A run: the folder that `train` writes, and the model in it."""

import json
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError, model_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from nownext_core.bundle.manifest import CodeFiles
from nownext_core.data.catalogue import Catalogue
from nownext_core.errors import NownextError
from nownext_core.model.card import ModelCard
from nownext_core.model.reranker import ATTRIBUTES, Arrays
from nownext_core.model.vocabulary import CATALOGUE, Vocabulary, read_catalogue
from nownext_core.model.windows import Windows
from nownext_core.util.folders import replaced_file
from nownext_core.util.formats import read_description
from nownext_core.util.progress import warn
from nownext_training.content.attributes import DESCRIPTION, Attributes
from nownext_training.item_content import Content
from nownext_training.model.network import Decoder
from nownext_training.model.ranker import Ranker
from nownext_training.semantic.ids import SemanticIds
from nownext_training.settings import Settings
from nownext_training.torch_model import TorchModel, as_served, sample_of

FORMAT_VERSION = 3
RECORD = "run.json"
VOCABULARY = "items.json"
CODES = "codes.json"  # With semantic ids. It names their arrays.
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
UNTRAINED = "untrained.json"  # The ids of the item file's items without events.
RERANKER = "reranker.safetensors"
RANKER = "ranker.safetensors"
PLOT = "epochs.png"


class EpochFigures(BaseModel):
    """What was measured in one epoch."""

    epoch: int
    seconds: float
    loss: float
    validation: dict[str, float]


class RunRecord(BaseModel):
    """The content of run.json."""

    format_version: int = FORMAT_VERSION
    finished: bool = False
    card: ModelCard
    settings: Settings
    epochs: list[EpochFigures] = []
    refit_epochs: int = 0  # That are done.
    stops_early: bool = True  # False where too few validation cases are new to the model. The last epoch is then kept.

    @model_validator(mode="after")
    def _state_inputs(self) -> Self:
        self.card.inputs = self.settings.inputs  # Format 1 states none.
        return self

    def best_epoch(self) -> EpochFigures:
        if not self.stops_early:
            return self.epochs[-1]
        return max(self.epochs, key=lambda epoch: epoch.validation["ndcg@10"])


@dataclass(frozen=True)
class Run:
    """Reads and writes the files of a run's folder."""

    folder: Path

    def record(self) -> RunRecord:
        return read_description(self.folder / RECORD, RunRecord, "run", FORMAT_VERSION)

    def write_record(self, record: RunRecord) -> None:
        with replaced_file(self.folder / RECORD) as draft:
            draft.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def vocabulary(self) -> Vocabulary:
        try:
            return Vocabulary.model_validate_json((self.folder / VOCABULARY).read_bytes())
        except (FileNotFoundError, ValidationError):
            raise self._broken(VOCABULARY) from None

    def catalogue(self) -> Catalogue:
        if not (file := self.folder / CATALOGUE).exists():
            return self.vocabulary().catalogue
        try:
            return read_catalogue(file.read_bytes())
        except (OSError, EOFError, ValidationError, zlib.error):
            raise self._broken(CATALOGUE) from None

    def semantic_ids(self) -> SemanticIds | None:
        if not self.record().settings.codebooks:
            return None
        try:
            files = CodeFiles.model_validate_json((self.folder / CODES).read_bytes())
        except (FileNotFoundError, ValidationError):
            raise self._broken(CODES) from None
        return SemanticIds.read(files, self._array)

    def content(self) -> Content:
        file = self.folder / UNTRAINED
        try:
            untrained_ids = json.loads(file.read_bytes()) if file.exists() else []
        except ValueError:
            raise self._broken(UNTRAINED) from None
        return Content(self.semantic_ids(), self._attributes(), untrained_ids)

    def _attributes(self) -> Attributes | None:
        if not self.record().settings.attributes:
            return None
        try:
            return Attributes.read((self.folder / DESCRIPTION).read_bytes(), self._array)
        except (FileNotFoundError, ValidationError):
            raise self._broken(DESCRIPTION) from None

    def write_content(self, content: Content) -> None:
        if content.untrained_ids:
            (self.folder / UNTRAINED).write_text(json.dumps(content.untrained_ids), encoding="utf-8")
        if ids := content.semantic_ids:
            (self.folder / CODES).write_text(ids.files().model_dump_json(indent=2) + "\n", encoding="utf-8")
            ids.write(self.folder)
        if content.attributes:
            content.attributes.write(self.folder)

    def _array(self, name: str) -> NDArray[Any]:
        try:
            array: NDArray[Any] = np.load(self.folder / name, allow_pickle=False)
        except (FileNotFoundError, ValueError, EOFError):
            raise self._broken(name) from None
        return array

    def tensors(self, name: str) -> dict[str, Tensor]:
        try:
            return load_file(self.folder / name)
        except (FileNotFoundError, SafetensorError):
            raise self._broken(name) from None

    def write_tensors(self, name: str, tensors: dict[str, Tensor], record: RunRecord | None = None) -> None:
        with replaced_file(self.folder / name) as draft:
            save_file(tensors, draft, {"record": record.model_dump_json()} if record else None)
            draft.chmod((self.folder / RECORD).stat().st_mode)  # safetensors makes files private.

    def reranker_arrays(self) -> Arrays:
        return {name: tensor.numpy() for name, tensor in self.tensors(RERANKER).items()}

    def write_reranker(self, arrays: Arrays) -> None:
        """The items' content follows from their attributes, so it is not kept."""
        self.write_tensors(
            RERANKER, {n: torch.tensor(array).contiguous() for n, array in arrays.items() if n not in ATTRIBUTES}
        )

    def checkpoint(self) -> tuple[RunRecord, dict[str, Tensor]] | None:
        """The record travels inside the checkpoint, so a kill cannot leave the two out of step."""
        if not (self.folder / CHECKPOINT).exists():
            return None
        state = self.tensors(CHECKPOINT)
        with safe_open(self.folder / CHECKPOINT, "pt") as file:
            return RunRecord.model_validate_json(file.metadata()["record"]), state

    def sample(self) -> Windows:
        """Return made-up windows of the trained items."""
        return sample_of(self.record().card, self.network(), self.vocabulary())

    def network(self) -> Decoder:
        record = self.record()
        if not record.epochs:
            raise NownextError(f"The run {self.folder} has not finished an epoch. Train it with --resume.")
        network = self.content().network(record.settings, len(self.vocabulary().ids)).eval().requires_grad_(False)
        try:
            network.load_state_dict(self.tensors(WEIGHTS))
        except RuntimeError:
            raise self._broken(WEIGHTS) from None
        return network

    def model(self) -> TorchModel:
        """Return the model as its bundle would serve it."""
        record = self.record()
        network = self.network()
        if not record.finished:
            warn(f"the run {self.folder} is unfinished; this is its best epoch so far.")
        content = self.content()
        vocabulary = self.vocabulary().model_copy(update={"catalogue": self.catalogue()})
        model = as_served(record.card, network, vocabulary, content)
        if record.card.reranker is None:
            return model
        stage = record.card.reranker
        model = replace(model, ranker=self.ranker(record.settings) if stage.ranker else None)
        return model.with_second_stage({**self.reranker_arrays(), **content.for_second_stage(stage)})

    def ranker(self, settings: Settings) -> Ranker:
        try:
            return Ranker.with_weights(settings, self.tensors(RANKER))
        except (KeyError, RuntimeError):
            raise self._broken(RANKER) from None

    def _broken(self, name: str) -> NownextError:
        return NownextError(f"The run {self.folder} is broken: {name} is missing or damaged. Copy or train it again.")
