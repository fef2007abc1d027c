"""Workbooks, product feeds in XML, and charsets."""

import gzip
import zipfile
from datetime import UTC, date, datetime

import openpyxl
import pytest
import pyzstd

from nownext_core.data.catalogue import Item
from nownext_core.errors import NownextError
from nownext_core.logs.items import read_items
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.logs.reader import read_log
from support.logs import events_of

FIELDS = """<g:id>007</g:id><title><![CDATA[Tea & "more"]]></title><g:price>4.50 EUR</g:price><!-- A remark. -->
    <g:availability>out of stock</g:availability><g:item_group_id>12</g:item_group_id>
    <g:google_product_category>2073</g:google_product_category>
    <g:product_type>Food, Drink &gt; Tea</g:product_type><g:product_type>Offers</g:product_type>
    <g:shipping><g:price>1 EUR</g:price></g:shipping><g:sale_price>3.00 EUR</g:sale_price>"""
PLAIN = "<g:id>7</g:id><g:title>Crème</g:title><g:price>2 EUR</g:price><g:google_product_category>1"
PLAIN += "</g:google_product_category>"
NAMESPACE = 'xmlns:g="http://base.google.com/ns/1.0"'
RSS = f"<rss {NAMESPACE}><channel><title>Shop</title><item>{FIELDS}</item>\n<item>{PLAIN}</item></channel></rss>"
ATOM = f'<feed xmlns="http://www.w3.org/2005/Atom" {NAMESPACE}><title>Shop</title>'
ATOM += f"<entry>{FIELDS}<id>tag:1</id></entry><entry>{PLAIN}</entry></feed>"
LAUGHS = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("feed.xml", RSS),
        ("feed", ATOM),
        ("feed.php", gzip.compress(RSS.encode())),
        ("feed.xml", b'<?xml version="1.0" encoding="windows-1252"?>' + RSS.encode("cp1252")),
    ],
    ids=range(4),
)
def test_a_merchant_feed(tmp_path, name, content):
    catalogue = read_items(written(tmp_path / name, content))[0].catalogue
    types = ["Food, Drink > Tea", "Offers"]
    attributes = {"parent_id": "12", "item_group_id": 12, "price": 4.5, "sale_price": 3, "product_type": types}
    assert catalogue == {
        "007": Item(title='Tea & "more"', categories=[*types, "2073"], available=False, attributes=attributes),
        "7": Item(title="Crème", categories=["1"], attributes=dict.fromkeys(attributes) | {"price": 2}),
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (RSS.partition("\n<item>")[0], "cut short"),
        (gzip.compress(RSS.encode())[:-9], "cut short"),
        ("<html><body>Log in</body></html>", "not a product feed"),
        (f"<!DOCTYPE rss [{LAUGHS}]>" + RSS.replace("Crème", "&e9;"), "entity"),
        ('<!DOCTYPE rss [<!ENTITY own SYSTEM "own.txt">]>' + RSS.replace("Crème", "&own;"), "entity &own;"),
    ],
    ids=range(5),
)
def test_bad_xml_is_refused(tmp_path, content, cause):
    written(tmp_path / "own.txt", "Tea")
    with pytest.raises(NownextError, match=f"feed.xml: .*{cause}"):
        read_items(written(tmp_path / "feed.xml", content))


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("Notes")
    book.active["B4"].number_format = "000"
    book.save(path)
    return path


def changed_sheet(path, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, change(content) if name.endswith("sheet1.xml") else content)
    return path


def test_a_workbook_reads_like_the_same_rows_in_csv(tmp_path):
    time = datetime(2024, 3, 14, 8, 30, tzinfo=UTC).replace(tzinfo=None)
    rows = [
        ["Orders"],
        [],
        ["user", "item", "time", "value"],
        [1, 7, time, 0.1 + 0.2],
        ["u", "a,\n", date(2024, 3, 15)],
    ]
    log = read_log(workbook(tmp_path / "orders", rows), LogOptions(charset="utf-16", delimiter=";"))
    assert events_of(log) == [("1", "007", 1710405000000), ("u", "a,\n", 1710460800000)]
    assert (log.values[0], log.reading.skipped) == (pytest.approx(0.3), {})
    assert "Only the first sheet, 'Sheet', is read." in log.reading.notes
    items = workbook(tmp_path / "items.xlsx", [["id", "title", "available", "price"], [17850, "Tee ü", False, 4.5]])
    assert read_items(items)[0].catalogue == {"17850": Item(title="Tee ü", available=False, attributes={"price": 4.5})}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda xml: xml + b" " * 20_000_000, "unpacks to 20,"),
        (lambda xml: f"<!DOCTYPE worksheet [{LAUGHS}]>".encode() + xml, "not a whole .xlsx"),
        (lambda xml: xml[:-200], "not a whole .xlsx"),
        (lambda xml: xml.replace(b'"B4"', b'"XFD4000"').replace(b'r="4"', b'r="4000"'), "50,000,000 cells"),
        (lambda xml: xml.replace(b"<v>5</v>", b"<v>1.23456789012346E+17</v>"), "row 2, .* was rounded"),
    ],
    ids=range(5),
)
def test_a_bad_workbook_is_refused(tmp_path, change, cause):
    with pytest.raises(NownextError, match=cause):
        read_items(changed_sheet(workbook(tmp_path / "items.xlsx", [["id", "title"], [5, "Tea"]]), change))


@pytest.mark.parametrize(
    ("title", "saved_as", "flag", "pack"),
    [
        ("“Crème” 5 €", "cp1252", "Windows-1252", bytes),
        ("“Crème” 5 €", "cp1252", "latin-1", gzip.compress),
        ("緑茶", "shift_jis", "shift_jis", pyzstd.compress),
        ("Чай", "utf-16-be", "utf-16-be", bytes),
    ],
)
def test_any_charset(tmp_path, title, saved_as, flag, pack):
    file = written(tmp_path / "items.csv", pack(f"id;title\r\n1;{title}\r\n".encode(saved_as)))
    assert read_items(file, ItemOptions(items_charset=flag))[0].catalogue["1"].title == title


def test_a_byte_outside_the_charset_is_named_and_json_is_always_utf_8(tmp_path):
    options = ItemOptions(items_charset="cp1252")
    with pytest.raises(NownextError, match="line 3 is not in the expected charset"):
        read_items(written(tmp_path / "items.csv", b"id,title\n1,\x80\n2,\x81\n"), options)
    with pytest.raises(NownextError, match="--items-charset must be the name of a charset"):
        read_items(tmp_path / "items.csv", ItemOptions(items_charset="zip"))
    file = written(tmp_path / "items.json", '{"id": 1, "title": "é"}')
    assert read_items(file, options)[0].catalogue["1"].title == "é"
