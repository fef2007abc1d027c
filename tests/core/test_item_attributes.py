"""An item file's other columns."""

import json
import re

import pandas as pd
import polars as pl
import pytest

from nownext_core.data.catalogue import MAX_ATTRIBUTES, Item
from nownext_core.logs.items import read_items

ROWS = [
    {"id": "a", "available": True, "price": 2.5, "brand": "Acme", "organic": True, "labels": ["x", "y"], "ean": "0071"},
    {"id": "b", "available": False, "price": 1200, "brand": "NA", "organic": False, "labels": ["x"], "ean": "12"},
    {"id": "c", "available": None, "price": None, "brand": None, "organic": None, "labels": None, "ean": None},
]
HEADER = "id,available,price,brand,organic,labels,ean\n"
FILES = {
    "clean.csv": HEADER + "a,true,2.5,Acme,true,x|y,0071\nb,false,1200,NA,false,x,12\nc,,,,,,\n",
    "excel.csv": "\ufeff"
    + HEADER.replace(",", ";")
    + "a;yes;2,50 €; Acme ;TRUE;x | y;0071\nb;no;1.200,00 €;NA;FALSE;x;12\nc;;#N/A;;;;\n",
    "mysql.csv": HEADER + 'a,1,$2.50,Acme,true,x|y,0071\nb,0,"$1,200.00",NA,false,x,12\nc,,\\N,\\N,NULL,\\N,\\N\n',
    "units.csv": HEADER + ",,EUR,,y/n,,\na,true,2.5,Acme,true,x|y,0071\nb,false,1200,NA,false,x,12\nc,,,,,,\n",
    "lines.jsonl": "".join(json.dumps({k: v for k, v in row.items() if v is not None}) + "\n" for row in ROWS),
}


def as_rows(data, **options):
    catalogue = read_items(data, **options)[0].catalogue
    return [{"id": item_id, "available": item.available, **item.attributes} for item_id, item in catalogue.items()]


def written(tmp_path, content, name="items.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize("name", FILES)
def test_every_way_to_save_the_file_gives_the_same_attributes(tmp_path, name):
    assert as_rows(written(tmp_path, FILES[name], name)) == ROWS


def test_tables_and_parquet_give_them_too(tmp_path):
    pl.DataFrame(ROWS).write_parquet(tmp_path / "items.parquet")
    frame = pd.DataFrame(ROWS)
    for data in (tmp_path / "items.parquet", pl.DataFrame(ROWS), frame, frame.astype({"brand": "category"})):
        assert as_rows(data) == ROWS


def test_the_types_that_a_store_has_decide_where_a_column_could_be_either(tmp_path):
    file = written(tmp_path, "id,size,labels\na,10,x\n")
    assert as_rows(file)[0].items() >= {"size": 10, "labels": "x"}.items()
    assert as_rows(file, stored={"b": Item(attributes={"size": "XL", "labels": ["y"]})})[0] == {
        "id": "a",
        "available": None,
        "size": "10",
        "labels": ["x"],
    }


@pytest.mark.parametrize(
    ("content", "names", "note"),
    [
        (
            "id,title,weight\n" + "".join(f"{n},T,{n}\n" for n in range(9)) + "x,T,heavy\n",
            ["weight"],
            "row 11.*'heavy'",
        ),
        (f"id,title,story,size\na,T,{'x' * 2001},1\n", ["size"], "'story' is not an attribute.*2,000"),
        ("id,title,size,size\na,T,1,2\n", [], "another has its name"),
        ("id,title,available\na,T,soon\n", [], "'soon' does not say whether"),
        (
            "id,title," + ",".join(f"c{n}" for n in range(230)) + "\na,T" + ",1" * 230,
            [f"c{n}" for n in range(MAX_ATTRIBUTES)],
            "Only the first 200",
        ),
    ],
    ids=range(5),
)
def test_a_column_that_does_not_fit_is_named_and_the_rest_is_read(tmp_path, content, names, note):
    file, reading = read_items(written(tmp_path, content))
    item = next(iter(file.catalogue.values()))
    assert (item.title, list(item.attributes or ())) == ("T", names)
    assert re.search(note, "\n".join(reading.notes))


def test_objects_are_no_attributes(tmp_path):
    file, reading = read_items(written(tmp_path, '{"id": 1, "size": {"w": 1}, "made": "2024-01-05"}', "items.json"))
    assert file.catalogue["1"].attributes == {"made": "2024-01-05"}
    assert "'size' is not an attribute" in reading.notes[0]
