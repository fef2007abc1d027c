"""Ids and events. An id is the caller's text; a number is a model's dense index for it."""

from typing import NamedTuple

MAX_ID_BYTES = 256
DEFAULT_TYPE = "interaction"


class Event(NamedTuple):
    """One thing that a user did."""

    item_id: str
    time: int
    type: str = DEFAULT_TYPE


def parse_id(value: object) -> str:
    """The id that a JSON value stands for. Text is kept exactly, and an integer means its decimal text."""
    if type(value) is int:
        value = str(value)
    if not isinstance(value, str):
        raise ValueError("must be text or an integer")
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise ValueError("must be valid Unicode") from None
    if not 1 <= size <= MAX_ID_BYTES:
        raise ValueError(f"must be 1 to {MAX_ID_BYTES} bytes of UTF-8")
    return value
