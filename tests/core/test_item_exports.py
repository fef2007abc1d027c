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


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Status", ["active", "draft"]),
        ("Active (0/1)", ["1", "0"]),
        ("Published", ["1", "'-1"]),
        ("product_online", ["1", "2"]),
        ("Product Visible?", ["Y", "N"]),
        ("is_deleted", ["f", "t"]),
    ],
)
def test_a_switch_withdraws_an_item_unless_the_flag_says_otherwise(tmp_path, name, cells):
    for flag, expected in ((None, [True, False]), (name, [True, False]), ("", [None, None])):
        assert [item.available for item in column(tmp_path, name, cells, items_available_col=flag)[0]] == expected


def test_a_switch_works_beside_an_unknown_word_and_beside_gaps(tmp_path):
    items, notes = column(tmp_path, "status", ["active", "draft", "review"])
    assert ([item.available for item in items], "'review' does not say" in notes[1]) == ([True, False, None], True)
    assert [item.available for item in column(tmp_path, "deleted", ["yes", ""])[0]] == [False, None]


def test_an_item_must_be_both_in_stock_and_switched_on(tmp_path):
    catalogue, _ = read(tmp_path, "id,in_stock,active\na,2,1\nb,0,1\nc,1,0\nd,,\ne,1,1\ne,0,1\n")
    assert [item.available for item in catalogue.values()] == [True, False, False, None, False]


def test_a_switch_that_is_on_does_not_decide_an_unknown_word_for_stock(tmp_path):
    rows = "a,soon,active\nb,soon,draft\nc,in stock,review\nd,,active\n"
    catalogue, _ = read(tmp_path, "id,availability,status\n" + rows)
    assert [item.available for item in catalogue.values()] == [None, False, True, True]


@pytest.mark.parametrize(
    ("name", "cells", "is_offered"),
    [
        ("published", ["1999", "0"], True),
        ("Published", ["false", "false"], True),
        ("stock", ["3", "0"], True),
        ("status", ["new", "draft"], False),
    ],
)
def test_a_column_that_is_no_clear_switch_withdraws_nothing(tmp_path, name, cells, is_offered):
    items, notes = column(tmp_path, name, cells)
    assert [item.available for item in items] == [None, None]
    assert (f"--items-available-col {name}." in "".join(notes)) == is_offered


def test_a_named_column_of_availability_must_be_clear(tmp_path):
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


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("store_view_code", "1,,Tea,4.5,Hot\n1,german,Tee,3.9,\n"),
        ("store_view_code", "1,german,Tee,,Hot\n1,,Tea,4.5,\n"),
        ("Sprache", "1,en,Tea,4.5,Hot\n1,de-DE,Tee,3.9,Warm\n"),
        ("note", "1,old,Tee,3.9,Warm\n1,corrected,Tea,4.5,Hot\n"),
        ("note", "1,old,Tea,3.9,Hot\n1,,,4.5,\n"),
    ],
)
def test_a_translation_only_fills_gaps_and_a_correction_wins(tmp_path, name, rows):
    (item,) = read(tmp_path, f"id,{name},title,price,categories\n{rows}")[0].values()
    assert (item.title, item.attributes["price"], item.categories) == ("Tea", 4.5, ["Hot"])


def test_a_row_for_a_picture_does_not_change_a_products_price(tmp_path):
    catalogue, _ = read(tmp_path, "Handle,Title,Variant Price,Image\na,A,7,x\na,,4,y\nb,B,7,x\nb,,4,y\nb,,,z\n")
    assert [item.attributes["Variant Price"] for item in catalogue.values()] == [7, 7]


def test_a_full_column_beats_a_mostly_empty_one_with_a_better_name(tmp_path):
    catalogue, _ = read(tmp_path, "SKU,ID,Tags,Product Category\nx,1,sale,Tea\n,2,,Jam\n,3,,Jam\n")
    assert {i: item.categories for i, item in catalogue.items()} == {"1": ["Tea"], "2": ["Jam"], "3": ["Jam"]}


@pytest.mark.parametrize(("form", "cell"), [("{} (x,y,z...)", "a,b"), ("{}:token_seq", "a b"), ("{}[]", "a, b")])
def test_a_header_that_declares_a_list(tmp_path, form, cell):
    assert column(tmp_path, form.format("Category"), [cell])[0][0].categories == ["a", "b"]
    assert column(tmp_path, form.format("Colours"), [cell])[0][0].attributes == {form.format("Colours"): ["a", "b"]}


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["Clothes/Hats", "Clothes/Shirts"], ["Clothes > Hats", "Clothes/Hats"]),
        (["Clothes&gt;Hats", "Jam"], ["Clothes > Hats", "Clothes&gt;Hats"]),
        (["Clothes > Hats/Caps", "Clothes > Hats/Fezzes"], ["Clothes > Hats/Caps"]),
        (["Audio/Video", "Books"], ["Audio/Video"]),
        (["> 5 kg"], ["> 5 kg"]),
    ],
)
def test_category_paths_get_one_form(tmp_path, cells, first):
    assert column(tmp_path, "categories", cells)[0][0].categories == first


SHIRTS = "ID,SKU,Name,Parent\n7,8,Shirt,\n8,s,Shirt S,8\n9,m,Shirt M,id:7\n10,l,Lone,id:99\n11,x,Shirt XL,8\n"


@pytest.mark.parametrize(
    ("content", "known", "parents"),
    [
        (SHIRTS.replace(",8", ",shirt"), ["9"], [None, "7", "7", "99", "7"]),
        (SHIRTS, ["9"], [None, "7", "7", "99", "7"]),
        (SHIRTS, ["m"], [None, "8", "8", "id:99", "8"]),
        (VARIANTS, ["T1", "T2"], ["tea", "tea", "jam"]),
        (VARIANTS, ["tea"], [None, None]),
        ("g:id,g:title,g:item_group_id\n1,A,007\n2,B,\n", [], ["007", None]),
        ("id,title,parent_id\n1,A,0\n2,B,1\n", [], [None, "1"]),
        ("id,title,parent_id\n1,A,\n2,B,1.0\n", [], [None, "1"]),
    ],
    ids=range(8),
)
def test_families(tmp_path, content, known, parents):
    assert [item.attributes.get("parent_id") for item in read(tmp_path, content, known=known)[0].values()] == parents


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["28/05/2021", "03/02/2024", ""], ["2021-05-28", "2024-02-03", None]),
        (["5/28/2021 7:30 PM", "3/2/2024"], ["2021-05-28 19:30:00", "2024-03-02"]),
        (["03.02.2024", "1.12.2023"], ["2024-02-03", "2023-12-01"]),
        (["1 Mar 2024"], ["2024-03-01"]),
        (["03/02/2024", "01/12/2023"], ["03/02/2024", "01/12/2023"]),
        (["2", "#REF!", "3"], [2, None, 3]),
    ],
)
def test_dates_and_numbers_compare_or_a_note_says_why_not(tmp_path, cells, values):
    items, notes = column(tmp_path, "released", cells)
    assert [item.attributes["released"] for item in items] == values
    assert ("do not compare correctly" in notes[0]) == (cells == values)
