from unittest.mock import patch

import numpy as np
import pytest

from nownext_core.bundle.bundle import Bundle
from nownext_core.retrieval.index import Index, grouped, quantise, with_more
from nownext_export.index import index_for
from nownext_training.run import Run
from support.cli import nownext, refusal
from support.logs import START, shop_rows, write_csv
from support.processes import Server
from support.windows import windows_of

pytestmark = pytest.mark.slow


def test_a_quantized_model_keeps_its_lists_whatever_else_is_in_the_batch(shop, tmp_path):
    assert "width 256 or more" in refusal("export", shop.run, "--out", tmp_path / "bundle", "--quantize")
    (tmp_path / "wide.toml").write_text("width = 256\nlayers = 1\nlearning_rate = 0.002")
    flags = ("--preset", "tiny", "--epochs", 3, "--config", tmp_path / "wide.toml")
    nownext("train", shop.log, "--out", tmp_path / "run", *flags)
    nownext("export", tmp_path / "run", "--out", tmp_path / "bundle", "--quantize")
    bundle, run = Bundle(tmp_path / "bundle"), Run(tmp_path / "run")
    assert b"MatMulNBits" in (tmp_path / "bundle" / "encoder.onnx").read_bytes()
    together = bundle.scores(run.sample())
    np.testing.assert_allclose(together, run.model().scores(run.sample()), atol=0.1)
    for row, scores in enumerate(together):
        np.testing.assert_allclose(bundle.scores(run.sample().of_rows(np.array([row])))[0], scores, atol=1e-2)


def test_a_bundle_with_an_index_serves_the_exact_lists(tmp_path, smallest):
    catalogue = [f"i{number}" for number in range(3000)]
    log = write_csv(tmp_path / "wide.csv", shop_rows(600, catalogue))
    nownext("train", log, "--out", tmp_path / "run", *smallest, "--epochs", 2, "--no-trends")
    nownext("export", tmp_path / "run", "--out", tmp_path / "bundle", "--index")
    bundle = Bundle(tmp_path / "bundle")
    assert bundle.card.scorer.kind == "index"
    scores = bundle.scores(windows_of(*map(np.array, ([[5]], [[START * 1000]], [1], [START * 1000]))))[0]
    scores[5] = -np.inf
    with Server(tmp_path, "--model", f"a={tmp_path / 'bundle'}") as server:
        served = server.top(history=[{"item_id": bundle.item_ids[5], "timestamp": START}], at=START)
        assert len(server.ask("POST", "/similar", {"item_id": served[0]})["items"]) == 10
    assert served == [bundle.item_ids[number] for number in np.argsort(-scores)[:10]]

    with patch("nownext_export.index.RECALL", 0):  # These vectors are so near to noise that it would read all groups.
        nownext("export", tmp_path / "run", "--out", tmp_path / "grouped", "--index")
    retriever = Bundle(tmp_path / "grouped").retriever
    user = retriever.vectors[[5]]
    nearest = np.argsort(-retriever.groups.centres @ user[0])[: retriever.groups.read]
    assert set(retriever.groups.of_items[retriever.search(user, 10)[0]]) <= set(nearest)
    assert len(retriever.search(user, 3000)[0]) == len(bundle.item_ids)


def test_an_index_reads_few_groups_only_where_that_loses_nothing(tmp_path):
    random = np.random.default_rng(0)
    noise, shelves = (random.standard_normal((count, 16), dtype=np.float32) for count in (10_000, 50))
    assert index_for(noise, noise[:20], tmp_path).groups.read == 100
    assert index_for(np.tile(shelves, (200, 1)) + noise / 10, shelves[:20], tmp_path).groups.read <= 16


def test_an_index_tells_the_items_of_one_shelf_apart_and_so_those_that_are_added():
    random = np.random.default_rng(0)
    shelves = random.standard_normal((8, 16), dtype=np.float32)
    vectors = np.tile(shelves, (2000, 1)) + random.standard_normal((16_000, 16), dtype=np.float32) / 50
    groups = grouped(vectors[:8000])
    codes = with_more(quantise(vectors[:8000], groups), vectors[8000:], groups.centres)
    found = Index(vectors, codes, groups).search(shelves, 200, None, len(groups.centres))
    best = np.argsort(-shelves @ vectors.T)[:, :10]
    assert (best >= 8000).sum() > 20
    assert np.mean(list(map(np.isin, best, found))) > 0.95
