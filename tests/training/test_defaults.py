"""The model that `train` and `export` give with no flag, on a shop whose catalogue turns over."""

import shutil
import zipfile

import numpy as np
import pytest

import nownext as api
from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import MANIFEST, read_manifest, write_manifest
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_training.run import Run
from nownext_training.setup.job import JobSpec, plan_job
from support import hotels
from support.cli import NETWORK_ALONE, nownext, refusal
from support.logs import DAY, START, write_csv

pytestmark = pytest.mark.slow
LATER = START + 20 * DAY


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hotels")
    return (
        write_csv(folder / "log.csv", hotels.event_rows(), hotels.HEADER),
        write_csv(folder / "items.csv", hotels.item_rows(), hotels.ITEM_HEADER),
    )


@pytest.fixture(scope="module")
def by_id(train_once, files, smallest):
    return train_once(files[0], "hotels", *smallest)


@pytest.fixture(scope="module")
def with_items(train_once, files, smallest):
    return train_once(files[0], "hotels-items", *smallest, "--items", files[1])


def listed(model, *events, **options):
    history = [
        {"item_id": item_id, "timestamp": LATER + 30 * place, "type": kind}
        for place, (item_id, kind) in enumerate(events)
    ]
    reply = model.recommend(history, at=LATER + 30 * len(events), **options)
    return [item.item_id for item in reply.items]


def test_the_default_splits_by_time_learns_every_item_and_does_not_lose(by_id):
    record = Run(by_id.run).record()
    figures = record.card.metrics
    assert (figures["protocol"]["split"], record.card.refit) == ("time", True)
    assert figures["born_after_training"]["cases"] > 0.8 * figures["cases"]
    assert figures["verdict"]["lift"] > -0.03
    assert {row[1] for row in hotels.event_rows()} == set(Bundle(by_id.bundle).item_ids)


def test_the_refit_reads_at_most_half_as_many_events_as_the_epochs_before_it(by_id):
    record = Run(by_id.run).record()
    choices = {"window": record.settings.window}
    data = plan_job(JobSpec(read_log(by_id.log, LogOptions()), LogOptions(), choices)).data
    refit = record.refit_epochs * data.refit_sequences().epoch_size()
    assert 0 < refit <= 0.5 * len(record.epochs) * data.sequences.epoch_size()


def test_the_network_itself_has_learned_the_newest_day(tmp_path, smallest):
    def rows():
        for day in range(10):
            for user in range(60):
                time = START + day * DAY + 600 * user
                yield from ((f"{day}-{user}", f"d{day}-{(user + n) % 8}", time + n) for n in range(4))

    log = write_csv(tmp_path / "log.csv", rows())
    run = api.train(log, tmp_path / "run", preset="tiny", trends=False, habits=False)
    assert listed(api.Recommender(run.export(tmp_path / "bundle")), ("d9-3", "interaction"), k=1) == ["d9-4"]


@pytest.mark.parametrize("has_counts", [False, True])
def test_a_history_of_unknown_items_is_still_a_history(by_id, has_counts):
    model = api.Recommender(by_id.bundle)
    if has_counts:
        model.add_events(by_id.log)
    assert listed(model, ("one", "view"), ("two", "view"))[0] == "two"
    assert "one" in listed(model, ("one", "view"), ("two", "view"))
    assert "two" not in listed(model, ("two", "view"), exclude_seen=True)


def test_unknown_items_come_before_the_bestsellers_though_the_log_had_none(groceries):
    model = api.Recommender(groceries.bundle)
    model.put_items([{"item_id": item_id, "title": item_id} for item_id in ("one", "two")])
    reply = listed(model, ("one", "interaction"), ("two", "interaction"), k=5)
    assert (set(reply[:2]), len(reply)) == ({"one", "two"}, 5)


def test_without_a_second_stage_own_items_come_before_the_bestsellers(train_once, files, smallest):
    model = api.Recommender(train_once(files[0], "hotels-alone", *smallest, "--epochs", 1, *NETWORK_ALONE).bundle)
    assert listed(model, ("one", "view"), ("two", "view"), k=4) == ["two", "one", *listed(model, k=2)]


def test_a_type_matches_whatever_its_letter_case(by_id):
    assert Bundle(by_id.bundle).card.event_types.known == ("view", "book", "return")
    model = api.Recommender(by_id.bundle)
    as_trained = listed(model, ("old1", "view"), ("old2", "book"), target_type="book")
    assert listed(model, ("old1", "VIEW"), ("old2", "Book"), target_type="BOOK") == as_trained != listed(model)
    assert listed(model, ("old1", "view"), ("old2", "Book"), only_seen=True, seen_types=["BOOK"]) == ["old2"]


def test_a_returned_item_leaves_its_users_lists(by_id):
    model = api.Recommender(by_id.bundle)
    assert "old1" in listed(model, ("old1", "book"))
    assert "old1" not in listed(model, ("old1", "book"), ("old1", "Return"), k=100)


