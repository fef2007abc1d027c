from pathlib import Path
from typing import Annotated

import typer

from nownext.commands.options import reads_log
from nownext_core.logs.options import LogOptions
from nownext_service.store import open_store


@reads_log
def demo(
    data: Annotated[
        Path | None,
        typer.Option(metavar="LOG", envvar="NOWNEXT_DEMO_DATA", help="Your own log, instead of the made-up shop."),
    ] = None,
    items: Annotated[
        Path | None, typer.Option(metavar="FILE", envvar="NOWNEXT_DEMO_ITEMS", help="Item titles.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    folder: Annotated[Path, typer.Option("--dir", help="Where it keeps its models.")] = Path("nownext-demo"),
    store: Annotated[str | None, typer.Option(metavar="URL", help="[default: SQLite, beside the models]")] = None,
    serve: Annotated[
        bool, typer.Option(help="--no-serve stops after loading, with the bundles in DIR/bundles.")
    ] = True,
    device: Annotated[str, typer.Option(metavar="NAME", envvar="NOWNEXT_DEMO_DEVICE", help="Where to train.")] = "cpu",
    *,
    log_options: LogOptions,
) -> None:
    """Train two encodings on a made-up shop's log, and serve both."""
    from nownext.demo.preparation import prepare
    from nownext.demo.tour import show_lists, show_next_steps
    from nownext_service import server
    from nownext_service.settings import ServeSettings

    # A taken port or a mistyped store should not come to light only after the training.
    if serve:
        server.listen("127.0.0.1", port).close()
    if store:
        open_store(store)
    prepared = prepare(folder, data, items, log_options, store, device)
    show_lists(prepared)
    if serve:
        settings = ServeSettings(models=prepared.bundles, store=prepared.store, port=port)
        server.serve(settings, lambda url: show_next_steps(prepared, url))
