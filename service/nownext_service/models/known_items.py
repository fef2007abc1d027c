"""How many of the items in the newest events a model knows. A bundle from another shop or season knows few."""

from collections import Counter
from collections.abc import Callable, Container

from nownext_core.bundle.manifest import Manifest, read_checked
from nownext_core.data.families import parents_in
from nownext_core.data.times import CLOCK_LEAD, now
from nownext_core.model.vocabulary import CATALOGUE, catalogue_pages, read_items_file
from nownext_core.recommend.evidence.index import LiveIndex
from nownext_core.util.sorted_lists import VALUE
from nownext_core.util.urls import Location

_NEWEST_EVENTS, _LEAST_SHARE = 5000, 0.5


def newest_items(index: LiveIndex) -> Counter[bytes]:
    items = index.timeline_until(now() + CLOCK_LEAD)[-_NEWEST_EVENTS:, VALUE]
    return Counter({index.item_ids[item]: count for item, count in Counter(items.tolist()).items()})


def known_share(events: Counter[bytes], known: Container[bytes], head_of: Callable[[bytes], bytes]) -> float | None:
    """Return None if there are no events. A model knows a family by its head."""
    if not events:
        return None
    return sum(n for item_id, n in events.items() if item_id in known or head_of(item_id) in known) / events.total()


def share_of_bundle(events: Counter[bytes], folder: Location, manifest: Manifest) -> float | None:
    """It is slow, so call it in a thread."""
    if manifest.is_starter or not events:
        return None
    packed = read_checked(folder, manifest, CATALOGUE) if CATALOGUE in manifest.checksums else b""
    ids = read_items_file(read_checked(folder, manifest, manifest.items), packed)[0].ids
    parents = parents_in(catalogue_pages(packed))
    known = {item_id.encode() for item_id in ids}
    return known_share(events, known, lambda item_id: parents.get(item_id.decode(), "").encode())


def share_warnings(share: float | None) -> list[str]:
    if share is None or share >= _LEAST_SHARE:
        return []
    return [f"The bundle knows the items of only {share:.0%} of the newest events. Roll back, or retrain it."]
