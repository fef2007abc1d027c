"""Product feeds in XML: RSS and Atom, as Google Merchant Center and Meta take them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

from lxml import etree

from nownext_core.errors import NownextError

_MERCHANT = "base.google.com"  # In the name of the namespace that feeds call g.


def feed_records(stream: IO[bytes]) -> Iterator[dict[str, str | list[str]]]:
    """Yield each item's fields. No entity is expanded, and no other file is read."""
    elements = etree.iterparse(stream, tag=("{*}item", "{*}entry"), resolve_entities=False, no_network=True)
    has_items = False
    try:
        for _, element in elements:
            parent = element.getparent()
            if parent is None or not (parent.getparent() is None or etree.QName(parent).localname == "channel"):
                continue
            has_items = True
            yield _fields(element)
            element.clear()
    except etree.XMLSyntaxError as error:
        raise NownextError(f"the file is cut short, or is not valid XML: {error.msg}.") from None
    if not has_items:
        raise NownextError("the XML has no <item> or <entry>, so it is not a product feed.")


def _fields(item: Any) -> dict[str, str | list[str]]:
    """A field that is repeated gives a list. One with fields of its own, such as g:shipping, is left out."""
    if (entity := next(item.iter(etree.Entity), None)) is not None:
        raise NownextError(f"line {item.sourceline} has an item with the entity {entity.text}. Write its text instead.")
    general = defaultdict[str, list[str]](list)
    merchants = defaultdict[str, list[str]](list)  # These win: Atom has an id and a title too.
    for field in item.iterchildren(etree.Element):
        name = etree.QName(field)
        is_flat = next(field.iterchildren(etree.Element), None) is None
        if is_flat and (text := "".join(field.itertext()).strip() or field.get("href")):
            (merchants if _MERCHANT in (name.namespace or "") else general)[name.localname].append(text)
    return {name: texts if texts[1:] else texts[0] for name, texts in (general | merchants).items()}
