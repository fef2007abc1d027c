"""What the calls of Segment's tracking API mean here. RudderStack's are the same."""

import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from nownext_core.data.events import RETURN_TYPE, is_placeholder, type_key
from nownext_core.logs.names import TYPES_THAT_UNDO

Fields = Mapping[str, Any]

_ITEM_FIELDS = ("product_id", "productId", "sku")
# Names are compared by their letters alone. "Completed Order" is from the first version of Segment's e-commerce events.
_SIGNS = {
    **dict.fromkeys(["ordercompleted", "completedorder"], 1),
    **dict.fromkeys(["orderrefunded", "refundedorder", "ordercancelled", "ordercanceled", "cancelledorder"], -1),
}
_ONLY_SHOWN = {"productlistviewed", "productlistfiltered", "productssearched", "viewedproductcategory"}


def merge_of(call: Fields) -> dict[str, Any] | None:
    """Return the body of the merge that an identify or alias call asks for, if it has both ids."""
    visitor = _first(call, "previousId" if call.get("type") == "alias" else "anonymousId")
    user_id = _first(call, "userId")
    if call.get("type") not in ("identify", "alias") or visitor is None or user_id is None or visitor == user_id:
        return None
    return {"from_user_id": visitor, "into_user_id": user_id}


def events_of(call: Fields) -> list[dict[str, Any]]:
    """Return a track call's events, one for each product. They are checked later, as any posted event is."""
    name = call.get("event")
    kind = re.sub("[^a-z]", "", name.lower()) if isinstance(name, str) else ""
    if call.get("type") != "track" or kind in _ONLY_SHOWN:
        return []
    properties = _object(call.get("properties"))
    products = properties.get("products")
    has_lines = isinstance(products, list) and bool(products)
    key = _first(call, "messageId")
    if key is None and _SIGNS.get(kind) == 1 and (order_id := _first(properties, "order_id")) is not None:
        key = f"order:{order_id}"
    events = []
    for number, line in enumerate(map(_object, properties["products"] if has_lines else [properties])):
        item_id = _first(line, *_ITEM_FIELDS, *(["id"] if has_lines else []))
        if item_id is None:
            continue
        quantity = _number(line.get("quantity"))
        is_return = quantity is not None and quantity < 0 and not re.search(TYPES_THAT_UNDO, type_key(str(name)))
        request_id = _first(line, "request_id") or _first(properties, "request_id")
        events.append(
            {
                "user_id": _first(call, "userId", "anonymousId"),
                "item_id": item_id,
                "type": RETURN_TYPE if is_return else name,
                "timestamp": _first(call, "timestamp", "originalTimestamp"),
                "value": _value(line, _SIGNS[kind]) if kind in _SIGNS else None,
                "timezone": _first(_object(call.get("context")), "timezone"),
                "event_id": f"{key}:{number}" if has_lines and key is not None else key,
                "request_id": request_id if isinstance(request_id, str) else None,
            }
        )
    return events


def _value(line: Fields, sign: int) -> object:
    """Return price times quantity. What is no number is returned as it is, so that the event's check names it."""
    price = _first(line, "price")
    quantity = _first(line, "quantity")
    if price is None:
        return None
    amount = _number(price)
    count = Decimal(1) if quantity is None else _number(quantity)
    if amount is None or count is None:
        return str(price)
    return float(amount * count if sign > 0 else 0 - abs(amount * count))


def _number(value: object) -> Decimal | None:
    """Shops often send numbers as text."""
    with suppress(ArithmeticError):
        if type(value) in (int, float, str) and abs(number := Decimal(str(value))) < 10**100:
            return number
    return None


def _first(fields: Fields, *names: str) -> Any:
    """Return the first of these fields that has a value. Trackers write null, or a placeholder, for none."""
    for name in names:
        value = fields.get(name)
        if value is not None and not (isinstance(value, str) and is_placeholder(value)):
            return value
    return None


def _object(value: object) -> Fields:
    return value if isinstance(value, dict) else {}
