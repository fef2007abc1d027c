"""The catalogue's records, as the stores keep them."""

from abc import ABC, abstractmethod

from nownext_core.data.catalogue import AttributeType, Catalogue

ITEMS_A_PAGE = 100  # Redis does nothing else while it writes a page, and a worker while it reads one in.

Attributes = dict[str, tuple[AttributeType, int]]  # Each one's type, and how many items have it.


class Items(ABC):
    """Keeps the records. A removed attribute stays in its record as None, because a bundle may have a value for it."""

    @abstractmethod
    async def put(self, items: Catalogue) -> None:
        """If an attribute has the wrong type, or there are too many, it raises FieldError and changes nothing."""

    @abstractmethod
    async def changed(self, after: int) -> tuple[int, Catalogue]:
        """A page of the items that changed after a revision, and the revision to ask from next.

        A revision lower than `after` means that the store was emptied or restored.
        """

    @abstractmethod
    async def attributes(self) -> Attributes:
        """One that no item has any more stays listed, until its place is needed."""
