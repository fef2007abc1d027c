"""The flags of `nownext train`. They are also the keywords of `nownext.train`, and `compare` takes some of them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nownext_core.data.splits import SplitKind, Ties
from nownext_core.model.card import Stamp
from nownext_core.util.urls import location

# Python may pass more kinds of value than the command line, and Typer takes no union.
if TYPE_CHECKING:
    from nownext_core.logs.frames import Data

    Config = Path | Mapping[str, Any]
else:
    Data = object
    Config = Path

# Other commands have these too.
ITEMS = Option(
    metavar="FILE",
    parser=location,
    help="Item ids with titles, categories, brands and prices; or texts or vectors for semantic ids.",
)
Types = Annotated[str | None, Option(metavar="A,B", help="Use only events of these types.")]
TargetTypes = Annotated[
    str | None, Option(metavar="A,B", help="Read every type, and predict these.  [default: every type]")
]
NegativeTypes = Annotated[
    str | None, Option(metavar="A,B", help="Such as refunds: their items are left out of that user's lists.")
]
DeviceName = Annotated[str, Option(metavar="NAME", help="cpu, cuda or cuda:N.")]


@dataclass(frozen=True)
class TrainFlags:
    """What the user passed, in the order of --help. None is a flag that was left out.

    A flag with the name of a field of `Settings` sets that field, and is checked by it.
    """

    encoding: Annotated[str | None, Option(metavar="NAME", help="[default: torope-split-dim]")] = None
    preset: Annotated[
        str | None, Option(metavar="NAME", help="tiny, small (the default), sasrec, gpt2, or rpg for semantic ids.")
    ] = None
    config: Annotated[Config | None, Option(metavar="FILE", help="Settings in TOML.")] = None
    items: Annotated[Data | None, ITEMS] = None
    text_model: Annotated[
        str | None,
        Option(metavar="NAME", help="Embed the items with this sentence-transformers model.  [rpg: all-MiniLM-L6-v2]"),
    ] = None
    epochs: Annotated[int | None, Option(help="The most epochs; validation may stop it sooner.")] = None
    seed: Annotated[int | None, Option(help="[default: 0]")] = None
    split: Annotated[SplitKind | None, Option(help="What is held out.  [default: time]")] = None
    ties: Annotated[Ties | None, Option(help="How to treat events at one time.  [default: from the log]")] = None
    types: Types = None
    target_types: TargetTypes = None
    negative_types: NegativeTypes = None
    trends: Annotated[
        bool | None,
        Option(help="Rank by what everyone does now, new items too.  [default: on, but for --stamp event]"),
    ] = None
    habits: Annotated[
        bool | None, Option(help="Use how often and when a user had each item.  [default: from the log]")
    ] = None
    attributes: Annotated[bool | None, Option(help="Learn from --items.  [default: on]")] = None
    local_time: Annotated[
        bool | None, Option(help="Follow the user's clock.  [default: on, if the log has time zones]")
    ] = None
    exclude_seen: Annotated[
        bool | None, Option("--exclude-seen/--keep-seen", help="Leave a user's own items out.  [default: from the log]")
    ] = None
    stamp: Annotated[Stamp | None, Option(help="The time that a query carries.  [default: request]")] = None
    context: Annotated[bool | None, Option(help="Embed the request's gap, hour and weekday.")] = None
    resolution: Annotated[
        str | None, Option(metavar="DURATION", help="Floor times to this, such as 1d.  [default: from the log]")
    ] = None
    device: DeviceName = "cpu"
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint in RUN.")] = False
    from_: Annotated[Path | None, Option("--from", metavar="RUN", help="Start from this run's weights.")] = None
    refit: Annotated[
        bool | None, Option(help="Then learn the held-out events too.  [default: on, with a split by time]")
    ] = None

    def choices(self) -> dict[str, Any]:
        """Return the checked settings of the preset, the config and the flags. This loads PyTorch."""
        from nownext_training.settings import Settings
        from nownext_training.setup.planning import gather_choices

        settings = {
            name: _as_setting(name, given) for name, given in vars(self).items() if name in Settings.model_fields
        }
        return gather_choices(self.preset, self.config, settings)


def _as_setting(name: str, given: object) -> object:
    """Return a flag's value as a config file would have it. A wrong one is left for `Settings` to refuse."""
    if name.endswith("types") and isinstance(given, Sequence | set):
        return listed(given) if isinstance(given, str) else list(given)
    return os.fspath(given) if isinstance(given, os.PathLike) else given


def listed(names: str | None) -> list[str] | None:
    """Split a flag's value at its commas."""
    return None if names is None else [name.strip() for name in names.split(",")]
