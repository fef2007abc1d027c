"""From an item file on disk to a Catalogue, and to what semantic ids are made of."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

from nownext_core.data.catalogue import Catalogue, Item
from nownext_core.data.log import Log, Reading
from nownext_core.errors import NownextError
from nownext_core.logs import names
from nownext_core.logs.advice import advise_on_id_column, advise_on_records
from nownext_core.logs.attribute_columns import read_attributes
from nownext_core.logs.availability_column import read_availability
from nownext_core.logs.category_column import read_categories
from nownext_core.logs.columns import Role, plain
from nownext_core.logs.frames import Data
from nownext_core.logs.id_column import number_ids
from nownext_core.logs.item_rows import UNTITLED, join_rows
from nownext_core.logs.opening import open_table
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.logs.table import Table
from nownext_core.logs.value_column import read_item_numbers
from nownext_core.logs.vector_column import read_vectors
from nownext_core.util.arrays import Floats

_TOTAL = "rowid = (SELECT max(rowid) FROM raw WHERE item_id <> '') AND item_id SIMILAR TO '(?i)(grand )?total:?'"
_BRAND = Role("brand", names.BRAND, required=False, extra=True, by_content=True)
_PRICE = Role("value", names.PRICE, required=False, extra=True, by_content=True)
_FAMILY_ROLES = [
    Role("product", names.PRODUCT, required=False, aside=True),
    Role("parent", names.FAMILY, required=False, aside=True),
]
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
    undecided: Set[str] = frozenset()  # The items whose availability is an unknown word.
    # Signs of delimited text that was cut short. Other formats cannot be read at all then.
    short_last_row: str | None = None  # Its place, if no other row lacks fields.
    ends_line: bool | None = None


def read_items(
    data: Data,
    options: ItemOptions | None = None,
    content: bool = False,
    stored: Catalogue | None = None,
    known: Log | Collection[str] = (),
) -> tuple[ItemFile, Reading]:
    """Read an item file. Of several id columns, the one that matches `known` is taken.

    Texts and vectors are read only with `content`. Attributes keep the types that they have in the `stored` records.
    """
    options = options or ItemOptions()
    own = _own_roles(options, known)
    roles = [*own, _BRAND, _PRICE, *_FAMILY_ROLES, *(_CONTENT_ROLES if content else ())]
    layout = LogOptions(delimiter=options.items_delimiter, charset=options.items_charset)
    with open_table(data, roles, layout, options.as_flags(), [*own, *_CONTENT_ROLES]) as table:
        if content and table.labels.keys().isdisjoint(("title", "text", "vector")):
            table.refuse("there is no title, text or vector column, and semantic ids are made from one of those.")
        if len(set(table.labels.values())) == 1 and "title" not in table.labels:
            table.refuse("there is no title, categories or attribute column.")
        rows = _rows_of_items(table)
        short_last_row = _short_last_row(table)
        titles = _texts(table, "title", rows)
        prices = _prices(table, rows)
        lists = read_categories(table) if "categories" in table.labels else {}
        availability = read_availability(table, rows, is_guessed=options.items_available_col is None)
        attributes = read_attributes(table, stored or {}, rows)
        categories = _with_product_types(table, list(map(lists.get, table.cells("categories"))), attributes)
        catalogue = {
            item_id: Item.model_construct(
                title=titles.get(item_id),
                categories=categories[row],
                available=availability.get(item_id),
                attributes={name: values[row] for name, values in attributes.items()} or None,
            )
            for item_id, row in rows.items()
        }
        vectors = None
        if "vector" in table.labels:
            by_row = read_vectors(table)
            vectors = {item_id: by_row[row] for item_id, row in rows.items() if row in by_row}
        if isinstance(known, Log):
            advise_on_records(table, rows, known)
        elif not known:
            advise_on_id_column(table)
        texts = titles | _texts(table, "text", rows) if content else {}
        brands = _texts(table, "brand", rows)
        undecided = {item_id for item_id, answer in availability.items() if answer is None}
        file = ItemFile(catalogue, texts, vectors, brands, prices, undecided, short_last_row, table.ends_line)
        return file, table.reading()


def with_parents(items: ItemFile, parents: Mapping[str, str]) -> ItemFile:
    """Return the item file in which each parent has what it lacks from its first member."""

    def filled(values: dict[str, Any], join: Callable[[Any, Any], Any] = lambda _, own: own) -> dict[str, Any]:
        firsts = {parent: values[member] for member, parent in reversed(list(parents.items())) if member in values}
        return values | {i: join(first, values[i]) if i in values else first for i, first in firsts.items()}

    return replace(
        items,
        catalogue=filled(items.catalogue, Item.changed_by),
        texts=filled(items.texts),
        vectors=items.vectors and filled(items.vectors),
        brands=filled(items.brands),
        prices=filled(items.prices),
    )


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

    def role(name: str, tiers: tuple[str, ...], option: str, **more: Any) -> Role:
        flag = "--" + option.replace("_", "-")
        return Role(name, tiers, flag=flag, chosen=getattr(options, option), by_content=True, **more)

    roles = [
        role("item_id", (*names.ITEM_ID, *as_in_log), "items_id_col", known=ids),
        role("title", names.TITLE, "items_title_col", required=False, lists="joined"),
        role("categories", names.CATEGORIES, "items_categories_col", required=False, lists="json"),
        role("available", names.AVAILABLE, "items_available_col", required=False, extra=True),
    ]
    return [role for role in roles if role.chosen != "" or not role.extra]


def _rows_of_items(table: Table) -> dict[str, int]:
    """Return each item's rowid, and count the rows that are no item."""
    lone = table.one("UPDATE raw SET item_id = NULL WHERE lone NOTNULL")[0] if "lone" in table.columns else 0
    totals = table.one(f"UPDATE raw SET item_id = NULL WHERE {_TOTAL} AND {UNTITLED}")[0]
    if not number_ids(table, "item_id"):
        table.refuse("there are no items.")
    (no_id,) = table.one("SELECT count(*) FROM raw ANTI JOIN item_ids ON item_id = written")
    table.skipped["with only one field"] = lone
    table.skipped["with a total"] = totals
    table.skipped["with no item"] = no_id - table.empty_rows("item_id") - lone - totals
    return join_rows(table)


