import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from nownext.commands.options import AsJson, LogPath, reads_log
from nownext.workflows import evaluate_model
from nownext_core.logs.options import LogOptions


@reads_log
def evaluate(
    model: Annotated[Path, typer.Argument(metavar="RUN_OR_BUNDLE")],
    log: LogPath,
    as_json: AsJson = False,
    *,
    log_options: LogOptions,
) -> None:
    """Rank the whole catalogue for each test case of a log."""
    figures = evaluate_model(model, log, log_options)
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        print_figures(figures)


def print_figures(figures: dict[str, Any]) -> None:
    protocol = figures["protocol"]
    seen = "left out" if protocol["exclude_seen"] else "kept"
    print(f"Test figures: {protocol['split']}, ties {protocol['ties']}, seen items {seen}")
    keys = [key for key in figures if "@" in key]
    rows = {"model": figures, "model, later cases": figures["later"], **figures["baselines"]}
    print_table(
        ("", *(key.upper() for key in keys), "cases"),
        (
            [name, *(f"{row[key]:.4f}" if key in row else "" for key in keys), f"{row['cases']:,}"]
            for name, row in rows.items()
        ),
    )


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(width=200, markup=False, highlight=False).print(table)
