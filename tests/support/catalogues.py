"""Random catalogues and filters, and DuckDB as the judge of what a filter means."""

import json

import duckdb

from nownext_core.data.catalogue import Item

BRANDS = ["Acme", "acme", "L'Oréal", "", "x' or true --", "Zed", "é"]
TAGS = ["new", "sale", "odd", "even", "a b"]
PRICES = [0, 0.5, 1, 2.99, 3, -4, 1e9]
FIELDS = {"price": "DOUBLE", "cost": "DOUBLE", "brand": "VARCHAR", "organic": "BOOLEAN", "tags": "VARCHAR[]"}
SETS = ["north", "it's"]


def random_item(chance):
    """A change: some fields are left as they are, and some attributes are removed."""
    values = {
        "price": chance.choice(PRICES),
        "cost": chance.choice(PRICES),
        "brand": chance.choice(BRANDS),
        "organic": chance.random() < 0.5,
        "tags": chance.sample(TAGS, chance.randrange(3)),
    }
    return Item(
        available=chance.choice([None, None, True, True, False]),
        categories=chance.choice([None, chance.sample(TAGS, chance.randrange(3))]),
        attributes={
            name: chance.choice([value] * 4 + [None]) for name, value in values.items() if chance.random() < 0.8
        },
    )


def _literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "null" if value is None else str(value).lower()


def _contains(column, sql):
    """For us a missing value is unknown even beside an empty list."""
    return "null::boolean" if sql == "null" else f"list_contains({column}, {sql})"


def random_filter(chance, params, depth=3):
    """Our text and the same in SQL. Parameters that ours uses are added to `params`."""

    def value(choices):
        chosen = chance.choice([*choices * 3, None])
        if chance.random() < 0.6:
            return _literal(chosen), _literal(chosen)
        params[name := f"p{len(params)}"] = chosen
        return f":{name}", _literal(chosen)

    def both(form, *parts):
        return tuple(form.format(*(part[side] for part in parts)) for side in (0, 1))

    if depth and chance.random() < 0.7:
        form = chance.choice(["{} and {}", "{} or {}", "({} OR {})", "not {}", "not ({} and {})", "{} or {} and {}"])
        return both(form, *(random_filter(chance, params, depth - 1) for _ in range(form.count("{}"))))
    name, choices = chance.choice([("price", PRICES), ("brand", BRANDS), ("organic", [True, False])])
    sign, maybe_not = chance.choice(["=", "!=", "<", "<=", ">", ">="]), chance.choice(["", "not "])
    match chance.randrange(9):
        case 0 | 1:
            return both(f"{name} {sign} {{}}", value(choices))
        case 2:
            return both(f"{{}} {sign} {name}", value(choices))
        case 3:
            return both(f"{name} {maybe_not}in ({{}}, {{}})", value(choices), value(choices))
        case 4:
            params[key := f"p{len(params)}"] = listed = chance.sample([*choices, None], 2)
            return f"{name} {maybe_not}in :{key}", f"{name} {maybe_not}in ({', '.join(map(_literal, listed))})"
        case 5:
            return both(f"{chance.choice([*FIELDS, 'categories'])} is {maybe_not}null")
        case 6:
            (ours, sql), column = value(TAGS), chance.choice(["tags", "categories"])
            return f"{ours} {maybe_not}in {column}", f"({maybe_not}{_contains(column, sql)})"
        case 7:
            ours, sql = value(SETS)
            return f"in_set({ours})", _contains("sets", sql)
    return both(chance.choice([f"price {sign} cost", "organic"]))


class Judge:
    """Holds a catalogue in SQL."""

    def __init__(self, item_ids, catalogue, sets):
        self.db = duckdb.connect()
        columns = {"item_id": "VARCHAR", "categories": "VARCHAR[]", "sets": "VARCHAR[]", **FIELDS}
        rows = [
            {
                "item_id": item_id,
                "categories": (item := catalogue.get(item_id, Item())).categories,
                "sets": [name for name, members in sets.items() if item_id in members],
                **(item.attributes or {}),
            }
            for item_id in item_ids
        ]
        query = "CREATE TABLE items AS SELECT unnest(from_json(?, ?), max_depth := 2)"
        self.db.execute(query, [json.dumps(rows), json.dumps([columns])])

    def passing(self, sql):
        return {item_id for (item_id,) in self.db.execute(f"SELECT item_id FROM items WHERE {sql}").fetchall()}
