"""Ids and events. An id is the caller's text; a number is a model's dense index for it."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.fields import OPTIONAL_FIELDS
from nownext_core.data.times import format_time
from nownext_core.util.arrays import Ints

MAX_ID_BYTES = 256
DEFAULT_TYPE = "interaction"
RETURN_TYPE = "return"
PURCHASE = re.compile(r"(?i)purchase|buy|order|transaction")  # In the name of a type.
# What programs write in place of a missing id. They are compared in lower case, without spaces around them.
PLACEHOLDERS = frozenset({"", "undefined", "null", "(null)", "none", "nil", "nan", "[object object]", "(not set)"})


class Event(NamedTuple):
    """One thing that a user did. `fields` lists its optional fields, and `duplicates` says when two are the same."""

    item_id: str
    time: int
    type: str = DEFAULT_TYPE
    value: float | None = None
    timezone: str | None = None
    event_id: str | None = None

    def as_json(self) -> dict[str, object]:
        """Return the fields under their public names, without those that the event does not have."""
        fields: dict[str, object] = {"item_id": self.item_id, "timestamp": format_time(self.time), "type": self.type}
        for field in OPTIONAL_FIELDS:
            if (content := getattr(self, field.name)) is not None:
                fields[field.name] = content
        return fields


class Labels(NamedTuple):
    """A column of texts, as the distinct texts and each row's position among them."""

    names: Sequence[str]
    numbers: Ints


class EventColumns(Protocol):
    """Many events, as one array for each field. A log has this form, and so do the events of a request."""

    @property
    def times(self) -> Ints: ...

    @property
    def type_labels(self) -> Labels: ...

    @property
    def timezone_labels(self) -> Labels:
        """An event without a time zone has the empty text."""

    @property
    def values(self) -> NDArray[np.float64]:
        """An event without a value has NaN."""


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


def is_placeholder(text: str) -> bool:
    """Return whether an id, such as `undefined`, only stands for a missing one."""
    return text.strip().lower() in PLACEHOLDERS


def type_key(name: str) -> str:
    """Return the form in which event types are compared. A type keeps its own spelling wherever it is stored."""
    return name.casefold()
