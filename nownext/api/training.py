"""Training, evaluating and exporting from Python."""

import inspect
import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

from pydantic import ValidationError

from nownext import workflows
from nownext.api.arguments import PathLike, as_location, as_path, plain_values, python_errors, require_known
from nownext_core.bundle.transfer import new_bundle
from nownext_core.data.splits import SplitKind, Ties
from nownext_core.errors import NownextError, describe_invalid
from nownext_core.logs.frames import Data, Frame
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.model.card import Stamp

Options = TypeVar("Options", LogOptions, ItemOptions)


class LogFlags(TypedDict, total=False):
    """The keywords for reading a log. docs/data.md describes the flags of the same names."""

    user_col: str
    item_col: str
    time_col: str
    type_col: str
    value_col: str
    timezone_col: str
    event_id_col: str
    returns_col: str
    time_format: str
    timezone: str
    delimiter: str
    charset: str
    skip_rows: int


class FileFlags(LogFlags, total=False):
    """With the keywords for reading an item file."""

    items_id_col: str
    items_title_col: str
    items_categories_col: str
    items_available_col: str
    items_delimiter: str
    items_charset: str


class Run:
    """A trained model in its folder. Get one from `train` or `load_run`. It can be used wherever a path can."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = as_path("folder", folder).absolute()

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def metrics(self) -> dict[str, Any]:
        """The test figures from training, in the form that `evaluate` returns."""
        with python_errors():
            from nownext_training.run import Run as RunFolder

            return RunFolder(self.folder).record().card.metrics

    def evaluate(
        self,
        events: PathLike | Frame,
        *,
        against: PathLike | None = None,
        since: datetime | str | float | None = None,
        **log_flags: Unpack[LogFlags],
    ) -> dict[str, Any]:
        """The figures beside simple rules, or `against` another model: what `nownext evaluate --json` prints."""
        with python_errors():
            require_known(log_flags, LogOptions.model_fields)
            data, options = as_data("events", events), as_options(LogOptions, log_flags)
            live = None if against is None else as_location("against", against)
            start = since.isoformat() if isinstance(since, datetime) else since
            return workflows.evaluate_model(self.folder, data, options, live, start)

    def export(self, out: PathLike, *, quantize: bool = False, index: bool | None = None) -> Path | Any:
        """Write a bundle, which serves without PyTorch, to a new folder or URL. Returns that Path, or that text."""
        with python_errors():
            from nownext_export.exporter import export
            from nownext_training.run import Run as RunFolder

            target = as_location("out", out)
            with new_bundle(target) as folder:
                export(RunFolder(self.folder), folder, quantize, index)
            return target if isinstance(target, Path) else out


def train(
    events: PathLike | Frame,
    out: PathLike,
    *,
    items: PathLike | Frame | None = None,
    encoding: str | None = None,
    preset: str | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
    text_model: PathLike | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    split: SplitKind | None = None,
    ties: Ties | None = None,
    types: str | Sequence[str] | None = None,
    target_types: str | Sequence[str] | None = None,
    negative_types: str | Sequence[str] | None = None,
    trends: bool | None = None,
    habits: bool | None = None,
    attributes: bool | None = None,
    local_time: bool | None = None,
    exclude_seen: bool | None = None,
    stamp: Stamp | None = None,
    context: bool | None = None,
    resolution: str | None = None,
    device: str = "cpu",
    resume: bool = False,
    from_: PathLike | None = None,
    refit: bool | None = None,
    **log_flags: Unpack[FileFlags],
) -> Run:
    """Train a model on a log, and write it to the new folder `out`.

    `events` and `items` are paths, or pandas, Polars or Arrow tables. The keywords are the flags of `nownext train`,
    and None leaves a flag out. `config` may also be a dict of settings. A mistake raises NownextError.
    """
    with python_errors():
        own = [name for name in inspect.signature(train).parameters if name != "log_flags"]
        require_known(log_flags, [*own, *FileFlags.__annotations__], "Other settings go in config={...}.")
        flags = {
            "encoding": encoding,
            "text_model": os.fspath(text_model) if isinstance(text_model, os.PathLike) else text_model,
            "epochs": epochs,
            "seed": seed,
            "split": split,
            "ties": ties,
            "types": _names(types),
            "target_types": _names(target_types),
            "negative_types": _names(negative_types),
            "trends": trends,
            "habits": habits,
            "attributes": attributes,
            "local_time": local_time,
            "exclude_seen": exclude_seen,
            "stamp": stamp,
            "context": context,
            "resolution": resolution,
            "refit": refit,
        }
        folder = as_path("out", out)
        workflows.train_model(
            as_data("events", events),
            folder,
            as_options(LogOptions, log_flags),
            plain_values(flags),
            preset=preset,
            config=_config(config),
            items=None if items is None else as_data("items", items),
            item_options=as_options(ItemOptions, log_flags),
            earlier_run=None if from_ is None else as_path("from_", from_),
            device=str(device),
            resume=resume,
        )
        return Run(folder)


def load_run(folder: PathLike) -> Run:
    """Open a run that `train` or `nownext train` wrote. Raises NownextError if the folder is not one."""
    with python_errors():
        from nownext_training.run import Run as RunFolder

        path = as_path("folder", folder)
        RunFolder(path).record()
        return Run(path)


def as_data(name: str, value: Any) -> Data:
    if isinstance(value, str | os.PathLike):
        return as_location(name, value)
    if not (hasattr(value, "__arrow_c_stream__") and (hasattr(value, "columns") or hasattr(value, "schema"))):
        fix = " Call collect() on it first." if hasattr(value, "collect") else ""
        raise NownextError(
            f"{name} must be a path, or a pandas, Polars or Arrow table, not {type(value).__name__}.{fix}"
        )
    frame: Frame = value
    return frame


def _config(config: object) -> Path | Mapping[str, Any] | None:
    if isinstance(config, Mapping):
        return plain_values(config)
    return None if config is None else as_path("config", config)


def _names(names: Any) -> Any:
    """What is neither text nor a list of texts is left for the settings to refuse."""
    if isinstance(names, str):
        return workflows.listed(names)
    return list(names) if isinstance(names, Sequence | set) else names


def as_options(model: type[Options], flags: Mapping[str, Any]) -> Options:
    """From those of the keywords that are its own."""
    try:
        return model(**plain_values({name: value for name, value in flags.items() if name in model.model_fields}))
    except ValidationError as error:
        raise NownextError(f"{describe_invalid(error)}.") from None
