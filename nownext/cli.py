"""The `nownext` command. Each subcommand imports what it needs late, so that `serve` never loads PyTorch."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from nownext.commands import (
    add_items,
    audience,
    batch,
    compare,
    demo,
    dump,
    evaluate,
    export,
    inspect,
    load,
    placements,
    report,
    restore,
    retrain,
    serve,
    sync,
    train,
    up,
)
from nownext.commands.namespaces import with_namespace
from nownext.mistakes import plain_errors
from nownext.signals import cleaning_up_on_signals
from nownext_core.errors import NownextError
from nownext_core.util.progress import say

app = typer.Typer(
    help="Next-item recommendations that know what time it is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    up.up,
    inspect.inspect,
    train.train,
    evaluate.evaluate,
    compare.compare,
    export.export,
    add_items.add_items,
    load.load,
    sync.sync,
    serve.serve,
    retrain.retrain,
    dump.dump,
    batch.batch,
    audience.audience,
    report.report,
    placements.placements,
    restore.restore,
):
    app.command()(with_namespace(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nownext {version('nownext')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    # Kubernetes sets this in every pod of a namespace that has a Service named nownext.
    if "://" in os.environ.get("NOWNEXT_PORT", ""):
        del os.environ["NOWNEXT_PORT"]


def main() -> None:
    try:
        with cleaning_up_on_signals(), plain_errors():
            app(prog_name="nownext")
    except NownextError as error:
        say(f"Error: {error}")
        sys.exit(2)
