"""What is known about items, apart from their events."""

from pydantic import BaseModel


class Item(BaseModel):
    """One item's catalogue record. A field that is None is unknown, and leaves an earlier value in place."""

    title: str | None = None
    categories: list[str] | None = None
    available: bool | None = None

    def changed_by(self, change: "Item") -> "Item":
        return self.model_copy(update=change.model_dump(exclude_none=True))


Catalogue = dict[str, Item]


def merged(catalogue: Catalogue, changes: Catalogue) -> Catalogue:
    return catalogue | {item_id: catalogue.get(item_id, new).changed_by(new) for item_id, new in changes.items()}
