from pathlib import Path
from typing import Annotated

import typer

from nownext.commands.evaluate import print_figures
from nownext.commands.options import ItemsPath, LogPath, NegativeTypes, TargetTypes, Types, reads_items, reads_log
from nownext.workflows import listed, train_model
from nownext_core.data.splits import SplitKind, Ties
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.model.card import Stamp
from nownext_core.util.progress import say

Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help="tiny, small (the default), sasrec, gpt2, or rpg for semantic ids.")
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in TOML.")]
Epochs = Annotated[int | None, typer.Option(help="The most epochs; validation may stop it sooner.")]
SplitOption = Annotated[SplitKind | None, typer.Option(help="What is held out.  [default: time]")]
TiesOption = Annotated[Ties | None, typer.Option(help="How to treat events at one time.  [default: from the log]")]
ExcludeSeen = Annotated[
    bool | None,
    typer.Option("--exclude-seen/--keep-seen", help="Leave a user's own items out.  [default: from the log]"),
]
StampOption = Annotated[Stamp | None, typer.Option(help="The time that a query carries.  [default: request]")]
TextModel = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Embed the items with this sentence-transformers model.  [rpg: all-MiniLM-L6-v2]"
    ),
]
DeviceName = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda or cuda:N.")]


@reads_items
@reads_log
def train(
    log: LogPath,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.")],
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="[default: torope-split-dim]")] = None,
    preset: Preset = None,
    config: Config = None,
    items: ItemsPath = None,
    text_model: TextModel = None,
    epochs: Epochs = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
    split: SplitOption = None,
    ties: TiesOption = None,
    types: Types = None,
    target_types: TargetTypes = None,
    negative_types: NegativeTypes = None,
    trends: Annotated[
        bool | None,
        typer.Option(
            help="Use live counts of what everyone does, new items too.  [default: on, but for --stamp event]"
        ),
    ] = None,
    habits: Annotated[
        bool | None, typer.Option(help="Use how often and when a user met each item.  [default: from the log]")
    ] = None,
    attributes: Annotated[bool | None, typer.Option(help="Learn from --items.  [default: on]")] = None,
    local_time: Annotated[
        bool | None, typer.Option(help="Follow the user's clock.  [default: on, if the log has time zones]")
    ] = None,
    exclude_seen: ExcludeSeen = None,
    stamp: StampOption = None,
    context: Annotated[
        bool | None, typer.Option("--context/--no-context", help="Embed the request's gap, hour and weekday.")
    ] = None,
    resolution: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Floor times to this, such as 1d.  [default: from the log]"),
    ] = None,
    device: DeviceName = "cpu",
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint in RUN.")] = False,
    earlier_run: Annotated[
        Path | None, typer.Option("--from", metavar="RUN", help="Start from this run's weights.")
    ] = None,
    refit: Annotated[
        bool | None, typer.Option(help="Then learn the held-out events too.  [default: on, with a split by time]")
    ] = None,
    *,
    log_options: LogOptions,
    item_options: ItemOptions,
) -> None:
    """Train a model on a log."""
    flags = {
        "encoding": encoding,
        "text_model": text_model,
        "epochs": epochs,
        "seed": seed,
        "split": split,
        "ties": ties,
        "types": listed(types),
        "target_types": listed(target_types),
        "negative_types": listed(negative_types),
        "trends": trends,
        "habits": habits,
        "attributes": attributes,
        "local_time": local_time,
        "exclude_seen": exclude_seen,
        "stamp": stamp,
        "context": context,
        "resolution": resolution,
        "refit": refit,
    }
    record = train_model(
        log,
        out,
        log_options,
        flags,
        preset=preset,
        config=config,
        items=items,
        item_options=item_options,
        earlier_run=earlier_run,
        device=device,
        resume=resume,
    )
    if record:
        if record.card.metrics:
            print_figures(record.card.metrics)
        learned = " and refitted on every event" if record.card.refit else ""
        say(f"Wrote {out}, from epoch {record.best_epoch().epoch}{learned}. Next: nownext export {out} --out BUNDLE")
