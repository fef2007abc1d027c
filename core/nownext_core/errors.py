"""The exceptions that users are meant to see, and parts of their messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from heapq import nlargest
from itertools import islice, pairwise

from pydantic import ValidationError

_LONGEST_QUOTE, _MOST_NAMES_TO_COMPARE = 64, 2000
_MOST_NAMES_FOR_DIFFLIB = 30


class NownextError(Exception):
    """A mistake that the user can correct. The message names the cause and the fix."""


class FieldError(NownextError):
    """A field of a request that does not fit the catalogue, the scenarios or a limit. Over HTTP it is a 422."""

    def __init__(self, field: str, message: str, code: str = "invalid_request") -> None:
        super().__init__(message)
        self.field, self.code = field, code


def describe_invalid(error: ValidationError) -> str:
    """Pydantic's findings on one line, without the input."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ").replace("Value error, ", "")
        for problem in error.errors()
    )


def quoted(text: str) -> str:
    """A caller's text, made fit for a message."""
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known name and a space before it, or nothing."""
    by_case = {other.lower(): other for other in islice(known, _MOST_NAMES_TO_COMPARE)}
    name = name[:_LONGEST_QUOTE].lower()
    pairs = set(pairwise(name))  # difflib is slow, so it gets only the names that share most pairs of letters.
    likeliest = nlargest(
        _MOST_NAMES_FOR_DIFFLIB,
        by_case,
        key=lambda other: len(pairs.intersection(pairwise(other))) / (len(name) + len(other) + 1),
    )
    close = get_close_matches(name, likeliest, n=1)
    return f" Did you mean {quoted(by_case[close[0]])}?" if close else ""


class SmallLogError(NownextError):
    """A log has too few events to train and judge a model on."""
