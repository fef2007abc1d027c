"""Semantic ids from titles, by a real text model, which is downloaded on first use."""

import json
import os
import random
import shutil
import sys

import numpy as np
import pytest
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import write_manifest
from nownext_training.content.text import Embedder
from nownext_training.run import Run
from nownext_training.settings import Settings
from support.cli import NETWORK_ALONE, nownext, refusal
from support.groups import CONFIG
from support.logs import DAY, START, write_csv
from support.processes import missing

pytestmark = pytest.mark.slow

KINDS = {
    "tea": ["green tea", "black tea", "herbal tea", "oolong tea"],
    "shoe": ["running shoes", "leather shoes", "hiking boots", "tennis shoes"],
    "pet": ["dog food", "dog treats", "dog leash", "puppy food"],
}
TITLES = {
    f"{kind}-{name}-{size}": f"{name}, {size}"
    for kind, names in KINDS.items()
    for name in names
    for size in ("small", "large", "cheap", "premium")
}
HEADER = ("item_id", "title")


@pytest.fixture(scope="module", autouse=True)
def text_model():
    name = Settings().text_model
    if not isinstance(try_to_load_from_cache(name, "model.safetensors"), str):
        try:
            get_hf_file_metadata(hf_hub_url(name, "modules.json"), timeout=30 if os.environ.get("CI") else 5)
        except Exception as error:  # The hub's and its HTTP library's share no narrower base class.
            missing(f"THE TEXT MODEL {name} CANNOT BE DOWNLOADED ({type(error).__name__})")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NOWNEXT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def training(tmp_path):
    chance, rows = random.Random(0), []
    for user in range(150):
        own = [item for item in TITLES if item.startswith(list(KINDS)[user % 3])]
        rows += [(user, item, START + day * DAY) for day, item in enumerate(chance.sample(own, 6))]
    (tmp_path / "config.toml").write_text(CONFIG + "layers = 1")
    log, items = write_csv(tmp_path / "log.csv", rows), write_csv(tmp_path / "items.csv", TITLES.items(), HEADER)
    return "train", log, "--items", items, "--preset", "rpg", "--config", tmp_path / "config.toml", "--out"


@pytest.mark.thorough
def test_from_titles_to_new_items(tmp_path, training):
    assert "Embedding 48 texts" in nownext(*training, tmp_path / "run", *NETWORK_ALONE).err
    assert "Embedding 0 texts" in nownext(*training, tmp_path / "again", "--epochs", 1, *NETWORK_ALONE).err
    nownext("export", tmp_path / "run", "--out", tmp_path / "bundle")
    new = {"tea-new": "Jasmine tea leaves", "shoe-new": "Sneakers for jogging", "pet-new": "Kibble for old dogs"}
    items = write_csv(tmp_path / "new.csv", [*new.items(), ("bare", "")], HEADER)
    said = nownext("add-items", tmp_path / "bundle", "--items", items, "--out", tmp_path / "grown").err
    assert "1 item has no title or text in the item file ('bare')" in said
    bundle = Bundle(tmp_path / "grown")
    for item in new:
        nearest = np.argsort(-bundle.retriever.similarities(bundle.item_ids.index(item))[:48])[:3]
        assert {bundle.item_ids[number].split("-")[0] for number in nearest} == {item.split("-")[0]}

    vectors = write_csv(tmp_path / "vectors.csv", [("x", "1 2")], ("item_id", "vector"))
    assert "needs titles" in refusal("add-items", tmp_path / "bundle", "--items", vectors, "--out", tmp_path / "out")

    other = shutil.copytree(tmp_path / "bundle", tmp_path / "other", ignore=shutil.ignore_patterns("manifest.json"))
    card = Bundle(tmp_path / "bundle").card
    card.scorer.text_model.probe.reverse()
    write_manifest(other, card)
    assert "gives other vectors" in refusal("add-items", other, "--items", items, "--out", tmp_path / "out")


def test_from_checks_and_records_where_the_text_model_has_moved(tmp_path, training, monkeypatch):
    from sentence_transformers import SentenceTransformer

    monkeypatch.chdir(tmp_path)
    SentenceTransformer(Settings().text_model).save("moved", create_model_card=False)
    nownext(*training, "first", "--epochs", 1)
    again = (*training, "second", "--epochs", 1, "--from", "first", "--text-model")
    assert "did not load" in refusal(*again, tmp_path / "first")
    nownext(*again, "moved")
    assert Run(tmp_path / "second").semantic_ids().text_model.name == str(tmp_path.resolve() / "moved")


def test_the_cache_knows_a_model_by_its_vectors_and_not_its_folder(tmp_path, capsys):
    from sentence_transformers import SentenceTransformer

    folder, texts = tmp_path / "model", ["tea", "Schuhe für Läufer", "tea"]
    SentenceTransformer(Settings().text_model).save(str(folder), create_model_card=False)
    by_name = Embedder(Settings().text_model).embed(texts)
    np.testing.assert_array_equal(Embedder(str(folder)).embed(texts), by_name)
    assert "the cache has 2 more" in capsys.readouterr().err
    for name, value in (("max_seq_length", 11), ("truncate_dim", 64)):
        changed = SentenceTransformer(str(folder))
        setattr(changed, name, value)
        changed.save(str(tmp_path / name), create_model_card=False)
        Embedder(str(tmp_path / name)).embed(texts)
        assert "the cache has 0 more" in capsys.readouterr().err
    modules = folder / "modules.json"
    modules.write_text(json.dumps(json.loads(modules.read_text())[:2]))  # Without its normalising layer.
    assert np.linalg.norm(Embedder(str(folder)).embed(texts), axis=1).min() > 2


def test_mistakes_name_their_fix(tmp_path, training, monkeypatch):
    (tmp_path / "empty").mkdir()
    assert "Give --text-model" in refusal(*training, tmp_path / "run", "--text-model", tmp_path / "empty")
    assert "no folder ./absent" in refusal(*training, tmp_path / "run", "--text-model", "./absent")
    (tmp_path / "cache").write_text("")
    assert "set NOWNEXT_CACHE" in refusal(*training, tmp_path / "run")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert "pip install '.[text]'" in refusal(*training, tmp_path / "run")
    assert not (tmp_path / "run").exists()
