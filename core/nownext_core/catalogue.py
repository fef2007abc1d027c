"""What is known about items, apart from their events."""

from pydantic import BaseModel


class Item(BaseModel):
    """A field that is None is unknown, and leaves an earlier value in place."""

    title: str | None = None
    categories: list[str] | None = None
    available: bool | None = None


Catalogue = dict[str, Item]
