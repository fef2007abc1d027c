"""Writing a bundle, whole and checked or not at all."""

import copy
import shutil
from pathlib import Path

import numpy as np
import torch

from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import (
    MANIFEST,
    ExactScorerFiles,
    Manifest,
    ScorerFiles,
    SemanticScorerFiles,
    read_manifest,
    reranker_file,
    write_manifest,
)
from nownext_core.errors import NownextError
from nownext_core.evaluation.verdict import announce
from nownext_core.model.complements import Complements
from nownext_core.model.vocabulary import Vocabulary
from nownext_core.model.windows import Windows
from nownext_core.util.folders import new_folder
from nownext_core.util.progress import say, working
from nownext_export import quantization
from nownext_export.attributes import write_attributes
from nownext_export.graph import write_encoder, write_ranker
from nownext_export.index import FEWEST_ITEMS_FOR_AN_INDEX, index_for
from nownext_export.packed_run import pack_run
from nownext_export.parity import TOLERANCE, check_parity, made_up_inputs
from nownext_training.run import Run
from nownext_training.torch_model import TorchModel
from nownext_training.untrained import ByAttributes, ByCodes, encode

MAX_GRAPH_BYTES = 2**31 - 2**24  # Protocol Buffers' limit, less room for the graph's own nodes.


def export(
    run: Run, folder: Path, quantize: bool = False, index: bool | None = None, boost: float | None = None
) -> Manifest:
    """Without `index`, the catalogue's size decides. `boost` replaces the run's own new-item boost."""
    model, sample = run.model(), run.sample()
    if sum(weight.nbytes for weight in model.network.parameters()) > MAX_GRAPH_BYTES:
        raise NownextError("The weights exceed a graph's limit of 2 GiB. Train with a smaller width or fewer items.")
    if quantize:
        quantization.require_worthwhile(model.network.settings.width)
    semantic_ids, attributes, untrained_ids = run.content()
    if semantic_ids and index:
        raise NownextError("--index is for models that know items by id. This one has codes, and scores all by those.")
    manifest = Manifest(**dict(model.card))
    with new_folder(folder) as draft, working("Exporting"):
        write_encoder(copy.deepcopy(model.network), draft / manifest.graphs.encoder)
        if model.ranker:
            inputs = made_up_inputs(model.ranker, sample)
            write_ranker(copy.deepcopy(model.ranker), inputs, draft / manifest.graphs.ranker)
        popularity = run.vocabulary().popularity + [0.0] * len(untrained_ids)
        Vocabulary(ids=model.item_ids, popularity=popularity, catalogue=run.catalogue()).write(draft / manifest.items)
        for name in Complements.files():
            if (run.folder / name).exists():
                shutil.copyfile(run.folder / name, draft / name)
        manifest.scorer = _write_scorer(model, sample, index, draft)
        manifest.scorer.added = len(untrained_ids)
        manifest.scorer.exposure = boost or manifest.scorer.exposure
        for name, array in model.reranker.arrays.items() if model.reranker else ():
            np.save(draft / reranker_file(name), array)
        if attributes:
            write_attributes(attributes, model.network, draft)
        pack_run(run, draft)
        difference = check_parity(model, _sealed(draft, manifest), sample)
        say(f"The graph and PyTorch differ by at most {difference:.1e} (the limit is {TOLERANCE:g}).")
        if quantize:
            quantization.quantize(draft / manifest.graphs.encoder)
            manifest.quantized = True
            agreement = quantization.check_agreement(model, _sealed(draft, manifest), sample)
            say(f"Quantized, it keeps {agreement:.1%} of its top ten.")
    announce(manifest, manifest.metrics)
    return read_manifest(folder)


def _write_scorer(model: TorchModel, sample: Windows, index: bool | None, folder: Path) -> ScorerFiles:
    scorer = model.scorer
    if isinstance(scorer, ByCodes):
        per_codebook = model.network.settings.code_heads
        files = SemanticScorerFiles(
            **dict(scorer.ids.files()), per_codebook=per_codebook, bars=scorer.calibration_points, exposure=scorer.boost
        )
        np.save(folder / files.vectors, scorer.code_vectors)
        scorer.ids.write(folder)
        return files
    vectors = scorer.vectors if isinstance(scorer, ByAttributes) else model.network.items.weight.numpy()
    np.save(folder / ExactScorerFiles().vectors, vectors)
    if len(vectors) >= FEWEST_ITEMS_FOR_AN_INDEX if index is None else index:
        return index_for(vectors, encode(model.network, sample).user_vectors, folder)
    return ExactScorerFiles()


def _sealed(folder: Path, manifest: Manifest) -> Bundle:
    (folder / MANIFEST).unlink(missing_ok=True)
    write_manifest(folder, manifest)
    return Bundle(folder, threads=torch.get_num_threads())
