"""Writing a bundle, whole and checked or not at all."""

import copy
import shutil
from pathlib import Path

import numpy as np
import torch

from nownext_core.bundle import Bundle
from nownext_core.errors import NownextError
from nownext_core.folders import new_folder
from nownext_core.manifest import Manifest, write_manifest
from nownext_core.progress import console, say
from nownext_export.graph import write_encoder
from nownext_export.parity import TOLERANCE, check_parity
from nownext_training.run import VOCABULARY, Run

MAX_GRAPH_BYTES = 2**31 - 2**24  # Protocol Buffers' limit, less room for the graph's own nodes.


def export(run: Run, folder: Path) -> Manifest:
    model, sample = run.model(), run.sample()
    if sum(weight.nbytes for weight in model.network.parameters()) > MAX_GRAPH_BYTES:
        raise NownextError("The weights exceed a graph's limit of 2 GiB. Train with a smaller width or fewer items.")
    manifest = Manifest(**dict(model.card))
    with new_folder(folder) as draft, console.status("Exporting"):
        write_encoder(copy.deepcopy(model.network), draft / manifest.graphs.encoder)
        np.save(draft / manifest.scorer.vectors, model.network.items.weight.numpy())
        shutil.copyfile(run.folder / VOCABULARY, draft / manifest.items)
        write_manifest(draft, manifest)
        bundle = Bundle(draft, threads=torch.get_num_threads())
        difference = check_parity(model.network, bundle, sample)
    say(f"The graph and PyTorch differ by at most {difference:.1e} on real histories (the limit is {TOLERANCE:g}).")
    return bundle.card
