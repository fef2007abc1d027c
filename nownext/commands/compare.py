from pathlib import Path
from typing import Annotated

import typer

from nownext.commands.evaluate import print_table
from nownext.commands.options import LogPath, reads_items, reads_log, takes_train_flags
from nownext.train_flags import TrainFlags, listed
from nownext.workflows import open_items, open_log
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.util.folders import require_local
from nownext_core.util.progress import say


@reads_items
@reads_log
@takes_train_flags(
    *("preset", "config", "items", "text_model", "epochs", "split", "ties"),
    *("types", "target_types", "negative_types", "exclude_seen", "stamp", "device"),
)
def compare(
    log: LogPath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the runs and the report. Run it again to resume.")],
    encodings: Annotated[
        str, typer.Option(metavar="A,B,...", help="Each runs without request context, unless it ends in +context.")
    ] = "index-rope,index-rope+context,torope-split-dim,rote",
    seeds: Annotated[int, typer.Option(min=1, max=100)] = 3,
    control: Annotated[str | None, typer.Option(metavar="NAME", help="[default: index-rope, or the first]")] = None,
    served: Annotated[
        bool, typer.Option("--served", help="Compare whole models, with their rankers, and not the networks alone.")
    ] = False,
    *,
    flags: TrainFlags,
    log_options: LogOptions,
    item_options: ItemOptions,
) -> None:
    """Train each encoding under each seed, and report which differences are real."""
    from nownext_training.comparison import comparison, report
    from nownext_training.hardware import Hardware, find_device
    from nownext_training.setup.job import JobSpec
    from nownext_training.setup.planning import NETWORK_ALONE, uses_codes

    names = listed(encodings) or []
    control = comparison.choose_control(names, control)
    choices = flags.choices() if served else NETWORK_ALONE | flags.choices()
    hardware = Hardware(find_device(flags.device))
    item_options = item_options.or_charset(log_options.charset)
    require_local(out)
    events = open_log(log, log_options)
    item_file = open_items(flags.items, item_options, events, content=uses_codes(choices))
    spec = JobSpec(events, log_options, choices, item_file, device=str(hardware.device))
    item_flags = {"--items": str(flags.items), **item_options.as_flags()} if flags.items else {}
    load = [str(log), *(word for pair in (log_options.as_flags() | item_flags).items() for word in pair)]
    summary = comparison.compare(spec, names, control, seeds, out, hardware, load)
    say(f"\nWrote {out / comparison.REPORT} and {out / comparison.FIGURES}\n")
    print_table(report.COLUMNS, report.table_rows(summary))
    print(f"\n{summary['verdict']}\n\nTo test the best two online:", *summary["commands"], sep="\n")
