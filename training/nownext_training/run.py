"""A run: the folder that `train` writes, and the model in it."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from nownext_core.errors import NownextError
from nownext_core.model.card import ModelCard
from nownext_core.model.vocabulary import Vocabulary
from nownext_core.model.windows import Windows
from nownext_core.ranking.ranker import Encoded
from nownext_core.util.arrays import Floats
from nownext_core.util.folders import replaced_file
from nownext_core.util.formats import read_description
from nownext_core.util.progress import warn
from nownext_training.model.inputs import as_tensors
from nownext_training.model.network import Decoder
from nownext_training.semantic.ids import SemanticIds
from nownext_training.settings import Settings

FORMAT_VERSION = 1
RECORD = "run.json"
VOCABULARY = "items.json"
CODES = "codes.json"  # With semantic ids. It names their arrays.
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
SAMPLE = "sample.safetensors"  # Real windows, for the export's parity check.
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
    refit_epochs: int = 0

    @model_validator(mode="after")
    def _state_inputs(self) -> Self:
        self.card.inputs = self.settings.inputs  # The first release stated none.
        return self

    def best_epoch(self) -> EpochFigures:
        return max(self.epochs, key=lambda epoch: epoch.validation["ndcg@10"])


@dataclass
class TorchModel:
    """A network in PyTorch, in the form that evaluation takes."""

    card: ModelCard
    item_ids: Sequence[str]
    network: Decoder

    @torch.inference_mode()
    def scores(self, windows: Windows) -> Floats:
        outputs = self.network.answer(as_tensors(windows, self.network.output_norm.weight.device))
        scores = self.network.items.scores(outputs[0]).cpu().numpy()
        return Encoded(*(output.cpu().numpy() for output in outputs)).with_repeats(scores, windows)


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

    def semantic_ids(self) -> SemanticIds | None:
        if not self.record().settings.codebooks:
            return None
        try:
            files = CodeFiles.model_validate_json((self.folder / CODES).read_bytes())
        except (FileNotFoundError, ValidationError):
            raise self._broken(CODES) from None
        return SemanticIds.read(files, self._array)

    def write_semantic_ids(self, ids: SemanticIds) -> None:
        (self.folder / CODES).write_text(ids.files().model_dump_json(indent=2) + "\n", encoding="utf-8")
        ids.write(self.folder)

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

    def checkpoint(self) -> tuple[RunRecord, dict[str, Tensor]] | None:
        """The record travels inside the checkpoint, so a kill cannot leave the two out of step."""
        if not (self.folder / CHECKPOINT).exists():
            return None
        state = self.tensors(CHECKPOINT)
        with safe_open(self.folder / CHECKPOINT, "pt") as file:
            return RunRecord.model_validate_json(file.metadata()["record"]), state

    def sample(self) -> Windows:
        return Windows.from_inputs({name: part.numpy() for name, part in self.tensors(SAMPLE).items()})

    def model(self) -> TorchModel:
        record = self.record()
        if not record.finished:
            if not record.epochs:
                raise NownextError(f"The run {self.folder} has not finished an epoch. Train it with --resume.")
            warn(f"the run {self.folder} is unfinished; this is its best epoch so far.")
        item_ids = self.vocabulary().ids
        network = Decoder(record.settings, self.semantic_ids() or len(item_ids)).eval().requires_grad_(False)
        try:
            network.load_state_dict(self.tensors(WEIGHTS))
        except RuntimeError:
            raise self._broken(WEIGHTS) from None
        return TorchModel(record.card, item_ids, network)

    def _broken(self, name: str) -> NownextError:
        return NownextError(f"The run {self.folder} is broken: {name} is missing or damaged. Copy or train it again.")
