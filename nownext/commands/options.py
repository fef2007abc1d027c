"""Arguments that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from nownext_core.logs.options import LogOptions

LogPath = Annotated[Path, typer.Argument(metavar="LOG", help="A file, folder or glob of events: user, item and time.")]
ItemsPath = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Item ids with titles, categories, brands and prices; or texts or vectors for semantic ids.",
    ),
]
StoreUrl = Annotated[str, typer.Option(metavar="URL", envvar="NOWNEXT_STORE", help="sqlite:///PATH, or a Redis URL.")]
Types = Annotated[str | None, typer.Option(metavar="A,B", help="Use only events of these types.")]
TargetTypes = Annotated[
    str | None, typer.Option(metavar="A,B", help="Read every type, and predict these.  [default: every type]")
]
NegativeTypes = Annotated[
    str | None, typer.Option(metavar="A,B", help="Such as refunds: their items are left out of that user's lists.")
]
RecordsOut = Annotated[Path, typer.Option(metavar="FILE", help="FILE.parquet or FILE.jsonl.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_LOG_FLAGS = {
    "user_col": "The user column: a name, or a position from 1.",
    "item_col": "The item column.",
    "time_col": "The time column.",
    "type_col": "The event type column.",
    "value_col": "The column of money, or of any number.",
    "timezone_col": "The column of users' time zones: names, offsets, or minutes east of UTC.",
    "time_format": "A strptime pattern, such as '%d/%m/%Y %H:%M'; or unix, or spreadsheet.",
    "timezone": "The zone of times that have no offset.  [default: UTC]",
    "delimiter": "What separates the fields.",
    "charset": "utf-8, utf-16 or latin-1.  [default: utf-8]",
    "skip_rows": "Lines to skip at the top.",
}


def reads_log(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags for reading a log, which it receives together as `log_options`."""
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                LogOptions.model_fields[name].annotation,
                typer.Option(help=text, min=0 if name == "skip_rows" else None),
            ],
        )
        for name, text in _LOG_FLAGS.items()
    ]

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        options = LogOptions(**{name: arguments.pop(name) for name in _LOG_FLAGS})
        command(**arguments, log_options=options)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "log_options"]
    with_flags.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *flags)}
    return with_flags
