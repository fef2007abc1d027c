"""`--namespace`, which every command with a store or a journal has."""

import functools
import inspect
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from nownext.commands.options import Command, with_parameters
from nownext_service.store.namespaces import folder_in, require_namespace, store_in

_FOLDERS = ("journal", "journal_spool", "models_dir", "folder")


def _checked(name: str | None) -> str | None:
    if name is not None:
        require_namespace(name)
    return name


Namespace = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        envvar="NOWNEXT_NAMESPACE",
        callback=_checked,
        help="A storefront with its own part of the store, the journal and the bundles.",
    ),
]


def with_namespace(command: Command) -> Command:
    """Give the flag to a command that needs it. The command then gets the namespace's store and folders."""
    parameters = inspect.signature(command).parameters
    if "namespace" in parameters or not {"store", "journal"} & parameters.keys():
        return command

    @functools.wraps(command)
    def in_namespace(namespace: str | None, **arguments: Any) -> None:
        if arguments.get("store"):
            arguments["store"] = store_in(namespace, arguments["store"])
        for name in _FOLDERS:
            if arguments.get(name):
                arguments[name] = folder_in(namespace, arguments[name])
        if namespace and isinstance(models_dir := arguments.get("models_dir"), Path):
            with suppress(OSError):  # The command then says that it is not a folder.
                models_dir.mkdir(exist_ok=True)
        command(**arguments)

    flag = inspect.Parameter("namespace", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Namespace)
    return with_parameters(in_namespace, [*parameters.values(), flag])
