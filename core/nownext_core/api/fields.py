"""The types and limits of what callers send. HTTP and Python check their input with the same ones."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

from nownext_core.data.catalogue import parse_attribute_name
from nownext_core.data.events import MAX_ID_BYTES, parse_id
from nownext_core.data.times import parse_time
from nownext_core.data.timezones import parse_timezone

MAX_K = 1000
MAX_LIST_LENGTH = 10_000  # Events, items, history, exclude and candidates.
MAX_CATEGORIES = 1000
MAX_TITLE_CHARACTERS = 2000
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"  # Of scenarios, models, arms and experiments.

_ID_SCHEMA = {"anyOf": [{"type": "string", "minLength": 1, "maxLength": MAX_ID_BYTES}, {"type": "integer"}]}
_TIME_SCHEMA = {
    "anyOf": [{"type": "string", "format": "date-time"}, {"type": "number", "minimum": 0}],
    "description": "ISO 8601 with an offset, or a Unix number in any unit",
}
_TIMEZONE_SCHEMA = {
    "type": "string",
    "description": "An IANA name, or an offset. Anything else is ignored, with a warning",
    "examples": ["Europe/Berlin", "+05:30"],
}

UNKNOWN_TIMEZONE = ""  # What an unknown one is parsed to. It counts as none.


def _timezone_or_unknown(value: object) -> str:
    try:
        return parse_timezone(value)
    except ValueError:
        return UNKNOWN_TIMEZONE


def timezone_warning(field: str, count: int = 1) -> str:
    """Return the warning for so many unknown time zones, of which the first is in this field."""
    more = f", and so were {count - 1:,} more" if count > 1 else ""
    return f"{field} was ignored{more}. A time zone is an IANA name such as Europe/Berlin, or an offset such as +05:30."


LIST_LIMIT = Field(max_length=MAX_LIST_LENGTH, fail_fast=True)
Id = Annotated[str, PlainValidator(parse_id), WithJsonSchema(_ID_SCHEMA)]
Name = Annotated[str, PlainValidator(parse_attribute_name), WithJsonSchema({"type": "string"})]
Time = Annotated[int, PlainValidator(parse_time), WithJsonSchema(_TIME_SCHEMA)]
Timezone = Annotated[str, PlainValidator(_timezone_or_unknown), WithJsonSchema(_TIMEZONE_SCHEMA)]
Ids = Annotated[list[Id], LIST_LIMIT]
Categories = Annotated[list[Id], Field(max_length=MAX_CATEGORIES, fail_fast=True)]


class Body(BaseModel):
    """The base of all that a caller sends: unknown fields and wrong types are refused."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})
