"""Item files in the layouts of shops and product feeds. All values are made up."""

import csv
import json

import polars as pl
import pytest

from nownext_core.errors import NownextError
from nownext_core.logs.items import read_items
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.logs.reader import read_log

BOTH = ["Food, Drink", "Tea"]


def read(folder, content, name="items.csv", known=(), **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    file, reading = read_items(folder / name, ItemOptions(**options), known=known)
    return file.catalogue, reading


def column(folder, name, cells, **options):
    with (folder / "items.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "title", name), *((n, "T", cell) for n, cell in enumerate(cells))])
    file, reading = read_items(folder / "items.csv", ItemOptions(**options))
    return list(file.catalogue.values()), reading.notes


@pytest.mark.parametrize(
    "cell",
    [
        "Food, Drink|Tea",
        r"Food\, Drink, Tea",
        '"Food, Drink", Tea',
        str(BOTH),
        str(tuple(BOTH)),
        str([BOTH, ["Tea"]]),
        json.dumps(BOTH),
        "['Food, Drink'\n 'Tea']",
        '{"Food, Drink",Tea}',
        json.dumps([{"id": 1, "name": name} for name in BOTH]),
    ],
)
def test_lists_of_categories_in_a_cell(tmp_path, cell):
    items, _ = column(tmp_path, "categories", [cell, "[]", "", "[Sale] 1.10", "1.10"])
    assert [item.categories for item in items] == [BOTH, None, None, ["[Sale] 1.10"], ["1.10"]]


def test_a_column_for_one_category_is_split_only_on_evidence(tmp_path):
    items, notes = column(tmp_path, "category", ["Food, Drink > Tea", "Food, Drink > Jam"])
    assert (items[0].categories, "is read as one category" in notes[0]) == (["Food, Drink > Tea"], True)
    assert column(tmp_path, "category", ["Tea, Offers", "Tea"])[0][0].categories == ["Tea", "Offers"]


def test_nested_categories_in_json_and_parquet(tmp_path):
    records = [{"id": 1, "categories": [["a|b", "c, d"], ["e"]], "shelves": [{"slug": "x"}, {"slug": "y"}]}]
    (tmp_path / "items.json").write_text(json.dumps(records))
    for data in (tmp_path / "items.json", pl.DataFrame(records)):
        assert read_items(data)[0].catalogue["1"].categories == ["a|b", "c, d", "e"]
        assert read_items(data, ItemOptions(items_categories_col="shelves.slug"))[0].catalogue["1"].categories == [
            *"xy"
        ]


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("availability", "in stock", "out_of_stock"),
        ("availability", "https://schema.org/PreOrder", "https://schema.org/SoldOut"),
        ("In stock?", "1", "0"),
        ("available", "17", "0.0"),
        ("IsHidden", "FALSE", "TRUE"),
        ("sold_out", "0", "1"),
    ],
)
def test_availability(tmp_path, name, yes, no):
    items, _ = column(tmp_path, name, [yes, no, ""])
    assert [item.available for item in items] == [True, False, None]


def test_a_likely_column_of_availability_is_named_and_its_flag_works(tmp_path):
    items, notes = column(tmp_path, "Status", ["active", "draft"])
    assert (items[1].available, notes[0].endswith("--items-available-col Status.")) == (None, True)
    assert column(tmp_path, "Status", ["active", "draft"], items_available_col="status")[0][1].available is False
    with pytest.raises(NownextError, match="row 3, column 'Status': 'odd' does not say"):
        column(tmp_path, "Status", ["active", "odd"], items_available_col="status")


VARIANTS = (
    "Handle,Title,Vendor,Tags,Variant SKU,Variant Price\n"
    'tea,Tea,Leaf,"hot, new",T1,2.00 EUR\ntea,,,,T2,3.00 EUR\ntea,,,,,\njam,Jam,Hive,,J1,4.00 EUR\n'
)


def test_the_id_column_is_the_one_that_matches_and_variants_share_their_product(tmp_path):
    def facts(known):
        catalogue = read(tmp_path, VARIANTS, known=known)[0]
        return {i: (item.title, item.categories, item.attributes["Variant Price"]) for i, item in catalogue.items()}

    tea, jam = ("Tea", ["hot", "new"]), ("Jam", None, 4)
    assert facts(()) == facts(["jam"]) == {"tea": (*tea, 2), "jam": jam}
    assert facts(["T2", "J1", "jam"]) == {"T1": (*tea, 2), "T2": (*tea, 3), "J1": jam}
    for known in (["5"], ["x"]):
        assert list(read(tmp_path, "ID,SKU,Name\n5,x,Tea\n", known=known)[0]) == known


@pytest.mark.parametrize(
    ("name", "available"), [("is_unavailable", False), ("not_active", False), ("not_hidden", True)]
)
def test_names_that_turn_the_answer_around(tmp_path, name, available):
    assert column(tmp_path, name, ["true"], items_available_col=name)[0][0].available is available


def test_a_product_is_available_if_one_of_its_variants_is(tmp_path):
    catalogue, _ = read(tmp_path, "Handle,Title,available\na,A,no\na,,yes\na,,no\nb,B,no\nc\n")
    assert [item.available for item in catalogue.values()] == [True, False, None]


def test_a_list_of_variants_gives_an_item_for_each(tmp_path):
    record = {"name": {"en": "Tea"}, "tags": "a|b", "variants": [{"sku": "T1"}, {"sku": "T2"}]}
    catalogue, _ = read(tmp_path, json.dumps(record), "items.json", items_title_col="name.en")
    assert {i: (item.title, item.categories) for i, item in catalogue.items()} == dict.fromkeys(
        ("T1", "T2"), ("Tea", ["a", "b"])
    )


def test_fences_footers_and_stray_quotes(tmp_path):
    catalogue, reading = read(tmp_path, "```csv\nid,title\n1,Tea\n,Jam\n,\n```\n")
    assert (list(catalogue), reading.skipped) == (["1"], {"with only one field": 1, "with no item": 1})
    assert read(tmp_path, "id,title,price\n1,Tea,2\nTotal,,2\n")[1].skipped == {"with a total": 1}
    catalogue, _ = read(tmp_path, 'id\ttitle\tsize\n1\t"Sun" mug\ts\n2\tPan 10"\ts\n3\t"A ""B"""\ts\n', "items.tsv")
    assert [item.title for item in catalogue.values()] == ['"Sun" mug', 'Pan 10"', 'A "B"']


def test_the_item_files_own_flags(tmp_path):
    options = {"items_id_col": "2", "items_title_col": "1", "items_delimiter": "~", "items_charset": "latin-1"}
    for header in (b"", b"Bezeichnung~Nummer\n"):
        catalogue, _ = read(tmp_path, header + b"Caf\xe9~7\n", **options)
        assert {item_id: item.title for item_id, item in catalogue.items()} == {"7": "Café"}
    with pytest.raises(NownextError, match=r"(?s)no item_id column.*--items \S+ --items-id-col key$"):
        read(tmp_path, "title,key\nTea,7\n")


@pytest.mark.parametrize(
    ("items", "advice"), [("parent_asin,title\nP,Tea\n", "--item-col parent_asin"), ("id,title\n7,Tea\n", "zeros")]
)
def test_few_records_are_reported_with_the_likely_cause(tmp_path, items, advice):
    (tmp_path / "log.csv").write_text("user,asin,parent_asin,time\n1,007,P,5\n")
    (note,) = read(tmp_path, items, known=read_log(tmp_path / "log.csv", LogOptions()))[1].notes
    assert note.startswith("Only 0 of the log's 1 items")
    assert advice in note
