"""From an item file on disk to a Catalogue, and to what semantic ids are made of."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nownext_core.data.catalogue import AttributeType, Catalogue, Item
from nownext_core.data.log import Log, Reading
from nownext_core.errors import NownextError
from nownext_core.logs import names
from nownext_core.logs.advice import advise_on_records
from nownext_core.logs.attribute_columns import read_attributes
from nownext_core.logs.availability_column import read_availability
from nownext_core.logs.category_column import read_categories
from nownext_core.logs.columns import Role, plain
from nownext_core.logs.files import is_stream
from nownext_core.logs.frames import Data
from nownext_core.logs.id_column import number_ids
from nownext_core.logs.opening import open_table
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.logs.table import Table
from nownext_core.logs.value_column import read_prices
from nownext_core.logs.vector_column import read_vectors
from nownext_core.util.arrays import Floats

_UNTITLED = "(trim(coalesce(title, '')) = '')"
_TOTAL = "rowid = (SELECT max(rowid) FROM raw WHERE item_id <> '') AND item_id SIMILAR TO '(?i)(grand )?total:?'"
_BRAND = Role("brand", names.BRAND, required=False, extra=True)
_PRICE = Role("value", names.PRICE, required=False, extra=True)
_PRODUCT = Role("product", names.PRODUCT, required=False, aside=True)
_CONTENT_ROLES = [
    Role("text", ("text",), required=False, lists="joined"),
    Role("vector", names.VECTOR, required=False, lists="joined"),
]


@dataclass(frozen=True)
class ItemFile:
    """What an item file says: catalogue records, and the brands, prices, texts or vectors that a model learns from."""

    catalogue: Catalogue = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    vectors: dict[str, Floats] | None = None  # None if the file has no such column.
    brands: dict[str, str] = field(default_factory=dict)
    prices: dict[str, float] = field(default_factory=dict)


def read_items(
    data: Data,
    options: ItemOptions | None = None,
    content: bool = False,
    types: Mapping[str, AttributeType] | None = None,
    known: Log | Collection[str] = (),
) -> tuple[ItemFile, Reading]:
    """Of two rows for one item, the later counts. Of several id columns, the one that matches `known` is taken.

    Texts and vectors are read only with `content`. `types` are those of the attributes that exist already.
    """
    if isinstance(data, Path) and is_stream(data):
        raise NownextError("Only a log can come from standard input or a pipe. Save the items as a file.")
    options = options or ItemOptions()
    own = _own_roles(options, known)
    roles = [*own, _BRAND, _PRICE, _PRODUCT, *(_CONTENT_ROLES if content else ())]
    layout = LogOptions(delimiter=options.items_delimiter, charset=options.items_charset)
    with open_table(data, roles, layout, options.as_flags(), [*own, *_CONTENT_ROLES]) as table:
        if content and table.labels.keys().isdisjoint(("title", "text", "vector")):
            table.refuse("there is no title, text or vector column, and semantic ids are made from one of those.")
        if len(set(table.labels.values())) == 1 and "title" not in table.labels:
            table.refuse("there is no title, categories or attribute column.")
        lone = table.one("UPDATE raw SET item_id = NULL WHERE lone NOTNULL")[0] if "lone" in table.columns else 0
        totals = table.one(f"UPDATE raw SET item_id = NULL WHERE {_TOTAL} AND {_UNTITLED}")[0]
        number_ids(table, "item_id")
        _fill_variants(table)
        text = "coalesce(nullif(trim(text), ''), nullif(trim(title), ''))" if content else "NULL"
        rows = table.db.execute(
            f"""SELECT name, nullif(trim(title), ''), categories, available, {text}, trim(brand), value, raw.rowid
                FROM raw JOIN item_ids ON item_id = written ORDER BY raw.rowid"""
        ).fetchall()
        if not rows:
            table.refuse("there are no items.")
        latest = {item_id: rest for item_id, *rest in rows}
        without_id = table.one("SELECT count(*) FROM raw")[0] - table.empty_rows("item_id") - len(rows) - lone - totals
        table.skipped |= {"with only one field": lone, "with a total": totals, "with no item": without_id}
        table.skipped["replaced by a later row"] = len(rows) - len(latest)
        lists = read_categories(table) if "categories" in table.labels else {}
        amounts, vectors = _prices(table), None
        availability = read_availability(table, options.items_available_col is None)
        in_stock = {row[0] for row in rows if availability.get(row[3])} if "product" in table.labels else ()
        if (price := table.labels.get(_PRICE.name)) in table.others:  # Many shops export prices as text.
            table.others[price] = table.others[price][0], None
        attributes = read_attributes(table, types or {})
        if "vector" in table.labels:
            by_row = read_vectors(table)
            vectors = {item_id: by_row[row] for item_id, (*_, row) in latest.items() if row in by_row}
        if isinstance(known, Log):
            advise_on_records(table, latest, known)
    catalogue = {
        item_id: Item.model_construct(
            title=title,
            categories=lists.get(categories),
            available=item_id in in_stock or availability.get(available),  # One variant is enough.
            attributes={name: values[row] for name, values in attributes.items()} or None,
        )
        for item_id, (title, categories, available, *_, row) in latest.items()
    }
    texts = {item_id: text for item_id, (*_, text, _, _, _) in latest.items() if text}
    brands = {item_id: brand for item_id, (*_, brand, _, _) in latest.items() if brand}
    prices = {item_id: amounts[price] for item_id, (*_, price, _) in latest.items() if price in amounts}
    return ItemFile(catalogue, texts, vectors, brands, prices), table.reading()


def items_of_catalogue(catalogue: Catalogue) -> ItemFile:
    """What an item file with these records would say."""

    def attribute(role: Role, kind: type | tuple[type, ...]) -> dict[str, Any]:
        found = {}
        for item_id, item in catalogue.items():
            values = item.attributes or {}
            for at in role.matches(list(values))[:1]:
                if isinstance(value := list(values.values())[at], kind):
                    found[item_id] = value
        return found

    titles = {item_id: item.title for item_id, item in catalogue.items() if item.title}
    return ItemFile(catalogue, titles, None, attribute(_BRAND, str), attribute(_PRICE, (int, float)))


def _own_roles(options: ItemOptions, known: Log | Collection[str]) -> list[Role]:
    """The fields of an Item. They are not attributes too."""
    as_in_log = (plain(known.reading.columns.get("item", "")),) if isinstance(known, Log) else ()
    ids = frozenset(known.item_ids if isinstance(known, Log) else known)
    return [
        Role("item_id", (*names.ITEM_ID, *as_in_log), True, "--items-id-col", options.items_id_col, known=ids),
        Role("title", names.TITLE, False, "--items-title-col", options.items_title_col, lists="joined"),
        Role(
            "categories", names.CATEGORIES, False, "--items-categories-col", options.items_categories_col, lists="json"
        ),
        Role("available", names.AVAILABLE, False, "--items-available-col", options.items_available_col, extra=True),
    ]


def _fill_variants(table: Table) -> None:
    """Shops name a product in its first row only. A later row without a title gets its empty cells from there."""
    key = "product" if "product" in table.labels else "item_id"
    if "title" not in table.labels or not table.one(f"SELECT 1 FROM raw WHERE {key} <> '' AND {_UNTITLED} LIMIT 1"):
        return
    filled = (name for name in table.labels if name not in ("item_id", "product"))
    cells = ", ".join(
        f"""{name} = if(trim(coalesce(raw.{name}, ''), ' "') = '', first.{name}, raw.{name})""" for name in filled
    )
    table.db.execute(
        f"""UPDATE raw SET {cells}
            FROM (SELECT variant.row AS variant, titled.*
                  FROM (SELECT rowid AS row, {key} FROM raw WHERE {key} <> '' AND {_UNTITLED}) variant
                  ASOF JOIN (SELECT rowid AS row, * FROM raw WHERE NOT {_UNTITLED}) titled
                  ON variant.{key} = titled.{key} AND variant.row > titled.row) first
            WHERE raw.rowid = first.variant"""
    )


def _prices(table: Table) -> dict[str, float]:
    """By how each is written. Prices that cannot be compared, as in two currencies, stay only an attribute."""
    if _PRICE.name not in table.labels:
        return {}
    try:
        read_prices(table)
    except NownextError as error:
        table.note(f"Column {table.labels.pop(_PRICE.name)!r} is not used as the price. {error}")
        return {}
    return dict(table.db.execute("SELECT written, amount FROM amounts").fetchall())
