"""A new item that is known only by its attributes."""

import pytest

import nownext
from support.cli import LEAVE_ONE_OUT, refusal
from support.cli import nownext as command
from support.groups import NEW, TRAINED, group_of, pairs_of
from support.logs import DAY, START, write_csv

pytestmark = pytest.mark.slow


def write_items(path, item_ids):
    """Each pair of groups is told from the others by one kind of attribute."""

    def row(item_id):
        kind, which = divmod(group_of(item_id) // 2, 2)
        telling = [f"word{which}", f"brand{which}", 10 ** (1 + 2 * which)]
        plain = ["thing", "", ""]
        return item_id, *plain[:kind], telling[kind], *plain[kind + 1 :]

    return write_csv(path, map(row, item_ids), ("item_id", "title", "brand", "price"))


@pytest.fixture(scope="module")
def described(tmp_path_factory, train_once, models_folder, smallest):
    items = write_items(tmp_path_factory.mktemp("described") / "items.csv", TRAINED)
    return train_once(models_folder / "groups.csv", "described", *smallest, "--items", items, *LEAVE_ONE_OUT)


@pytest.mark.parametrize("flags", [(), ("--index",)], ids=["exact", "index"])
def test_an_added_item_is_recommended_to_the_users_whom_it_suits(tmp_path, described, flags):
    bundle = described.bundle
    if flags:
        command("export", described.run, "--out", bundle := tmp_path / "indexed", *flags)
    command("add-items", bundle, "--items", write_items(tmp_path / "new.csv", NEW), "--out", tmp_path / "grown")
    recommender = nownext.Recommender(tmp_path / "grown")
    for pair in range(6):
        history = [{"item_id": f"{2 * pair}-{n}", "timestamp": START + n * DAY} for n in range(5)]
        listed = [item.item_id for item in recommender.recommend(history, at=START + 6 * DAY, k=20).items]
        assert pairs_of(set(listed) & set(NEW)) == {pair}
        by_new_item = recommender.recommend([{"item_id": f"{2 * pair}-new", "timestamp": START}], at=START + DAY)
        assert pairs_of(item.item_id for item in by_new_item.items) == {pair}


def test_a_model_without_attributes_takes_no_items(tmp_path, meals_by_order):
    items = write_items(tmp_path / "new.csv", NEW)
    assert "by id only" in refusal("add-items", meals_by_order.bundle, "--items", items, "--out", tmp_path / "out")


def test_figures_by_frequency_cover_every_case(described):
    figures = command("evaluate", described.run, described.log, "--json").json()
    assert sum(part["cases"] for part in figures["by_frequency"].values()) == figures["cases"] == 600
