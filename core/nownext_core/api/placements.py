"""The reply about what each placement earned."""

from datetime import date

from pydantic import BaseModel, Field

MAX_DAYS = 3660


class Period(BaseModel, extra="forbid"):
    """The days that a report covers."""

    days: int = Field(default=7, ge=1, le=MAX_DAYS, description="In UTC, today included")


class Figures(BaseModel):
    """Some lists, and the events that are credited to them."""

    lists: int
    users: int
    clicked_lists: int = Field(description="Lists with a credited event other than a refund")
    click_rate: float = Field(description="Of lists: those that were clicked")
    orders: int = Field(description="One user's credited events with a positive value and one time are one order")
    revenue: float = Field(description="The sum of the credited values, so less refunds")
    refunds: float


class DayFigures(Figures):
    """The lists of one day, in UTC."""

    day: date


class ModelFigures(Figures):
    """The lists of one model, or of an external arm."""

    model: str | None


class Position(BaseModel):
    """One place in the lists."""

    position: int = Field(description="From 1")
    lists: int = Field(description="Those that were so long")
    clicked_lists: int = Field(description="Those that were clicked on the item in this place")
    click_rate: float


class ItemFigures(BaseModel):
    """The credited events on one item."""

    item_id: str
    clicked_lists: int
    revenue: float


class Placement(Figures):
    """A route with a scenario."""

    route: str
    scenario: str | None
    positions: list[Position]
    days: list[DayFigures]
    models: list[ModelFigures]
    items: list[ItemFigures] = Field(description="The ten best, by revenue and then by clicks")


class PlacementsReply(BaseModel):
    """Every placement that has served a list since that day."""

    since: date
    placements: list[Placement]
