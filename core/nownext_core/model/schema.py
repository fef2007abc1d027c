"""The input schema: which columns a model reads. Windows, batches, the graph's inputs and the cache follow from it.

docs/architecture.md says how to add a column.
"""

from collections.abc import Callable
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

from nownext_core.data.events import EventColumns
from nownext_core.data.timezones import utc_offsets
from nownext_core.model.event_types import EventTypes
from nownext_core.util.arrays import Ints

ITEMS, TIMES, REQUEST_TIMES, LENGTHS = "items", "times", "request_times", "lengths"
CODES = "codes"  # With semantic ids. They are an input, so a new item needs no new graph.
VECTORS = "vectors"  # The same, with attributes.
TYPES, OFFSETS = "types", "offsets"  # An offset is how far the user's clock is ahead of UTC, in milliseconds.
REQUEST = "request_"

Columns = dict[str, Ints]


class InputSchema(BaseModel):
    """The names of a model's inputs. The defaults are those of a model that does not state its own."""

    model_config = ConfigDict(frozen=True)

    events: tuple[str, ...] = (ITEMS, TIMES)  # A number for each event of the window.
    requests: tuple[str, ...] = (REQUEST_TIMES,)  # request_NAME is the column NAME of the event that is predicted.
    items: tuple[str, ...] = ()  # A row for each item, looked up for the window. NAME is in the file item_NAME.npy.
    labels: dict[str, tuple[str, ...]] = {}  # Of the event columns that hold categories. 0 is any other label.
    timezone: str = "UTC"  # Of events that have none.

    @model_validator(mode="after")
    def _can_be_made(self) -> Self:
        if unknown := [name for name in self.events if name != ITEMS and name not in EVENT_COLUMNS]:
            raise ValueError(f"this nownext does not know the input {', '.join(unknown)}. Upgrade nownext to open it")
        if not set(self.requests) <= {REQUEST + name for name in self.events if name != ITEMS}:
            raise ValueError(f"each request column must be {REQUEST} and the name of an event column")
        return self

    def names(self) -> list[str]:
        """The graph's inputs, in order."""
        return [*self.events, LENGTHS, *self.requests, *self.items]

    def event_columns(self, item_numbers: Ints, events: EventColumns) -> Columns:
        return {name: item_numbers if name == ITEMS else EVENT_COLUMNS[name](events, self) for name in self.events}

    def request_columns(self, predicted: EventColumns) -> Columns:
        return {name: EVENT_COLUMNS[name.removeprefix(REQUEST)](predicted, self) for name in self.requests}


# How each column is made. Training, evaluation and serving all call these, so they cannot disagree.
EVENT_COLUMNS: dict[str, Callable[[EventColumns, InputSchema], Ints]] = {
    TIMES: lambda events, _: events.times,
    TYPES: lambda events, schema: EventTypes(known=schema.labels[TYPES]).number(events.type_labels),
    OFFSETS: lambda events, schema: utc_offsets(events.times, events.timezone_labels, schema.timezone),
}


def item_column_file(name: str) -> str:
    return f"item_{name}.npy"
