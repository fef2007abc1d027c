"""The steps that the commands and the Python API share. Each imports what it needs late, and tells its progress."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nownext.train_flags import TrainFlags
from nownext_core.bundle.manifest import MANIFEST
from nownext_core.bundle.transfer import local_bundle
from nownext_core.data.catalogue import Catalogue, attribute_types
from nownext_core.data.fields import TIMEZONE
from nownext_core.data.log import Log
from nownext_core.data.times import parse_time
from nownext_core.errors import NownextError
from nownext_core.evaluation import against, evaluator
from nownext_core.evaluation.replay import Model
from nownext_core.evaluation.verdict import announce
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.model.card import ModelCard
from nownext_core.model.schema import OFFSETS
from nownext_core.util.disk import temporary_folder
from nownext_core.util.folders import require_unused
from nownext_core.util.progress import console, counted, say, warn, working
from nownext_core.util.urls import Location, Url

if TYPE_CHECKING:  # These load DuckDB and PyTorch, which are slow to import.
    from nownext_core.logs.frames import Data
    from nownext_core.logs.items import ItemFile
    from nownext_training.run import RunRecord


def open_log(data: Data, options: LogOptions, describe: bool = True, recorded: LogOptions | None = None) -> Log:
    from nownext_core.logs.frames import name_of
    from nownext_core.logs.reader import read_log

    with working("Reading the log"), _as_plain_log(data) as plain:
        log = read_log(plain, options, recorded)
    if describe:
        say(f"{name_of(data)}: {log.describe()}")
    return log


@contextmanager
def _as_plain_log(data: Data) -> Iterator[Data]:
    """Yield the data as it is, or for a journal a file of its events, with merges and erasures applied."""
    from nownext_service.journal.ownership import Journals, is_journal
    from nownext_service.journal.training import write_log

    if not (isinstance(data, Location) and is_journal(data)):
        yield data
        return
    with temporary_folder() as folder:
        file = Path(folder, "journal.parquet")
        if not write_log(Journals(data).newest(), file):
            raise NownextError(f"The journal in {data} has no events.")
        yield file


def open_items(
    data: Data | None,
    options: ItemOptions,
    known: Log | Collection[str],
    content: bool = False,
    stored: Catalogue | None = None,
) -> ItemFile:
    """With `content`, also the texts or vectors that semantic ids are made from."""
    from nownext_core.logs.frames import name_of
    from nownext_core.logs.items import ItemFile, read_items

    if data is None:
        if content:
            raise NownextError("Semantic ids need --items FILE, with each item's title, text or vector.")
        return ItemFile()
    with working("Reading the items"):
        file, reading = read_items(data, options, content, stored, known)
    say(reading.describe(f"{name_of(data)}: {counted(len(file.catalogue), 'item')}"))
    if found := attribute_types(file.catalogue):
        say("Attributes: " + ", ".join(f"{name} ({kind})" for name, kind in found.items()))
    return file


def train_model(
    events: Data, out: Path, flags: TrainFlags, log_options: LogOptions, item_options: ItemOptions
) -> RunRecord | None:
    """Train a model and write its run. Under torchrun, only the first process gets the record."""
    from nownext_training.fit.trainer import train
    from nownext_training.hardware import claim_hardware, find_device
    from nownext_training.run import RECORD, Run
    from nownext_training.setup.job import JobSpec, plan_job
    from nownext_training.setup.planning import resuming, uses_codes

    choices = flags.choices()
    if not (flags.resume and (out / RECORD).exists()):
        require_unused(out)
    else:
        choices = resuming(Run(out).record().settings, choices)
    semantic = uses_codes(choices, Run(flags.from_).record().settings if flags.from_ else None)
    with claim_hardware(find_device(flags.device)) as hardware:
        console.quiet = not hardware.leads
        log = open_log(events, log_options)
        item_file = open_items(flags.items, item_options.or_charset(log_options.charset), log, content=semantic)
        spec = JobSpec(log, log_options, choices, item_file, flags.from_, str(hardware.device))
        record = train(plan_job(spec), out, hardware, flags.resume)
    return record if hardware.leads else None


def evaluate_model(
    folder: Location, events: Data, log_options: LogOptions, live_folder: Location | None = None, since: object = None
) -> dict[str, Any]:
    """The test figures of a run or a bundle. The log is read as in training, but for the options given."""
    if live_folder:
        return _evaluate_against(folder, live_folder, events, log_options, since)
    if since is not None:
        raise NownextError("--since goes with --against.")
    model = _open_model(folder)
    log = open_log(events, log_options, recorded=model.card.log_options)
    _require_timezones(model.card, log, log_options)
    figures = evaluator.reported_figures(model, log)
    announce(model.card, figures)
    return figures


def _evaluate_against(
    folder: Location, live_folder: Location, events: Data, log_options: LogOptions, since: object
) -> dict[str, Any]:
    """Two runs or bundles on the same cases. `since` is a time in any form that HTTP takes, or a date in UTC."""
    try:
        is_date = isinstance(since, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", since)
        start = None if since is None else parse_time(f"{since}T00:00Z" if is_date else since)
    except ValueError as error:
        raise NownextError(f"--since {error}.") from None
    new, live = _open_model(folder), _open_model(live_folder)
    start = against.first_fair_time(new.card, live.card, start)
    log = open_log(events, log_options, recorded=new.card.log_options)
    for model in (new, live):
        _require_timezones(model.card, log, log_options)
    return against.compare_models(new, live, log, start, str(live_folder))


def _require_timezones(card: ModelCard, log: Log, given: LogOptions) -> None:
    """Stop or warn if a model reads local time, and the log has no zones. Format 2 did not record their column."""
    if OFFSETS not in card.inputs.events or card.had_timezones is False:
        return
    if TIMEZONE in log.optional or given.column_of(TIMEZONE) == "":
        return
    problem = "model reads local time, and no column of the log gives time zones. Name one with --timezone-col"
    is_own_log = int(log.times.max()) == card.newest_event
    if is_own_log and card.inputs.timezone == "UTC":
        raise NownextError(f"This {problem}, as in training. To go without, pass --timezone-col ''.")
    warn(f"this {problem}, or every event counts as in {card.inputs.timezone}.")


def _open_model(folder: Location) -> Model:
    if isinstance(folder, Url) or (folder / MANIFEST).exists():
        from nownext_core.bundle.bundle import Bundle

        with local_bundle(folder) as local:
            return Bundle(local, threads=min(os.cpu_count() or 1, 4))
    if (folder / "run.json").exists():
        from nownext_training.run import Run

        return Run(folder).model()
    cause = f"it has neither run.json nor {MANIFEST}" if folder.is_dir() else "there is no such folder"
    raise NownextError(f"{folder} is not a run or a bundle: {cause}.")
