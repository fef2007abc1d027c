"""Candidate sources and features have names, which a model's card lists."""

from collections.abc import Container, Iterable
from typing import Literal

from nownext_core.errors import NownextError, quoted

# What a model reads. A new model gets each source and feature whose signals it has.
Signal = Literal["live counts", "habits", "attributes", "stored attributes", "time", "types"]


def require_known(kind: str, names: Iterable[str], known: Container[str]) -> None:
    for name in names:
        if name not in known:
            raise NownextError(
                f"The model needs the {kind} {quoted(name)}, which this nownext does not have. "
                "Upgrade nownext to open it."
            )
