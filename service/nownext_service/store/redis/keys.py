"""The key layout, which is part of the store's format.

Users are hashed into buckets, and a bucket is a hash tag. A user's keys and their bucket's then share a cluster
slot, so one script can change them together. The tag comes before the id, whose own braces therefore do nothing.
"""

from functools import lru_cache
from typing import NamedTuple

from nownext_service.store.erasures import BUCKETS as BUCKETS
from nownext_service.store.erasures import bucket_of as bucket_of

META = "nownext:meta"
UNPLACED_ERASURES = f"nownext:{{{META}}}:erased"  # Marks whose bucket is not known. In the same slot.
ITEM_REVISIONS = "nownext:{items}:revisions"
ITEM_FIELDS = {field: f"nownext:{{items}}:{field}" for field in ("title", "categories", "available", "attributes")}
ATTRIBUTE_TYPES, ATTRIBUTE_COUNTS = "nownext:{items}:attribute-types", "nownext:{items}:attribute-counts"
SETS, SETS_REVISION = "nownext:{sets}:index", "nownext:{sets}:revision"
RECENT = "nownext:recent"
RECENT_BY_USER = f"nownext:{{{RECENT}}}:by-user"  # In the same slot.
WORKERS = "nownext:workers"
OPEN_MERGES = "nownext:open-merges"
FOLLOWED_TAGS = ("items", "sets", RECENT)  # Of what workers copy. A key without a tag is its own.
HISTORY = "h"
VISITORS = "v"


def history(user_id: str) -> str:
    return f"nownext:{{{bucket_of(user_id)}}}:h:{user_id}"


def pattern_of(kind: str) -> str:
    """Return a pattern for every user's key of a kind, which is HISTORY or VISITORS."""
    return f"nownext:{{*}}:{kind}:*"


def user_of(key: bytes, kind: str) -> str | None:
    """None for any other key that the kind's pattern happens to match."""
    _, _, found, user_id = key.decode().split(":", 3)
    return user_id if found == kind else None


def visitors(user_id: str) -> str:
    return f"nownext:{{{bucket_of(user_id)}}}:v:{user_id}"


def erasures(bucket: int) -> str:
    return f"nownext:{{{bucket}}}:erased"


@lru_cache(maxsize=BUCKETS)
def for_writing(bucket: int) -> tuple[str, str, str]:
    """What a write to a history also uses: erasures, the sizes of long histories, and a scratch key."""
    return erasures(bucket), f"nownext:{{{bucket}}}:sizes", f"nownext:{{{bucket}}}:scratch"


def item_set(name: str) -> str:
    return f"nownext:{{sets}}:set:{name}"


def document(name: str) -> str:
    return f"nownext:document:{name}"


def status(worker: str) -> str:
    return f"nownext:worker:{worker}"


def beat(tag: str, name: str) -> str:
    return f"nownext:{{{tag}}}:beat:{name}"


class OutcomeKeys(NamedTuple):
    """The keys of one experiment in one bucket."""

    users: str
    open: str
    shown: str
    totals: str


@lru_cache(maxsize=4 * BUCKETS)
def outcomes(experiment: str, bucket: int) -> OutcomeKeys:
    return OutcomeKeys(*(f"nownext:{{{bucket}}}:x:{experiment}:{part}" for part in OutcomeKeys._fields))


def measures(experiment: str, bucket: int) -> tuple[str, str]:
    """Return the keys of each closed user's measures, and of their sums."""
    return f"nownext:{{{bucket}}}:x:{experiment}:measures", f"nownext:{{{bucket}}}:x:{experiment}:sums"


def writer(experiment: str, name: str) -> str:
    """Counts that belong to no user are kept with the first bucket's."""
    return f"nownext:{{0}}:x:{experiment}:writer:{name}"
