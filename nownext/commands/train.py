from pathlib import Path
from typing import Annotated

import typer

from nownext.commands.evaluate import print_figures
from nownext.commands.options import LogPath, reads_items, reads_log, takes_train_flags
from nownext.train_flags import TrainFlags
from nownext.workflows import train_model
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.util.progress import say


@reads_items
@reads_log
@takes_train_flags()
def train(
    log: LogPath,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.")],
    *,
    flags: TrainFlags,
    log_options: LogOptions,
    item_options: ItemOptions,
) -> None:
    """Train a model on a log."""
    if record := train_model(log, out, flags, log_options, item_options):
        if record.card.metrics:
            print_figures(record.card.metrics)
        learned = " and refitted on every event" if record.card.refit else ""
        say(f"Wrote {out}, from epoch {record.best_epoch().epoch}{learned}. Next: nownext export {out} --out BUNDLE")
