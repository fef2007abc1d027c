"""items.json: the items that a model knows, in the order of their numbers."""

from pydantic import BaseModel

from nownext_core.data.catalogue import Catalogue


class Vocabulary(BaseModel):
    """A model's item ids, with their popularity in its log and their catalogue records."""

    ids: list[str]
    popularity: list[float]  # Recent events for each item, which ranks them for users with no history.
    catalogue: Catalogue = {}
