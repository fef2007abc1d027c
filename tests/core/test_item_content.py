import csv
import json

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nownext_core.errors import NownextError
from nownext_core.logs.items import read_items

VECTORS = {"007": [0.5, -1.0, 2e-07], "7": [3.0, 0.0, 1.0]}


def read(path):
    return read_items(path, content=True)[0]


def as_csv(folder, cells, header=("item_id", "embedding")):
    with (folder / "items.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *cells])
    return folder / "items.csv"


def assert_vectors(file, expected=VECTORS):
    assert file.vectors.keys() == expected.keys()
    for item_id, vector in expected.items():
        np.testing.assert_array_equal(file.vectors[item_id], np.float32(vector))


@pytest.mark.parametrize(
    "spelling",
    [
        str,
        lambda vector: str(tuple(vector)),
        lambda vector: np.array2string(np.array(vector), max_line_width=12),
        lambda vector: "{" + ",".join(map(str, vector)) + "}",
        *(lambda vector, mark=mark: mark.join(map(str, vector)) for mark in " |;"),
    ],
)
def test_vectors_as_text(tmp_path, spelling):
    cells = [("7", "[9, 9, 9]"), *((item, spelling(vector)) for item, vector in VECTORS.items()), ("bare", "")]
    assert_vectors(read(as_csv(tmp_path, cells)))


@pytest.mark.parametrize("kind", ["json", "FLOAT[]", "DOUBLE[]", "FLOAT[3]"])
def test_vectors_as_lists(tmp_path, kind):
    path = tmp_path / "items.jsonl"
    records = [{"id": item, "vector": vector} for item, vector in (VECTORS | {"bare": None}).items()]
    path.write_text("\n".join(map(json.dumps, records)))
    if kind != "json":
        source, path = path, tmp_path / "items.parquet"
        duckdb.execute(f"COPY (SELECT id, vector::{kind} AS vector FROM '{source}') TO '{path}'")
    assert_vectors(read(path))


@settings(max_examples=10)
@given(arrays(np.float32, (3, 4), elements=st.floats(-(2**20), 2**20, width=32)))
def test_every_bit_of_a_vector_survives(tmp_path_factory, vectors):
    expected = {f"i{row}": vector.tolist() for row, vector in enumerate(vectors)}
    assert_vectors(read(as_csv(tmp_path_factory.mktemp("bits"), expected.items())), expected)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("[1, 2]", "does not have 3 numbers"),
        ("[1, nan, 3]", "not a list of finite numbers"),
        ("[1, 1e99, 3]", "not a list of finite numbers"),
        ("[1,, 3]", "not a list of finite numbers"),
        ("0,5;0,25;1", "not a list of finite numbers"),
        ("0,5 0,25", "not a list of finite numbers"),
        ("[1 2 ... 3]", "cut short"),
        ("5", "must have 2 to 8,192"),
    ],
)
def test_a_bad_vector_is_named_with_its_row(tmp_path, cell, cause):
    with pytest.raises(NownextError, match=f"row 4, column 'embedding'.*{cause}"):
        read(as_csv(tmp_path, [*VECTORS.items(), ("bad", cell)]))


def test_a_gap_in_a_list_is_refused_and_not_closed(tmp_path):
    (tmp_path / "items.jsonl").write_text('{"id": 1, "vector": [1, null, 2]}\n')
    with pytest.raises(NownextError, match="not a list of finite numbers"):
        read(tmp_path / "items.jsonl")


def test_a_text_column_comes_before_the_title(tmp_path):
    file = read(
        as_csv(tmp_path, [("a", "Tea", "Tea, green"), ("b", "Mug", " "), ("c", "", "")], ("id", "title", "text"))
    )
    assert (file.texts, file.vectors) == ({"a": "Tea, green", "b": "Mug"}, None)
    assert file.catalogue["a"].title == "Tea"


def test_categories_alone_are_not_content(tmp_path):
    with pytest.raises(NownextError, match="no title, text or vector column"):
        read(as_csv(tmp_path, [("a", "drinks")], ("id", "categories")))
