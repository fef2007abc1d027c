"""Checking the arguments of the Python API. Every mistake in one is a NownextError."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import tzinfo
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from nownext.mistakes import plain_errors
from nownext.values import plain
from nownext_core.errors import NownextError
from nownext_core.util.urls import Location, Url, location

PathLike = str | os.PathLike[str]
_KEYWORDS = {
    "--from": "from_=",
    "--keep-seen": "exclude_seen=False",
    "--no-context": "context=False",
    "--no-refit": "refit=False",
}


@contextmanager
def python_errors() -> Iterator[None]:
    """Messages name the command line's flags. This adds how those are written in Python."""
    try:
        with plain_errors():
            yield
    except NownextError as error:
        if flags := dict.fromkeys(re.findall(r"(?<![^\s(])--[a-z]+(?:-[a-z]+)*", str(error))):
            spellings = (f"{_KEYWORDS.get(flag, flag[2:].replace('-', '_') + '=')} for {flag}" for flag in flags)
            error.args = (f"{error} (In Python, write {' and '.join(spellings)}.)",)
        raise


def as_location(name: str, value: object) -> Location:
    if not isinstance(value, str | os.PathLike):
        raise NownextError(f"{name} must be a path, not {type(value).__name__}.")
    return location(value)


def as_path(name: str, value: object) -> Path:
    if isinstance(path := as_location(name, value), Url):
        raise NownextError(f"{name} must be on this machine. Only logs, items and bundles take a URL.")
    return path


def plain_values(given: Mapping[str, Any]) -> dict[str, Any]:
    """With Python's own numbers for NumPy's, and names for time zones."""
    return {name: plain(value) if isinstance(value, np.generic | tzinfo) else value for name, value in given.items()}


def require_known(given: Mapping[str, Any], known: Collection[str], advice: str = "") -> None:
    for name in given:
        if name not in known:
            if spelling := _KEYWORDS.get("--" + name.replace("_", "-")):
                raise NownextError(f"There is no keyword {name}. Write {spelling}.")
            close = get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The keywords are {', '.join(known)}."
            raise NownextError(f"There is no keyword {name}. {hint} {advice}".strip())
