import json
import shutil

import pytest

from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import Manifest
from nownext_core.util.formats import read_description
from nownext_export import exporter
from support.cli import nownext, refusal


def test_a_run_and_its_bundle_give_the_same_figures(shop):
    of_run, of_bundle = (nownext("evaluate", model, shop.log, "--json").json() for model in (shop.run, shop.bundle))
    assert of_run == of_bundle == Bundle(shop.bundle).card.metrics
    assert of_run["cases"] == 250 > of_run["later"]["cases"] > 0
    assert f"{of_run['ndcg@10']:.4f}" in nownext("evaluate", shop.bundle, shop.log).out


@pytest.mark.slow
def test_the_version_follows_the_content_alone(meals_by_order, tmp_path):
    nownext("export", shutil.copytree(meals_by_order.run, tmp_path / "moved"), "--out", tmp_path / "again")
    assert Bundle(tmp_path / "again").card.version == Bundle(meals_by_order.bundle).card.version
    assert b"network.py" not in (meals_by_order.bundle / "encoder.onnx").read_bytes()


@pytest.mark.slow
def test_a_graph_that_differs_from_pytorch_is_not_written(meals_by_order, tmp_path, monkeypatch):
    write_encoder = exporter.write_encoder

    def slightly_wrong(network, path):
        network.output_norm.bias.data += 2e-4
        write_encoder(network, path)

    monkeypatch.setattr(exporter, "write_encoder", slightly_wrong)
    assert "differs from PyTorch by 0.0002" in refusal("export", meals_by_order.run, "--out", tmp_path / "bundle")
    assert not list(tmp_path.iterdir())


def edit_manifest(folder, **fields):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), **fields}))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "encoder.onnx").write_bytes(b"half"), "encoder.onnx does not match its checksum"),
        (lambda folder: (folder / "item_vectors.npy").unlink(), "item_vectors.npy is missing"),
        (lambda folder: (folder / "manifest.json").write_text('{"form'), "manifest.json is unreadable"),
        (lambda folder: (folder / "manifest.json").write_text("[]"), "manifest.json is unreadable"),
        (lambda folder: edit_manifest(folder, format_version=4), "has format version 4"),
        (lambda folder: edit_manifest(folder, format_version="1"), "'1' is not a format version"),
        (lambda folder: edit_manifest(folder, inputs={"events": ["items", "moods"]}), "the input moods. Upgrade"),
        (lambda folder: edit_manifest(folder, window=99), "changed after the export"),
        (lambda folder: edit_manifest(folder, graphs={"encoder": "../encoder.onnx"}), "graphs.encoder"),
        (lambda folder: shutil.rmtree(folder), "no such folder"),
    ],
)
def test_a_broken_bundle_is_refused_by_name(shop, tmp_path, damage, cause):
    folder = shutil.copytree(shop.bundle, tmp_path / "copy")
    damage(folder)
    serve = ("serve", "--model", f"a={folder}", "--port", 0, "--store", f"sqlite:///{tmp_path}/store.db")
    for message in (refusal("evaluate", folder, shop.log), refusal(*serve)):
        assert str(folder) in message
        assert cause in message


def test_a_broken_run_is_refused_by_name(shop, tmp_path):
    run = shutil.copytree(shop.run, tmp_path / "run")
    (run / "weights.safetensors").write_bytes(b"half")
    assert "weights.safetensors is missing or damaged" in refusal("export", run, "--out", tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


def test_a_run_of_a_newer_format_is_refused_by_name(shop, tmp_path):
    record = shutil.copytree(shop.run, tmp_path / "run") / "run.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "format_version": 4}))
    assert "has format version 4" in refusal("export", tmp_path / "run", "--out", tmp_path / "bundle")


def test_a_reader_takes_every_version_up_to_its_own(shop):
    assert read_description(shop.bundle / "manifest.json", Manifest, "bundle", newest=4).format_version == 3
