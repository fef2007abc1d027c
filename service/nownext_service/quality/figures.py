"""The daily figures, which are one document in the store."""

from datetime import date, timedelta

from nownext_core.api.quality import Day, Quality
from nownext_service.quality.sketch import Sketch, hash_of, size_of
from nownext_service.store.base import Store, StoreFullError

DOCUMENT = "quality"
DAYS_KEPT = 30
_DAYS_TO_COMPARE, _FEWEST_EXPECTED_HITS = 7, 30


def sketch_name(day: date, model: str, scenario: str | None) -> str:
    return f"{DOCUMENT}:{day}:{model}:{scenario or ''}"


def sketch_name_of(row: Day) -> str:
    return sketch_name(row.day, row.model, row.scenario)


def change_in_hits(quality: Quality, row: Day) -> float:
    """Return a day's hit share as a multiple of that of the week before, or 1 if there are too few users to tell."""
    week = [
        other
        for other in quality.days
        if (other.model, other.scenario) == (row.model, row.scenario)
        and timedelta(0) < row.day - other.day <= timedelta(_DAYS_TO_COMPARE)
    ]
    hits = sum((other.hit_share or 0) * other.sampled_users for other in week)
    usual = hits / (sum(other.sampled_users for other in week) or 1)
    return (row.hit_share or 0) / usual if min(hits, usual * row.sampled_users) >= _FEWEST_EXPECTED_HITS else 1.0


def figures_of(sketch: Sketch, day: date, model: str, scenario: str | None, catalogue: int) -> Day:
    replies, fallbacks = map(sum, zip(*sketch.replies.values(), strict=True))
    return Day(
        day=day,
        model=model,
        scenario=scenario,
        users=size_of(sketch.users, is_sample=sketch.is_sample),
        sampled_users=len(sketch.users),
        hit_share=len(sketch.hits) / len(sketch.users) if sketch.users else None,
        coverage=min(size_of(sketch.items) / catalogue, 1),
        replies=replies,
        fallback_share=fallbacks / replies,
    )


async def read_quality(store: Store) -> Quality:
    return Quality.model_validate_json((await store.documents.read(DOCUMENT))[1] or "{}")


async def forget_users(store: Store, user_ids: list[str]) -> None:
    """Take these users out of the days that are still open. A final day has only counts."""
    erased = set(map(hash_of, user_ids))
    for name in [sketch_name_of(row) for row in (await read_quality(store)).days if not row.final]:
        try:
            while not await _forget_in_sketch(store, name, erased):
                pass
        except StoreFullError:  # An erasure must work in a full store. The day's figures so far stay.
            await store.documents.delete(name)


async def _forget_in_sketch(store: Store, name: str, erased: set[int]) -> bool:
    """Return False if a worker wrote first."""
    revision, text = await store.documents.read(name)
    sketch = Sketch.model_validate_json(text or "{}")
    rest = sketch.without(erased)
    return rest is sketch or await store.documents.write(name, rest.model_dump_json(), revision)


async def write_days(store: Store, rows: list[Day], today: date) -> Quality:
    """It also closes the days that no worker adds to any more, and drops the oldest."""
    quality = await read_quality(store)
    closing = [row for row in quality.days if not row.final and row.day < today - timedelta(1)]
    if not (rows or closing):
        return quality
    for row in closing:
        await store.documents.delete(sketch_name_of(row))
        row.final = True

    def change(text: str | None) -> str:
        stored = {sketch_name_of(row): row for row in Quality.model_validate_json(text or "{}").days}
        for row in (*closing, *rows):
            if row.replies >= stored.get(sketch_name_of(row), row).replies:  # Another worker may have been quicker.
                stored[sketch_name_of(row)] = row
        kept = (row for _, row in sorted(stored.items()) if not row.final or today - row.day < timedelta(DAYS_KEPT))
        return Quality(days=list(kept)).model_dump_json()

    return Quality.model_validate_json(await store.documents.change(DOCUMENT, change))
