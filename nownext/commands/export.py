from pathlib import Path
from typing import Annotated

import typer


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN")],
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The folder to write.")],
    quantize: Annotated[bool, typer.Option("--quantize", help="Eight-bit weights, for a large model.")] = False,
    index: Annotated[
        bool | None,
        typer.Option(help="Score a shortlist, not every item. For id models.  [default: from 200,000 items]"),
    ] = None,
) -> None:
    """Turn a run into a bundle, which serves without PyTorch."""
    from nownext_export import exporter
    from nownext_training.run import Run

    print(f"Wrote {out}, version {exporter.export(Run(run), out, quantize, index).version}")
