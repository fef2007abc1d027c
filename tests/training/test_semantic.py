"""Semantic ids from given vectors: training, export and add-items."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

from nownext_core.bundle.bundle import Bundle
from nownext_core.logs.items import ItemFile
from nownext_training.fit.learner import Learner
from nownext_training.model.encodings import ENCODINGS
from nownext_training.model.network import Decoder
from nownext_training.run import WEIGHTS, Run
from nownext_training.semantic.ids import make_ids
from nownext_training.setup.planning import gather_choices, make_settings
from support.cli import LEAVE_ONE_OUT, NETWORK_ALONE, nownext, refusal
from support.groups import CONFIG, NEW, TRAINED, group_of, group_rows, pairs_of, vector_of, write_items
from support.logs import START, write_csv
from support.networks import settings_for
from support.windows import inputs, windows_of


def flags(folder, items=TRAINED, config="", split=LEAVE_ONE_OUT, **changes):
    (folder / "config.toml").write_text(CONFIG + config)
    file = write_items(folder / "items.jsonl", items, **changes)
    return "--out", folder / "run", "--preset", "rpg", "--items", file, "--config", folder / "config.toml", *split


def top(bundle, *history, k=10):
    items = np.array([[bundle.item_ids.index(item) for item in history]])
    times = np.full_like(items, START * 1000)
    scores = bundle.scores(windows_of(items, times, np.array([len(history)]), times[:, 0]))[0]
    scores[items] = -np.inf
    return [bundle.item_ids[number] for number in np.argsort(-scores)[:k]]


@pytest.fixture(scope="module")
def ids():
    file = ItemFile(vectors={item: np.float32(vector_of(item)) for item in TRAINED})
    return make_ids(TRAINED, file, 8, "unused", "cpu")


def test_items_of_one_group_share_codes(ids):
    shared = (ids.codes[:, None] == ids.codes).mean(axis=2)
    groups = np.array([group_of(item) for item in TRAINED])
    assert shared[groups[:, None] == groups].mean() > 5 * shared[groups[:, None] != groups].mean()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_runs_as_with_ids_whose_vectors_are_the_codes_sums(ids, encoding):
    by_code, by_id = (Decoder(settings_for(encoding, codebooks=8), items).eval() for items in (ids, len(TRAINED)))
    weights = {name: weight for name, weight in by_code.state_dict().items() if not name.startswith("items.")}
    by_id.load_state_dict({**weights, "items.weight": by_code.items.weight})
    times = START * 1000 + torch.arange(10).view(2, 5) * 10**8
    windows = inputs(torch.arange(0, 300, 30).view(2, 5), times, torch.tensor([5, 2]), times[:, -1] + 10**8)
    torch.testing.assert_close(*(network(windows) @ network.items.weight.T for network in (by_code, by_id)))


def test_the_papers_loss_is_the_mean_over_codebooks_and_its_score_the_mean_log_probability(ids):
    items = Decoder(settings_for("rote", codebooks=8, code_heads=True, repeats=False), ids).items
    states, targets = torch.randn(6, items.settings.width), torch.arange(6) * 40
    residuals = functional.silu(items.heads(states)).view(6, 8, 1, -1)
    cosines = functional.cosine_similarity(states[:, None, None] + residuals, items.input_vectors(), dim=3)
    mean_logs = (cosines / 0.05).log_softmax(2)[:, torch.arange(8), items.codes.long()].mean(2)
    torch.testing.assert_close(items.code_loss(states, targets), -mean_logs[torch.arange(6), targets].sum())
    torch.testing.assert_close(items.scores(items.user_vectors(states)).log_softmax(1), mean_logs.log_softmax(1))


def test_the_papers_config_has_its_size():
    settings = make_settings(gather_choices("rpg", Path(__file__).parents[2] / "configs" / "rpg-paper.toml", {}))
    assert (settings.width, settings.feed_forward, settings.codebooks, settings.code_heads) == (448, 1024, 32, True)


@pytest.mark.parametrize(
    "config",
    [
        "",
        pytest.param("code_heads = true", marks=pytest.mark.slow),
        pytest.param("repeats = true\ncache = true\nloss = 'full'", marks=pytest.mark.thorough),
    ],
)
def test_it_learns_the_pairs_and_the_bundle_gives_the_runs_figures(tmp_path, semantic, config):
    run, bundle = semantic.run, semantic.bundle
    if config:
        run, bundle = tmp_path / "run", tmp_path / "bundle"
        nownext(
            "train",
            semantic.log,
            *flags(tmp_path, config=f"layers = 1\n{config}"),
            "--encoding",
            "rote",
            *NETWORK_ALONE,
        )
        nownext("export", run, "--out", bundle)
    of_run, of_bundle = (nownext("evaluate", model, semantic.log, "--json").json() for model in (run, bundle))
    assert of_run["hr@50"] > 0.9  # A pair has 50 of the 300 items.
    assert of_bundle["ndcg@50"] == pytest.approx(of_run["ndcg@50"], abs=1e-3)


def test_a_new_item_is_read_in_a_history(grown):
    bundle = Bundle(grown)
    for item in NEW:
        listed = top(bundle, item, k=40)
        assert pairs_of(listed) == pairs_of([item])
        assert group_of(item) ^ 1 in map(group_of, listed)  # Only the network knows which groups go together.


def test_new_items_are_listed_for_those_who_like_their_group_and_more_with_exposure(tmp_path, semantic, grown):
    def listed(folder, k=10):
        bundle = Bundle(folder)
        return [(seen, item) for seen in TRAINED[::5] for item in top(bundle, seen, k=k) if item in NEW]

    nownext("add-items", grown, "--items", grown.with_name("new.jsonl"), "--out", tmp_path / "shy", "--exposure", 0.25)
    usual = listed(grown)
    assert len(usual) > 2 * len(listed(tmp_path / "shy"))
    assert len({item for _, item in usual}) > 0.8 * len(NEW)
    assert np.mean([group_of(seen) == group_of(item) for seen, item in usual]) > 0.97
    assert len(listed(grown, k=1)) < 0.4 * len(TRAINED[::5])


def test_crowding_out_the_trained_items_gets_a_warning(tmp_path, semantic, grown):
    adding = ("add-items", semantic.bundle, "--items", grown.with_name("new.jsonl"), "--exposure")
    said = [nownext(*adding, exposure, "--out", tmp_path / exposure).err for exposure in "48"]
    assert ["much of every list" in text for text in said] == [False, True]


def test_adding_in_two_steps_or_from_the_whole_catalogue_gives_the_same_bundle(tmp_path, semantic, grown):
    half, whole = write_items(tmp_path / "half.jsonl", NEW[:5]), write_items(tmp_path / "all.jsonl", TRAINED + NEW)
    nownext("add-items", semantic.bundle, "--items", half, "--out", tmp_path / "half")
    said = nownext("add-items", tmp_path / "half", "--items", whole, "--out", tmp_path / "whole").out
    assert f"version {Bundle(grown).card.version}: 300 trained items and 24 added (19 new, 0 changed)" in said
    moved = write_items(tmp_path / "moved.jsonl", NEW[:1], vector=vector_of(NEW[-1]))
    assert "(0 new, 1 changed)" in nownext("add-items", grown, "--items", moved, "--out", tmp_path / "moved").out
    assert pairs_of(top(Bundle(tmp_path / "moved"), NEW[0])) == pairs_of(NEW[-1:])


def test_new_items_without_a_vector_are_named_and_left_out(tmp_path, semantic):
    file = write_items(tmp_path / "new.jsonl", NEW[:2])
    file.write_text(file.read_text() + '{"item_id": "bare", "title": "Bare"}\n')
    said = nownext("add-items", semantic.bundle, "--items", file, "--out", tmp_path / "out").err
    assert "1 item has no vector in the item file ('bare')" in said
    assert Bundle(tmp_path / "out").item_ids[300:] == NEW[:2]


@pytest.mark.parametrize(
    ("content", "more", "cause"),
    [
        ('{"id": "x", "title": "X"}', (), "needs a vector column"),
        ('{"id": "x", "vector": [1, 2]}', (), "have 2 numbers, and this model's codes were made from vectors of 12"),
        ('{"id": "x", "vector": null}', (), "none to add"),
        ('{"id": "x", "vector": [1, 2]}', ("--exposure", "nan"), "from 0.25 to 8"),
    ],
)
def test_add_items_names_a_mistake_and_writes_nothing(tmp_path, semantic, content, more, cause):
    (file := tmp_path / "new.jsonl").write_text(content)
    assert cause in refusal("add-items", semantic.bundle, "--items", file, "--out", tmp_path / "out", *more)
    assert list(tmp_path.iterdir()) == [file]


def test_a_model_of_the_wrong_kind_or_a_damaged_one_is_refused(tmp_path, shop, semantic):
    rest = ("--items", write_items(tmp_path / "new.jsonl", NEW), "--out", tmp_path / "out")
    assert "share no word" in refusal(
        "add-items", shop.bundle, "--items", write_items(tmp_path / "x.jsonl", NEW, title="?", categories=[]), *rest[2:]
    )
    assert "is a run" in refusal("add-items", semantic.run, *rest)
    assert "never changes" in refusal("add-items", semantic.bundle, *rest[:3], semantic.bundle)
    assert "Leave out --text-model" in refusal("add-items", semantic.bundle, *rest, "--text-model", "any")
    assert "Leave out --from" in refusal("train", shop.log, *flags(tmp_path), "--from", shop.run)
    (shutil.copytree(semantic.bundle, tmp_path / "cut") / "encoder.onnx").write_bytes(b"")
    assert "checksum" in refusal("add-items", tmp_path / "cut", *rest)


@pytest.mark.slow
def test_training_names_items_without_content(tmp_path, semantic):
    assert "need --items" in refusal("train", semantic.log, "--out", tmp_path / "run", "--preset", "rpg")
    assert "Add --items FILE" in refusal("train", semantic.log, "--out", tmp_path / "run", "--text-model", "any")
    assert "290 items have no vector" in refusal("train", semantic.log, *flags(tmp_path, TRAINED[:10]))
    assert "the same text or vector" in refusal("train", semantic.log, *flags(tmp_path, vector=[1, 2]))
    assert not (tmp_path / "run").exists()
    said = nownext("train", semantic.log, *flags(tmp_path, TRAINED[1:] + NEW), "--epochs", 1).err
    assert "1 item has no vector in the item file ('0-0')" in said
    assert "24 items of the item file without training events" in said
    assert "--index is for" in refusal("export", tmp_path / "run", "--out", tmp_path / "bundle", "--index")


@pytest.mark.slow
def test_the_verdict_and_the_bundle_have_the_item_files_items_without_events(tmp_path, semantic):
    for name, more in (("at-the-cut", ["--no-refit"]), ("refitted", [])):
        (folder := tmp_path / name).mkdir()
        nownext("train", semantic.log, *flags(folder, TRAINED + NEW, "layers = 1", more), "--epochs", 3)
        nownext("export", folder / "run", "--out", folder / "bundle")
        bundle, run = Bundle(folder / "bundle"), Run(folder / "run")
        assert sorted(bundle.item_ids) == sorted(TRAINED + NEW)
        np.testing.assert_allclose(bundle.scores(run.sample()), run.model().scores(run.sample()), atol=1e-2)
    served = nownext("evaluate", tmp_path / "at-the-cut" / "bundle", semantic.log, "--json").json()
    assert served["ndcg@50"] == pytest.approx(
        Run(tmp_path / "at-the-cut" / "run").record().card.metrics["ndcg@50"], abs=5e-3
    )


@pytest.mark.slow
def test_from_keeps_the_codes_and_makes_more_the_same_way(tmp_path, semantic, grown):
    log = write_csv(tmp_path / "log.csv", group_rows(TRAINED + NEW))
    items = write_items(tmp_path / "items.jsonl", TRAINED + NEW, title=None)
    nownext(
        "train", log, "--out", tmp_path / "run", "--from", semantic.run, "--items", items, "--epochs", 1, *LEAVE_ONE_OUT
    )
    run, added = Run(tmp_path / "run"), zip(Bundle(grown).item_ids, np.load(grown / "item_codes.npy"), strict=True)
    codes = dict(zip(run.vocabulary().ids, run.semantic_ids().codes.tolist(), strict=True))
    assert codes == {item: row.tolist() for item, row in added}
    assert run.catalogue()["0-0"].title == "Title 0-0"
    assert run.record().epochs[0].loss < Run(semantic.run).record().epochs[0].loss - 0.3


@pytest.mark.slow
def test_resume_keeps_the_codes_that_the_run_began_with(tmp_path, semantic, monkeypatch):
    train_epoch = Learner.train_epoch

    def killed_in_the_third(learner, epoch, report):
        return float("nan") if epoch == 3 else train_epoch(learner, epoch, report)

    with monkeypatch.context() as patched:
        patched.setattr(Learner, "train_epoch", killed_in_the_third)
        refusal("train", semantic.log, *flags(tmp_path))
    nownext("train", semantic.log, *flags(tmp_path, TRAINED[9:]), "--resume")
    torch.testing.assert_close(Run(tmp_path / "run").tensors(WEIGHTS), Run(semantic.run).tensors(WEIGHTS))
