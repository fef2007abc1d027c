"""Training, evaluating and exporting from Python."""

import inspect
import os
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from nownext import workflows
from nownext.api.arguments import PathLike, as_location, as_path, plain_values, python_errors, require_known
from nownext.keywords import keywords_of
from nownext.train_flags import TrainFlags
from nownext_core.bundle.transfer import new_bundle
from nownext_core.errors import NownextError, describe_invalid
from nownext_core.logs.frames import Data, Frame
from nownext_core.logs.options import ItemOptions, LogOptions

Options = TypeVar("Options", LogOptions, ItemOptions)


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

    @keywords_of(LogOptions)
    def evaluate(
        self,
        events: PathLike | Frame,
        *,
        against: PathLike | None = None,
        since: datetime | str | float | None = None,
        **log_flags: Any,
    ) -> dict[str, Any]:
        """The figures beside the baselines, or `against` another model: what `nownext evaluate --json` prints."""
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


@keywords_of(TrainFlags, LogOptions, ItemOptions)
def train(events: PathLike | Frame, out: PathLike, *, items: PathLike | Frame | None = None, **keywords: Any) -> Run:
    """Train a model on a log, and write it to the new folder `out`.

    `events` and `items` are paths, or pandas, Polars or Arrow tables. The keywords are the flags of `nownext train`,
    and None leaves a flag out. `config` may also be a dict of settings. A mistake raises NownextError.
    """
    with python_errors():
        require_known(keywords, inspect.signature(train).parameters, "Other settings go in config={...}.")
        folder = as_path("out", out)
        data = as_data("events", events)
        flags = _as_train_flags({**keywords, "items": items})
        workflows.train_model(data, folder, flags, as_options(LogOptions, keywords), as_options(ItemOptions, keywords))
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


def _as_train_flags(keywords: Mapping[str, Any]) -> TrainFlags:
    """Return the flags among the keywords, with tables, paths and NumPy's numbers made ready for training."""
    names = inspect.signature(TrainFlags).parameters
    flags = plain_values({name: value for name, value in keywords.items() if name in names and value is not None})
    for name, convert in (("config", _as_config), ("items", as_data), ("from_", as_path)):
        if name in flags:
            flags[name] = convert(name, flags[name])
    if "device" in flags:
        flags["device"] = str(flags["device"])  # It may be a torch.device.
    return TrainFlags(**flags)


def _as_config(name: str, config: object) -> Path | Mapping[str, Any]:
    return plain_values(config) if isinstance(config, Mapping) else as_path(name, config)


def as_options(model: type[Options], flags: Mapping[str, Any]) -> Options:
    """From those of the keywords that are its own."""
    try:
        return model(**plain_values({name: value for name, value in flags.items() if name in model.model_fields}))
    except ValidationError as error:
        raise NownextError(f"{describe_invalid(error)}.") from None
