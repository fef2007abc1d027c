"""The key layout, which is part of the store's format.

Users are hashed into buckets, and a bucket is a hash tag. A user's keys and their bucket's then share a cluster
slot, so one script can change them together. The tag comes before the id, whose own braces therefore do nothing.
"""

import zlib

from nownext_core.catalogue import Item

BUCKETS = 1024
META = "nownext:meta"
ITEM_REVISIONS = "nownext:{items}:revisions"
ITEM_FIELDS = {field: f"nownext:{{items}}:{field}" for field in Item.model_fields}
EVERY_HISTORY = "nownext:{*}:h:*"


def bucket_of(user_id: str) -> int:
    return zlib.crc32(user_id.encode()) % BUCKETS


def history(user_id: str) -> str:
    return f"nownext:{{{bucket_of(user_id)}}}:h:{user_id}"


def user_of_history(key: bytes) -> str | None:
    """None for any other key that the pattern EVERY_HISTORY happens to match."""
    _, _, kind, user_id = key.decode().split(":", 3)
    return user_id if kind == "h" else None


def erasures(bucket: int) -> str:
    return f"nownext:{{{bucket}}}:erased"


def popular(day: int) -> str:
    return f"nownext:popular:{day}"
