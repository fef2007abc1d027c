import asyncio
import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nownext.commands.load import report_load
from nownext.commands.namespaces import Namespace
from nownext.commands.options import (
    Command,
    NoJournal,
    PathOrUrl,
    journal_place,
    reads_items,
    reads_log,
    with_parameters,
)
from nownext.commands.retrain import duration_of
from nownext.commands.serve import serve_settings
from nownext.workflows import open_log
from nownext_core.bundle.manifest import MANIFEST
from nownext_core.data.log import Log
from nownext_core.data.profile import profile_log
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.util.folders import require_local
from nownext_core.util.memory import release_freed_memory
from nownext_core.util.progress import counted
from nownext_core.util.urls import Location, location
from nownext_service.store import open_store
from nownext_service.store.namespaces import SQLITE, folder_in, store_in

if TYPE_CHECKING:
    from nownext_service.journal.ownership import Journals

_MODEL = "main"
# `up` sets these itself, and takes every other flag of `serve`.
_SET_BY_UP = {
    *("model", "weight", "models_dir", "download_dir", "download_mb"),
    *("store", "journal", "no_journal", "journal_spool"),
}


def _with_flags_of_serve(command: Command) -> Command:
    own = [one for one in inspect.signature(command).parameters.values() if one.kind != one.VAR_KEYWORD]
    theirs = [one for one in inspect.signature(serve_settings).parameters.values() if one.name not in _SET_BY_UP]
    return with_parameters(command, [*own, *(one.replace(kind=one.KEYWORD_ONLY) for one in theirs)])


@reads_items
@reads_log
@_with_flags_of_serve
def up(
    log: Annotated[
        PathOrUrl | None,
        typer.Argument(
            metavar="LOG", parser=location, envvar="NOWNEXT_LOG", help="Your events so far.  [default: none]"
        ),
    ] = None,
    items: Annotated[
        PathOrUrl | None, typer.Option(metavar="FILE", parser=location, envvar="NOWNEXT_ITEMS", help="Your catalogue.")
    ] = None,
    folder: Annotated[
        Path, typer.Option("--dir", metavar="DIR", envvar="NOWNEXT_DIR", help="Where it keeps all that it makes.")
    ] = Path("nownext-data"),
    store: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="NOWNEXT_STORE", help="A Redis URL.  [default: sqlite:///DIR/nownext.db]"),
    ] = None,
    namespace: Namespace = None,
    journal: Annotated[
        PathOrUrl | None,
        typer.Option(
            metavar="FOLDER_OR_URL", parser=journal_place, envvar="NOWNEXT_JOURNAL", help="[default: DIR/journal]"
        ),
    ] = None,
    no_journal: NoJournal = False,
    every: Annotated[str, typer.Option(metavar="DURATION", envvar="NOWNEXT_EVERY", help="Retrain so often.")] = "24h",
    train_device: Annotated[
        str, typer.Option(metavar="NAME", envvar="NOWNEXT_TRAIN_DEVICE", help="cpu, cuda or cuda:N.")
    ] = "cpu",
    or_demo: Annotated[
        bool, typer.Option("--or-demo", help="Serve the demo's made-up shop until you give files of your own.")
    ] = False,
    *,
    log_options: LogOptions,
    item_options: ItemOptions,
    **flags_of_serve: Any,
) -> None:
    """Load your files, serve at once, and train in the background every day. A restart goes on where it was."""
    from nownext.demo.preparation import SHOP_LOG, prepare
    from nownext.demo.stocking import holds_users_data, make_room, recover
    from nownext.retraining.background import BackgroundRetraining
    from nownext.retraining.rounds import Retrainer
    from nownext_core.bundle.starter import write_starter
    from nownext_service import server
    from nownext_service.journal.ownership import Journals

    # A wrong flag or a taken port should not come to light only after the load.
    interval = duration_of("--every", every)
    require_local(folder)
    folder = folder.expanduser().absolute()
    models_dir = folder_in(namespace, folder / "bundles")
    models_dir.mkdir(parents=True, exist_ok=True)
    starter = models_dir / "starter"
    settings = serve_settings(
        model=[f"{_MODEL}={starter}"],
        models_dir=models_dir,
        store=store_in(namespace, store or f"{SQLITE}{folder / 'nownext.db'}"),
        journal=folder_in(namespace, journal or folder / "journal"),
        no_journal=no_journal,
        journal_spool=folder_in(namespace, folder / "journal"),
        **flags_of_serve,
    )
    server.require_valid(settings)
    server.listen(settings.host, settings.port).close()
    journals = Journals(settings.journal, settings.journal_spool) if settings.journal else None

    has_files = log is not None or items is not None
    if or_demo and journals:
        asyncio.run(recover(settings.store, journals))
    if or_demo and not has_files and not asyncio.run(holds_users_data(settings.store, folder / SHOP_LOG)):
        shop = prepare(folder, None, None, LogOptions(), ItemOptions(), settings.store, settings.journal, train_device)
        settings = settings.model_copy(update={"models": shop.bundles, "weights": {}})
    else:
        if has_files:
            asyncio.run(make_room(settings.store, folder / SHOP_LOG, set_aside=or_demo))
        events = open_log(log, log_options) if log else None
        asyncio.run(_load(settings.store, journals, events, items, item_options.or_charset(log_options.charset)))
        # It is never written again, because a changed --model would take the trained model's place.
        if not (starter / MANIFEST).exists():
            exclude_seen = events is not None and profile_log(events).exclude_seen
            write_starter(starter, exclude_seen=exclude_seen, log_options=log_options)
        del events  # This function runs for as long as the server.
    release_freed_memory()

    retrainer = Retrainer(settings.store, models_dir, device=train_device, journals=journals)
    retraining = BackgroundRetraining(retrainer, list(settings.models), interval)

    def listening(url: str) -> None:
        print(f"Serving on {url}, where the console is too. Ctrl-C stops it.", flush=True)
        retraining.start()

    try:
        server.serve(settings, listening)
    finally:
        retraining.stop()


async def _load(
    url: str, journals: "Journals | None", log: Log | None, items: Location | None, item_options: ItemOptions
) -> None:
    from nownext.loaded_files import load_changed_items, load_changed_log

    async with open_store(url) as store:
        records = await load_changed_items(store, items, item_options, log) if items else 0
        if log and (loaded := await load_changed_log(store, log, journals, _MODEL)):
            report_load(loaded, records, await store.current_cap())
        elif records:
            print(f"Loaded {counted(records, 'item record')}.")
        elif log or items:
            print("The store has these files already.")
