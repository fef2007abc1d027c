from pathlib import Path
from typing import Annotated

import typer

from nownext.commands.options import BundleOut
from nownext_core.bundle.transfer import new_bundle


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN")],
    out: BundleOut,
    quantize: Annotated[bool, typer.Option("--quantize", help="Eight-bit weights, for a large model.")] = False,
    index: Annotated[
        bool | None,
        typer.Option(help="Score a shortlist, not every item. For id models.  [default: from 200,000 items]"),
    ] = None,
) -> None:
    """Turn a run into a bundle, which serves without PyTorch."""
    from nownext_export import exporter
    from nownext_training.run import Run

    with new_bundle(out) as folder:
        version = exporter.export(Run(run), folder, quantize, index).version
    print(f"Wrote {out}, version {version}")
