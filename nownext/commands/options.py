"""Arguments that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import BaseModel

from nownext.train_flags import ITEMS, TrainFlags
from nownext_core.data.fields import OPTIONAL_FIELDS
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.util.urls import Location, location

if TYPE_CHECKING:
    PathOrUrl = Location
else:
    PathOrUrl = object  # Typer takes no union. Give each such parameter `parser=location`.


def journal_place(text: str) -> Location:
    return location(str(text).removeprefix("file://"))


LogPath = Annotated[
    PathOrUrl,
    typer.Argument(metavar="LOG", parser=location, help="A file, folder, glob or URL, or - for standard input."),
]
OptionalLogPath = Annotated[
    PathOrUrl | None,
    typer.Argument(metavar="[LOG]", parser=location, help="A file, folder, glob or URL, or - for standard input."),
]
ItemsPath = Annotated[PathOrUrl | None, ITEMS]
BundleOut = Annotated[PathOrUrl, typer.Option(metavar="BUNDLE", parser=location, help="The folder or URL to write.")]
StoreUrl = Annotated[str, typer.Option(metavar="URL", envvar="NOWNEXT_STORE", help="sqlite:///PATH, or a Redis URL.")]
JournalPlace = Annotated[
    PathOrUrl,
    typer.Option(
        metavar="FOLDER_OR_URL",
        parser=journal_place,
        envvar="NOWNEXT_JOURNAL",
        help="Where events and lists are kept.",
    ),
]
JournalSpool = Annotated[
    Path,
    typer.Option(metavar="DIR", envvar="NOWNEXT_JOURNAL_SPOOL", help="Where records wait for a journal at a URL."),
]
NoJournal = Annotated[bool, typer.Option("--no-journal", envvar="NOWNEXT_NO_JOURNAL", help="Do without the journal.")]
RecordsOut = Annotated[
    PathOrUrl, typer.Option(metavar="FILE", parser=location, help="FILE.parquet or FILE.jsonl, here or at a URL.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_LOG_FLAGS = {
    "user_col": "The user column: a name, a dotted path, or a position from 1.",
    "item_col": "The item column.",
    "time_col": "The time column, or two as date+time.",
    "type_col": "The event type column.",
    **{field.option: field.help for field in OPTIONAL_FIELDS},
    "returns_col": "A quantity or an amount. Where it is negative, the event is a return.  [default: the quantity]",
    "guest_id": "The user id that all guests share, whose rows are skipped, or '' for none.  [default: guessed]",
    "time_format": "A strptime pattern, such as '%d/%m/%Y %H:%M'; or unix, or spreadsheet.",
    "timezone": "The zone of times that have no offset.  [default: UTC]",
    "delimiter": "What separates the fields.",
    "charset": "The charset of delimited text, such as cp1252.  [default: utf-8]",
    "skip_rows": "Lines to skip at the top.",
}
_ITEM_FLAGS = {
    "items_id_col": "The item file's id column.  [default: the one that matches the log]",
    "items_title_col": "Its title column.",
    "items_categories_col": "Its categories column.",
    "items_available_col": "The only column that says whether an item is available, or '' for none.",
    "items_delimiter": "What separates its fields.",
    "items_charset": "Its charset.  [default: --charset]",
}
Command = Callable[..., None]


def reads_log(command: Command) -> Command:
    """Give a command the flags for reading a log, which it receives together as `log_options`."""
    return _with_flags(command, "log_options", LogOptions, _described(LogOptions, _LOG_FLAGS))


def reads_items(command: Command) -> Command:
    """The same for an item file, as `item_options`."""
    return _with_flags(command, "item_options", ItemOptions, _described(ItemOptions, _ITEM_FLAGS))


def takes_train_flags(*names: str) -> Callable[[Command], Command]:
    """Give a command these flags of `train`, or else all of them, which it receives together as `flags`."""
    parameters = inspect.signature(TrainFlags).parameters
    flags = [parameters[name].replace(kind=inspect.Parameter.KEYWORD_ONLY) for name in names or parameters]
    return lambda command: _with_flags(command, "flags", TrainFlags, flags)


def _described(model: type[BaseModel], helps: dict[str, str]) -> list[inspect.Parameter]:
    """Return a flag for each of these fields of the model."""
    return [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                model.model_fields[name].annotation, typer.Option(help=text, min=0 if name == "skip_rows" else None)
            ],
        )
        for name, text in helps.items()
    ]


def _with_flags(command: Command, argument: str, model: type, flags: list[inspect.Parameter]) -> Command:
    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        options = model(**{flag.name: arguments.pop(flag.name) for flag in flags})
        command(**arguments, **{argument: options})

    own = [p for p in inspect.signature(command).parameters.values() if p.name != argument]
    return with_parameters(with_flags, [*own, *flags])


def with_parameters(wrapper: Command, parameters: list[inspect.Parameter]) -> Command:
    """Have Typer see these as the parameters of a function that takes any keywords."""
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
