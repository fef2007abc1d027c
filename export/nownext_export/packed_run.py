"""A copy of the run inside its bundle, so that `retrain` can go on from any bundle that serves."""

import io
import zipfile
from pathlib import Path

from nownext_core.bundle.manifest import read_checked, read_manifest
from nownext_training.run import CHECKPOINT, PLOT, RECORD, Run

PACKED_RUN = "run.zip"
_LEFT_OUT = (
    CHECKPOINT,
    PLOT,
    RECORD,
    "sample.safetensors",
)  # In runs of formats 1 and 2, the last holds real histories.
_PARTS = (".json", ".npy", ".safetensors", ".gz")


def pack_run(run: Run, folder: Path) -> None:
    """Without times, so that the same model gives the same bundle."""
    record = run.record()
    record.finished = True
    for epoch in record.epochs:
        epoch.seconds = 0
    with zipfile.ZipFile(folder / PACKED_RUN, "w") as archive:
        archive.writestr(zipfile.ZipInfo(RECORD), record.model_dump_json())
        for file in sorted(run.folder.iterdir()):
            if file.is_file() and file.suffix in _PARTS and file.name not in _LEFT_OUT and file.name[0] != ".":
                archive.writestr(zipfile.ZipInfo(file.name), file.read_bytes())


def unpack_run(bundle: Path, folder: Path) -> Run | None:
    """None for a bundle of format 1."""
    manifest = read_manifest(bundle)
    if PACKED_RUN not in manifest.checksums:
        return None
    with zipfile.ZipFile(io.BytesIO(read_checked(bundle, manifest, PACKED_RUN))) as archive:
        archive.extractall(folder)
    return Run(folder)
