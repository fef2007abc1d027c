"""The types of replies' fields, and the replies that several subjects share."""

from datetime import datetime
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, PlainSerializer, SkipValidation, WithJsonSchema

from nownext_core.data.times import format_time, parse_time

Values = TypeVar("Values")


def format_timestamp(timestamp: datetime) -> str:
    """Return a reply's time as the text that its JSON has."""
    return format_time(parse_time(timestamp.isoformat()))


Timestamp = Annotated[
    datetime,
    PlainSerializer(format_timestamp, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
# A Literal to which a newer server may add values. An older client must still read the reply.
Extensible = Annotated[Values, SkipValidation]


def omitted_if(default: Any, description: str | None = None) -> Any:
    """Declare a field that JSON and `model_dump` leave out while it has this default."""
    return Field(default=default, description=description, exclude_if=lambda value: value == default)


class DeletedReply(BaseModel):
    """Whether it was there. It is gone either way."""

    deleted: bool


class ErrorReply(BaseModel):
    """Why a request was refused."""

    detail: str
    code: str
    field: str | None = None
