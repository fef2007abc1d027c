"""The key layout, which is part of the store's format.

Users are hashed into buckets, and a bucket is a hash tag. A user's keys and their bucket's then share a cluster
slot, so one script can change them together. The tag comes before the id, whose own braces therefore do nothing.

A namespace's keys begin with `nownext:@NAME:`. No other key has `@` in that place, so no pattern finds another's.
"""

from functools import lru_cache
from typing import NamedTuple

from nownext_service.store.erasures import BUCKETS, bucket_of

HISTORY = "h"
VISITORS = "v"
OF_ANY_NAMESPACE = "nownext:@*"


class OutcomeKeys(NamedTuple):
    """The keys of one experiment in one bucket."""

    users: str
    open: str
    shown: str
    totals: str


class Keys:
    """Names the keys of one namespace."""

    def __init__(self, namespace: str | None = None) -> None:
        self._prefix = prefix = f"nownext:@{namespace}:" if namespace else "nownext:"
        self.meta = f"{prefix}meta"
        self.unplaced_erasures = f"{prefix}{{{self.meta}}}:erased"  # Marks with no known bucket. In the same slot.
        self.item_revisions = f"{prefix}{{items}}:revisions"
        self.item_fields = {
            field: f"{prefix}{{items}}:{field}" for field in ("title", "categories", "available", "attributes")
        }
        self.attribute_types = f"{prefix}{{items}}:attribute-types"
        self.attribute_counts = f"{prefix}{{items}}:attribute-counts"
        self.sets = f"{prefix}{{sets}}:index"
        self.sets_revision = f"{prefix}{{sets}}:revision"
        self.recent = f"{prefix}recent"
        self.recent_by_user = f"{prefix}{{{self.recent}}}:by-user"  # In the same slot.
        self.workers = f"{prefix}workers"
        self.open_merges = f"{prefix}open-merges"
        self.followed_tags = ("items", "sets", self.recent)  # Of what workers copy. A key without a tag is its own.
        # Every event and every list needs these.
        self.for_writing = lru_cache(BUCKETS)(self._for_writing)
        self.outcomes = lru_cache(4 * BUCKETS)(self._outcomes)
        self.for_exposing = lru_cache(2 * BUCKETS)(self._for_exposing)

    def history(self, user_id: str) -> str:
        return f"{self._prefix}{{{bucket_of(user_id)}}}:h:{user_id}"

    def pattern_of(self, kind: str) -> str:
        """Return a pattern for every user's key of a kind, which is HISTORY or VISITORS."""
        return f"{self._prefix}{{*}}:{kind}:*"

    def user_of(self, key: bytes, kind: str) -> str | None:
        """None for any other key that the kind's pattern happens to match."""
        _, found, user_id = key.decode().removeprefix(self._prefix).split(":", 2)
        return user_id if found == kind else None

    def visitors(self, user_id: str) -> str:
        return f"{self._prefix}{{{bucket_of(user_id)}}}:v:{user_id}"

    def erasures(self, bucket: int) -> str:
        return f"{self._prefix}{{{bucket}}}:erased"

    def _for_writing(self, bucket: int) -> tuple[str, str, str]:
        """What a write to a history also uses: erasures, the sizes of long histories, and a scratch key."""
        return self.erasures(bucket), f"{self._prefix}{{{bucket}}}:sizes", f"{self._prefix}{{{bucket}}}:scratch"

    def item_set(self, name: str) -> str:
        return f"{self._prefix}{{sets}}:set:{name}"

    def document(self, name: str) -> str:
        return f"{self._prefix}document:{name}"

    def status(self, worker: str) -> str:
        return f"{self._prefix}worker:{worker}"

    def beat(self, tag: str, name: str) -> str:
        return f"{self._prefix}{{{tag}}}:beat:{name}"

    def daily_counts(self, day: int) -> str:
        """Only format 1 has these."""
        return f"{self._prefix}popular:{day}"

    def _outcomes(self, experiment: str, bucket: int) -> OutcomeKeys:
        return OutcomeKeys(*(self._of_experiment(experiment, bucket, part) for part in OutcomeKeys._fields))

    def _for_exposing(self, experiment: str, bucket: int) -> list[bytes]:
        """As bytes, which redis-py passes on far quicker than text."""
        return [key.encode() for key in (self.erasures(bucket), *self.outcomes(experiment, bucket))]

    def measures(self, experiment: str, bucket: int) -> tuple[str, str]:
        """Return the keys of each closed user's measures, and of their sums."""
        return self._of_experiment(experiment, bucket, "measures"), self._of_experiment(experiment, bucket, "sums")

    def writer(self, experiment: str, name: str) -> str:
        """Counts that belong to no user are kept with the first bucket's."""
        return self._of_experiment(experiment, 0, f"writer:{name}")

    def _of_experiment(self, experiment: str, bucket: int, part: str) -> str:
        return f"{self._prefix}{{{bucket}}}:x:{experiment}:{part}"