def _short_last_row(table: Table) -> str | None:
    if "short" not in table.columns:
        return None
    first_short, last = table.one("SELECT min(rowid) FILTER (short NOTNULL), max(rowid) FROM raw WHERE item_id <> ''")
    if first_short != last:
        return None
    table.note(f"{table.place(last)} is the last, and the only one that lacks fields. The file may be cut short.")
    return table.place(last)


def _texts(table: Table, column: str, rows: Mapping[str, int]) -> dict[str, str]:
    cells = table.cells(column)
    return {item_id: text for item_id, row in rows.items() if (text := cells[row].strip(" "))}


def _with_product_types(
    table: Table, categories: list[list[str] | None], attributes: Mapping[str, Sequence[Any]]
) -> list[list[str] | None]:
    """A product feed has Google's category, often only as a number, and the shop's own. An item gets both."""
    if table.labels.get("categories") != "google_product_category" or "product_type" not in attributes:
        return categories
    own = ([value] if isinstance(value, str) else value for value in attributes["product_type"])
    return [
        list(dict.fromkeys([*types, *(names or ())])) if isinstance(types, list) else names
        for types, names in zip(own, categories, strict=True)
    ]


def _prices(table: Table, rows: Mapping[str, int]) -> dict[str, float]:
    """Prices that cannot be compared, as in two currencies, stay only an attribute."""
    if _PRICE.name not in table.labels:
        return {}
    try:
        read_item_numbers(table, _PRICE.name, "price", is_lenient=True)
    except NownextError as error:
        table.note(f"Column {table.labels.pop(_PRICE.name)!r} is not used as the price. {error}")
        return {}
    amounts = dict(table.db.execute("SELECT written, amount FROM amounts").fetchall())
    cells = table.cells(_PRICE.name)
    return {item_id: amounts[cells[row]] for item_id, row in rows.items() if cells[row] in amounts}
