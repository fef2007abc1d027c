import io

from support.cli import nownext, refusal
from support.logs import DAY, HOUR, START, write_csv


def test_inspect_reports_what_it_understood(tmp_path):
    rows = [
        (1, "a", START + HOUR),
        (1, "b", START + HOUR),
        (1, "a", START + DAY + 2 * HOUR),
        (2, "a", START),
        ("", "c", 5),
    ]
    log = write_csv(tmp_path / "log.csv", rows, ("Visitor ID", "sku", "ts"))
    facts = nownext("inspect", log, "--json").json()
    expected = {
        "columns": {"user": "Visitor ID", "item": "sku", "time": "ts"},
        "users": 2,
        "items": 2,
        "events": 4,
        "first": "2024-01-01T00:00:00Z",
        "last": "2024-01-02T02:00:00Z",
        "resolution": "1h",
        "repeat_share": 0.25,
        "tie_share": 0.25,
        "by_hour": [1, 2, 1] + [0] * 21,
        "by_weekday": [3, 1, 0, 0, 0, 0, 0],
        "skipped": {"with no user": 1},
    }
    assert {key: facts[key] for key in expected} == expected
    text = nownext("inspect", log).out
    assert "▄▄██▄▄" in text
    assert "too small" in text


def test_its_defaults_are_those_of_train(shop):
    facts = nownext("inspect", shop.log, "--json").json()
    card = nownext("evaluate", shop.bundle, shop.log, "--json").json()["protocol"]
    assert (facts["defaults"]["exclude_seen"], facts["defaults"]["ties"]) == (card["exclude_seen"], card["ties"])
    assert facts["warnings"] == []


def test_a_log_flat_in_time_gets_a_warning(tmp_path):
    rows = [(user, item, START + user) for user in range(300) for item in range(5)]
    (warning,) = nownext("inspect", write_csv(tmp_path / "log.csv", rows), "--json").json()["warnings"]
    assert "too flat in time" in warning


def test_mistaken_flags_are_named(shop_log):
    assert "--timezone Mars/Base is unknown" in refusal("inspect", shop_log, "--timezone", "Mars/Base")
    assert "--time-format is not usable" in refusal("inspect", shop_log, "--time-format", "%Q")
    assert "--charset must be" in refusal("inspect", shop_log, "--charset", "klingon")


def test_an_item_file_and_a_log_from_standard_input(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'{"user": 1, "item": 5, "time": 9}\n')))
    (tmp_path / "items.csv").write_text('ID,SKU,Name,Categories,gone\n5,x,Tea,"a, b",0\n6,y,Jam,a,1\n')
    facts = nownext("inspect", "-", "--items", tmp_path / "items.csv", "--items-available-col", "gone", "--json").json()
    expected = {"records": 2, "log_items_with_a_record": 1, "unavailable": 1, "commonest_categories": {"a": 2, "b": 1}}
    assert facts["item_file"].items() >= expected.items()
