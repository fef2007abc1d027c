"""The encodings, by the name that --encoding takes."""

from nownext_core.errors import NownextError
from nownext_training.model.encodings import additive, rote, torope
from nownext_training.model.encodings.base import Encoding

ENCODINGS: dict[str, type[Encoding]] = {
    "index-ape": additive.IndexApe,
    "index-time-ape": additive.IndexTimeApe,
    "relative-bias": additive.RelativeBias,
    "index-rope": torope.IndexRope,
    "time-rope": torope.TimeRope,
    "index-rope-time-ape": additive.IndexRopeTimeApe,
    "torope-early": torope.EarlyFusion,
    "torope-split-dim": torope.SplitByDimension,
    "torope-split-head": torope.SplitByHead,
    "torope-split-layer": torope.SplitByLayer,
    "torope-split-kv": torope.SplitByKeyValueGroup,
    "rote": rote.Rote,
    "rote-y": rote.RoteYear,
    "rote-ym": rote.RoteYearMonth,
    "rote-timestamp": rote.RoteTimestamp,
}


def encoding_class(name: str) -> type[Encoding]:
    if name not in ENCODINGS:
        raise NownextError(f"There is no encoding {name!r}. Choose from {', '.join(ENCODINGS)}.")
    return ENCODINGS[name]
