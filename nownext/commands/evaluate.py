import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from nownext.commands.options import AsJson, LogPath, PathOrUrl, reads_log
from nownext.workflows import evaluate_model
from nownext_core.evaluation.against import WORSE_STATUS, describe
from nownext_core.logs.options import LogOptions
from nownext_core.util.progress import printable_line
from nownext_core.util.urls import location

_PARTS = {"repeat": "repeats", "new": "new to the user", "born_after_training": "items born after training"}


@reads_log
def evaluate(
    model: Annotated[PathOrUrl, typer.Argument(metavar="RUN_OR_BUNDLE", parser=location)],
    log: LogPath,
    as_json: AsJson = False,
    against: Annotated[
        PathOrUrl | None,
        typer.Option(
            metavar="LIVE", parser=location, help="Judge it against this model, on events that are new to both."
        ),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="The first of those.  [default: after both models' logs]")
    ] = None,
    fail_if_worse: Annotated[
        bool, typer.Option("--fail-if-worse", help="Exit with 3 if the verdict is worse.")
    ] = False,
    *,
    log_options: LogOptions,
) -> None:
    """Rank the whole catalogue for each test case of a log."""
    figures = evaluate_model(model, log, log_options, against, since)
    if as_json:
        print(json.dumps(figures, indent=2))
    elif against:
        _print_comparison(figures, str(model))
    else:
        print_figures(figures)
    if fail_if_worse and figures.get("verdict", {}).get("result") == "worse":
        raise typer.Exit(WORSE_STATUS)


def _print_comparison(figures: dict[str, Any], name: str) -> None:
    keys, verdict = [key for key in figures if "@" in key], figures["verdict"]
    print(f"{figures['cases']:,} cases from {figures['since']} on")
    rows = (name, figures), (verdict["against"], figures["against"])
    print_table(("", *(key.upper() for key in keys)), ([n, *(f"{row[key]:.4f}" for key in keys)] for n, row in rows))
    print(printable_line(describe(verdict)))


def print_figures(figures: dict[str, Any]) -> None:
    protocol = figures["protocol"]
    seen = "left out" if protocol["exclude_seen"] else "kept"
    print(f"Test figures: {protocol['split']}, ties {protocol['ties']}, seen items {seen}")
    keys = [key for key in figures if "@" in key]
    parts = {label: figures.get(key) for key, label in _PARTS.items()}
    parts |= {f"type {name}": part for name, part in figures.get("by_type", {}).items()}
    # A part that has none of the cases, or all, says nothing more.
    shown = {f"model, {label}": part for label, part in parts.items() if part and 0 < part["cases"] < figures["cases"]}
    rows = {"model": figures, "model, later cases": figures["later"], **shown, **figures["baselines"]}
    if (discovery := figures.get("discovery")) and discovery["cases"]:
        rows |= {"own items left out: model": discovery, "own items left out: live_popular": discovery["live_popular"]}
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
        table.add_row(*map(printable_line, row))
    Console(width=200, markup=False, highlight=False, emoji=False).print(table)
