"""The optional fields of an event. The codec, the log reader and its flags, `load` and `dump` follow this table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class OptionalField:
    """A number or a text that an event may have."""

    name: str  # In Event, in JSON, and in the files of `dump`.
    tag: bytes  # One letter, which marks the field in a stored record. It must never change.
    parse: type[float] | type[str]  # Reads the stored text.
    log_names: tuple[str, ...]  # What logs call its column, in the form of `logs/names.py`.
    help: str  # Of the flag that names its column.

    @property
    def is_number(self) -> bool:
        return self.parse is float

    @property
    def column_type(self) -> str:
        """The DuckDB type of its column."""
        return "DOUBLE" if self.is_number else "VARCHAR"

    @property
    def option(self) -> str:
        """The field of LogOptions that names its column."""
        return f"{self.name}_col"

    @property
    def flag(self) -> str:
        return "--" + self.option.replace("_", "-")


VALUE = OptionalField(
    name="value",
    tag=b"v",
    parse=float,
    log_names=("value", "eventvalue"),
    help="The column of money, or of any number.",
)
TIMEZONE = OptionalField(
    name="timezone",
    tag=b"z",
    parse=str,
    log_names=("timezone", "utcoffsetminutes"),
    help="The column of users' time zones: names, offsets, or minutes east of UTC.",
)
EVENT_ID = OptionalField(
    name="event_id",
    tag=b"i",
    parse=str,
    log_names=("eventid",),
    help="The column of ids that tell one event from another.",
)

OPTIONAL_FIELDS = (VALUE, TIMEZONE, EVENT_ID)  # In the order of Event's last fields.
