import asyncio
import os
import threading
from pathlib import Path
from typing import Annotated

import typer

from nownext.commands.options import PathOrUrl, reads_items, reads_log
from nownext_core.errors import NownextError
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.util.folders import require_local
from nownext_core.util.urls import location
from nownext_service.store import open_store


@reads_items
@reads_log
def demo(
    data: Annotated[
        PathOrUrl | None,
        typer.Option(
            metavar="LOG",
            parser=location,
            envvar="NOWNEXT_DEMO_DATA",
            help="Your own log, instead of the made-up shop.",
        ),
    ] = None,
    items: Annotated[
        PathOrUrl | None,
        typer.Option(metavar="FILE", parser=location, envvar="NOWNEXT_DEMO_ITEMS", help="Item titles."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    folder: Annotated[Path, typer.Option("--dir", help="Where it keeps its models.")] = Path("nownext-demo"),
    store: Annotated[str | None, typer.Option(metavar="URL", help="[default: SQLite, beside the models]")] = None,
    journal: Annotated[
        PathOrUrl | None,
        typer.Option(metavar="FOLDER_OR_URL", parser=location, help="[default: beside the models]"),
    ] = None,
    serve: Annotated[
        bool, typer.Option(help="--no-serve stops after loading, with the bundles in DIR/bundles.")
    ] = True,
    visitors: Annotated[
        bool, typer.Option("--visitors", help="Send simulated visitors through an experiment, for the console.")
    ] = False,
    device: Annotated[str, typer.Option(metavar="NAME", envvar="NOWNEXT_DEMO_DEVICE", help="Where to train.")] = "cpu",
    *,
    log_options: LogOptions,
    item_options: ItemOptions,
) -> None:
    """Train two encodings on a made-up shop's log, and serve both."""
    from nownext.demo.preparation import SHOP_LOG, prepare
    from nownext.demo.stocking import holds_users_data, recover
    from nownext.demo.storefront import Storefront
    from nownext.demo.tour import show_lists, show_next_steps
    from nownext.demo.visitors import simulate
    from nownext_service import server
    from nownext_service.http.auth import ADMIN_KEY
    from nownext_service.journal.ownership import Journals
    from nownext_service.settings import ServeSettings

    # A taken port or a mistyped store should not come to light only after the training.
    require_local(folder)
    if serve:
        server.listen("127.0.0.1", port).close()
    if visitors and (store or not serve):
        raise NownextError(
            "--visitors writes made-up events to the demo's own store. Leave out --store and --no-serve."
        )
    if store:
        open_store(store)
    if store and journal:
        asyncio.run(recover(store, Journals(journal)))
    if store and data is None and asyncio.run(holds_users_data(store, folder / SHOP_LOG)):
        raise NownextError("--store holds other data, which must not mix with the made-up shop. Use another.")
    prepared = prepare(folder, data, items, log_options, item_options, store, journal, device)
    show_lists(prepared)
    if not serve:
        return
    # Only for the made-up shop, because made-up orders must not join a user's own data.
    storefront = Storefront(prepared.catalogue, prepared.store) if data is None and items is None else None
    origins = storefront.origins if storefront else []

    def listening(url: str) -> None:
        if storefront:
            storefront.open(url)
        show_next_steps(prepared, url, origins[0] if origins else None, visitors=visitors)
        if visitors:
            key = os.environ.get(ADMIN_KEY, "").strip()
            threading.Thread(target=simulate, args=(prepared, url, key), daemon=True).start()

    settings = ServeSettings(
        models={**prepared.bundles},
        models_dir=folder / "bundles",
        store=prepared.store,
        journal=prepared.journal,
        port=port,
        origins=origins,
    )
    server.serve(settings, listening)