def test_a_model_that_knows_no_returns_does_not_take_one_for_a_purchase(meals):
    model = api.Recommender(meals.bundle)
    assert model.recommend([{"item_id": "lunch", "timestamp": LATER, "type": "any"}]).source == "model"
    assert model.recommend([{"item_id": "lunch", "timestamp": LATER, "type": "return"}]).source == "popular"


def test_the_bundle_scores_the_items_without_events_and_lists_only_the_catalogue(with_items):
    model = api.Recommender(with_items.bundle)
    reply = model.recommend([{"item_id": "old2", "timestamp": LATER}], at=LATER, k=1000)
    scores = {item.item_id: item.score for item in reply.items}
    assert scores.keys() == {row[0] for row in hotels.item_rows()}
    assert max(hotels.NEVER_SEEN, key=scores.get) == "quiet2"
    assert hotels.OFF_THE_FILE in Bundle(with_items.bundle).item_ids
    assert listed(model, ("old2", "view"), candidates=[hotels.OFF_THE_FILE]) == [hotels.OFF_THE_FILE]


def test_add_items_lifts_the_items_of_the_training_file_only_if_it_is_told_to(tmp_path, with_items, files):
    def score(bundle):
        history = [{"item_id": "old2", "timestamp": LATER}]
        return api.Recommender(bundle).recommend(history, at=LATER, candidates=["quiet2"]).items[0].score

    nownext("add-items", with_items.bundle, "--items", files[1], "--out", tmp_path / "same")
    assert score(tmp_path / "same") == score(with_items.bundle)
    nownext("add-items", with_items.bundle, "--items", files[1], "--out", tmp_path / "more", "--exposure", 8)
    assert sorted(Bundle(tmp_path / "more").item_ids) == sorted(Bundle(with_items.bundle).item_ids)
    assert score(tmp_path / "more") >= score(with_items.bundle) + np.log(4) - 1e-3


def test_add_items_claims_no_boost_that_a_bundle_cannot_apply(tmp_path, with_items, files):
    bare = shutil.copytree(with_items.bundle, tmp_path / "bare")
    manifest = read_manifest(bare)
    manifest.reranker = None  # As after an unfinished training.
    (bare / MANIFEST).unlink()
    write_manifest(bare, manifest)
    adding = "add-items", bare, "--items", files[1], "--out", tmp_path / "more"
    assert "has no second stage" in refusal(*adding, "--exposure", 2)
    said = nownext(*adding)
    assert "with a new-item boost of 1." in said.out
    assert "boosted items" not in said.err


def test_the_verdict_describes_the_bundle_with_the_items_that_have_no_events(train_once, files, smallest):
    model = train_once(files[0], "hotels-at-the-cut", *smallest, "--items", files[1], "--no-refit")
    assert Bundle(model.bundle).card.scorer.added > 100
    served = nownext("evaluate", model.bundle, model.log, "--json").json()
    assert served["ndcg@10"] == pytest.approx(Run(model.run).record().card.metrics["ndcg@10"], abs=0.003)


def test_evaluate_tests_only_on_events_that_the_model_has_not_learned(tmp_path, by_id):
    own = nownext("evaluate", by_id.bundle, by_id.log, "--json")
    assert own.json() == Run(by_id.run).record().card.metrics
    assert "from before it learned the test" in own.err
    longer = write_csv(tmp_path / "longer.csv", [*hotels.event_rows(), ("9-0", "old1", LATER, "view")], hotels.HEADER)
    assert nownext("evaluate", by_id.run, longer, "--json").json()["cases"] == 1
    shorter = write_csv(tmp_path / "shorter.csv", hotels.event_rows(range(8)), hotels.HEADER)
    assert "no test cases after" in refusal("evaluate", by_id.bundle, shorter)


def test_no_file_of_a_run_or_bundle_holds_a_users_events(with_items):
    times = np.array([row[2] * 1000 for row in hotels.event_rows()])
    contents = [file.read_bytes() for folder in (with_items.run, with_items.bundle) for file in folder.iterdir()]
    with zipfile.ZipFile(with_items.bundle / "run.zip") as archive:
        contents += map(archive.read, archive.namelist())
    for content in contents:
        for offset in range(8):
            words = np.frombuffer(content[offset:][: (len(content) - offset) // 8 * 8], "<i8")
            assert not np.isin(words, times).any()
        assert b'"9-69"' not in content


def test_a_log_with_no_cases_at_its_end_still_trains(tmp_path):
    rows = [(user, (user + n) % 9, START) for user in range(40) for n in range(5)]
    log = read_log(write_csv(tmp_path / "log.csv", rows), LogOptions())
    settings = plan_job(JobSpec(log, LogOptions(), {"ties": "ordered"})).settings
    assert (settings.split, settings.refit) == ("leave-one-out", True)
