"""The values that a Python caller passes for a request's fields, and their JSON form."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import to_jsonable_python

Id = str | int
Ids = Sequence[str] | Sequence[int]
Fields = Mapping[str, Any]  # Those of an event, an item or a whole request, by name.


def as_json(fields: Fields) -> bytes:
    """NaN becomes null, because that is how a table's records say that there is no value."""
    text = _dumps(fields)
    if "NaN" in text:
        text = _dumps(json.loads(text, parse_constant=lambda name: None if name == "NaN" else float(name)))
    return text.encode()


def _dumps(fields: Fields) -> str:
    return json.dumps(fields, default=_jsonable, ensure_ascii=False, separators=(",", ":"))


def _jsonable(value: object) -> Any:
    if isinstance(value, Decimal):  # Pydantic would write text. Databases use it for money, and for whole ids too.
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # The missing values of pandas.
        return None
    if isinstance(value, Mapping):
        return dict(value)
    return to_jsonable_python(value, fallback=plain)


def plain(value: Any) -> Any:
    """Return a time zone as text, or a number or an array of NumPy, pandas or Polars as Python's own."""
    if isinstance(value, ZoneInfo):
        return value.key
    if isinstance(value, timezone):
        return datetime.now(value).isoformat()[-6:]
    for method in ("tolist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"{type(value).__name__} has no JSON form")
