"""The catalogue on Redis: a hash for each field, and the revision at which each item last changed."""

from functools import partial
from itertools import chain
from typing import Any

from pydantic_core import from_json, to_json

from nownext_core.data.catalogue import (
    MAX_ATTRIBUTES,
    Catalogue,
    Item,
    attribute_types,
    in_pages,
    too_many_attributes,
    wrong_type,
)
from nownext_service.store.items import ITEMS_A_PAGE, Attributes, Items
from nownext_service.store.redis.connection import RedisConnection, script
from nownext_service.turns import aside


class RedisItems(Items):
    """Items on Redis. put_items.lua describes how attributes are kept."""

    def __init__(self, connection: RedisConnection) -> None:
        self._keys = connection.keys
        self._send = connection.send

    async def put(self, items: Catalogue) -> None:
        touched = [
            self._keys.item_revisions,
            self._keys.attribute_types,
            self._keys.attribute_counts,
            *self._keys.item_fields.values(),
        ]
        found = attribute_types(items) if len(items) <= ITEMS_A_PAGE else await aside(partial(attribute_types, items))
        types = [part for name, kind in found.items() for part in (to_json(name), kind)]
        for page in in_pages(items, ITEMS_A_PAGE):
            records = chain.from_iterable((item_id, *_pack(item)) for item_id, item in page.items())
            (refusal,) = await self._send(script("put_items", touched, [MAX_ATTRIBUTES, len(types), *types, *records]))
            if refusal:
                name, kind = refusal
                raise wrong_type(from_json(name), kind.decode()) if name else too_many_attributes()

    async def changed(self, after: int) -> tuple[int, Catalogue]:
        newest, changed = await self._send(
            ("ZRANGE", self._keys.item_revisions, -1, -1, "WITHSCORES"),
            ("ZRANGEBYSCORE", self._keys.item_revisions, f"({after}", "+inf", "WITHSCORES", "LIMIT", 0, ITEMS_A_PAGE),
        )
        if not changed:
            return int(newest[1]) if newest else 0, {}
        item_ids = changed[::2]
        columns = await self._send(*(("HMGET", key, *item_ids) for key in self._keys.item_fields.values()))
        records = zip(item_ids, *columns, strict=True)
        return int(changed[-1]), {item_id.decode(): _unpack(*fields) for item_id, *fields in records}

    async def attributes(self) -> Attributes:
        types, counts = await self._send(
            *(
                script("read_hash for_each", [key], [1])
                for key in (self._keys.attribute_types, self._keys.attribute_counts)
            )
        )
        kinds, by_name = (dict(zip(pairs[::2], pairs[1::2], strict=True)) for (pairs,) in (types, counts))
        return {from_json(name): (kind.decode(), int(by_name.get(name, 0))) for name, kind in kinds.items()}


def _pack(item: Item) -> list[bytes]:
    lines = (b"%b:\t%b" % (to_json(name), to_json(value)) for name, value in (item.attributes or {}).items())
    fields = (item.title, item.categories, item.available)
    return [*(b"" if value is None else to_json(value) for value in fields), b"\n".join(lines)]


def _unpack(title: Any, categories: Any, available: Any, attributes: Any) -> Item:
    return Item.model_validate_json(
        b'{"title":%b,"categories":%b,"available":%b,"attributes":%b}'
        % (
            *(text or b"null" for text in (title, categories, available)),
            b"{%b}" % attributes.replace(b"\n", b",") if attributes else b"null",
        )
    )
