from pathlib import Path
from typing import Annotated

import typer

from nownext.commands import train
from nownext.commands.evaluate import print_table
from nownext.commands.options import ItemsPath, LogPath, NegativeTypes, TargetTypes, Types, reads_items, reads_log
from nownext.workflows import listed, open_items, open_log
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.util.folders import require_local
from nownext_core.util.progress import say


@reads_items
@reads_log
def compare(
    log: LogPath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the runs and the report. Run it again to resume.")],
    encodings: Annotated[
        str, typer.Option(metavar="A,B,...", help="Each runs without request context, unless it ends in +context.")
    ] = "index-rope,index-rope+context,torope-split-dim,rote",
    seeds: Annotated[int, typer.Option(min=1, max=100)] = 3,
    control: Annotated[str | None, typer.Option(metavar="NAME", help="[default: index-rope, or the first]")] = None,
    preset: train.Preset = None,
    config: train.Config = None,
    items: ItemsPath = None,
    text_model: train.TextModel = None,
    epochs: train.Epochs = None,
    split: train.SplitOption = None,
    ties: train.TiesOption = None,
    types: Types = None,
    target_types: TargetTypes = None,
    negative_types: NegativeTypes = None,
    exclude_seen: train.ExcludeSeen = None,
    stamp: train.StampOption = None,
    device: train.DeviceName = "cpu",
    *,
    log_options: LogOptions,
    item_options: ItemOptions,
) -> None:
    """Train each encoding under each seed, and report which differences are real."""
    from nownext_training.comparison import comparison, report
    from nownext_training.hardware import Hardware, find_device
    from nownext_training.setup.job import JobSpec
    from nownext_training.setup.planning import gather_choices, uses_codes

    names = listed(encodings) or []
    control = comparison.choose_control(names, control)
    protocol = {"split": split, "ties": ties, "types": listed(types), "exclude_seen": exclude_seen, "stamp": stamp}
    protocol |= {"target_types": listed(target_types), "negative_types": listed(negative_types)}
    choices = gather_choices(preset, config, {**protocol, "epochs": epochs, "text_model": text_model})
    hardware, item_options = Hardware(find_device(device)), item_options.or_charset(log_options.charset)
    require_local(out)
    events = open_log(log, log_options)
    item_file = open_items(items, item_options, events, content=uses_codes(choices))
    spec = JobSpec(events, log_options, choices, item_file, device=str(hardware.device))
    flags = log_options.as_flags() | ({"--items": str(items), **item_options.as_flags()} if items else {})
    load = [str(log), *(word for pair in flags.items() for word in pair)]
    summary = comparison.compare(spec, names, control, seeds, out, hardware, load)
    say(f"\nWrote {out / comparison.REPORT} and {out / comparison.FIGURES}\n")
    print_table(report.COLUMNS, report.table_rows(summary))
    print(f"\n{summary['verdict']}\n\nTo test the best two online:", *summary["commands"], sep="\n")
