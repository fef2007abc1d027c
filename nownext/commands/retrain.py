import re
from pathlib import Path
from typing import Annotated

import typer

from nownext.commands.options import JournalPlace, NoJournal, PathOrUrl, StoreUrl, reads_items
from nownext.train_flags import DeviceName
from nownext_core.api.fields import NAME_PATTERN
from nownext_core.data.times import SECOND, parse_duration
from nownext_core.errors import NownextError
from nownext_core.evaluation.against import WORSE_STATUS
from nownext_core.logs.options import ItemOptions
from nownext_core.util.progress import printable_line
from nownext_core.util.urls import location
from nownext_service.settings import DEFAULT_JOURNAL
from nownext_service.store import DEFAULT_STORE, open_store


@reads_items
def retrain(
    model: Annotated[list[str], typer.Option(metavar="NAME", help="A model that is served. Repeat it for more.")],
    models_dir: Annotated[
        PathOrUrl,
        typer.Option(metavar="DIR", parser=location, envvar="NOWNEXT_MODELS_DIR", help="The one that the servers use."),
    ],
    store: StoreUrl = DEFAULT_STORE,
    journal: JournalPlace = DEFAULT_JOURNAL,
    no_journal: NoJournal = False,
    items: Annotated[
        PathOrUrl | None,
        typer.Option(
            metavar="FILE", parser=location, envvar="NOWNEXT_RETRAIN_ITEMS", help="[default: the items in the store]"
        ),
    ] = None,
    every: Annotated[str | None, typer.Option(metavar="DURATION", help="Keep running, and retrain so often.")] = None,
    history: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Use only so much of the newest events.  [default: all]")
    ] = None,
    afresh: Annotated[bool, typer.Option("--afresh", hidden=True, help="Every run does this.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Train and judge, but change nothing.")] = False,
    device: DeviceName = "cpu",
    *,
    item_options: ItemOptions,
) -> None:
    """Train a new model on the store's and the journal's events, and swap it in once they show that it is not worse."""
    from nownext.retraining.rounds import Retrainer
    from nownext.retraining.schedule import run_for_ever
    from nownext_service.journal.ownership import Journals

    interval = None if every is None else duration_of("--every", every)
    period = None if history is None else duration_of("--history", history)
    if wrong := [name for name in model if not re.fullmatch(NAME_PATTERN, name)]:
        raise NownextError(f"--model takes the name of a served model, and {wrong[0]!r} cannot be one.")
    if isinstance(models_dir, Path) and not models_dir.is_dir():
        raise NownextError(f"--models-dir {models_dir} is not a folder.")
    if interval and dry_run:
        raise NownextError("--dry-run is for one run. Leave out --every.")
    open_store(store)
    retrainer = Retrainer(
        store, models_dir, items, item_options, period, dry_run, device, None if no_journal else Journals(journal)
    )
    if interval:
        run_for_ever(retrainer, model, interval)
    results = [retrainer.run(name) for name in model]
    for name, result in zip(model, results, strict=True):
        if result.result != "failed":
            outcome = f"{result.bundle} is live" if result.bundle else result.result
            print(printable_line(f"{name}: {outcome}. {result.reason}"))
    if failed := [f"{name}: {r.reason}" for name, r in zip(model, results, strict=True) if r.result == "failed"]:
        raise NownextError("\n".join(failed))
    if any(result.result == "worse" for result in results):
        raise typer.Exit(WORSE_STATUS)


def duration_of(flag: str, text: str) -> int:
    try:
        duration = parse_duration(text)
    except ValueError as error:
        raise NownextError(f"{flag}: {error}.") from None
    if duration < SECOND:
        raise NownextError(f"{flag} must be 1s or more.")
    return duration
