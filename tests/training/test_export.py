import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.times import DAY
from nownext_core.model.windows import Windows, cut_windows
from nownext_export import exporter
from nownext_training.model.encodings import ENCODINGS
from nownext_training.run import Run
from support.cli import nownext, refusal
from support.logs import MEALS, START
from support.processes import Server

EXTRAS = {
    "torope-early": 'learn_gates = true\nlearn_scales = true\nbank = "range"',
    "torope-split-layer": 'stamp = "event"',
    "rote-ym": "context = true\nkv_heads = 1\ncache = true",
    "index-ape": "context = true",
    "time-rope": "repeats = false",
    "relative-bias": "cache = true",
    "index-time-ape": "cache = true\nrepeats = false",
    "torope-split-kv": "cache = true",
}
CACHING = [encoding for encoding, extra in EXTRAS.items() if "cache" in extra]


@pytest.fixture(scope="module")
def every_model(tmp_path_factory, meal_log):
    folder = tmp_path_factory.mktemp("encodings")
    for encoding in ENCODINGS:
        (folder / "config.toml").write_text(f"window = 10\n{EXTRAS.get(encoding, '')}")
        flags = ("--encoding", encoding, "--preset", "tiny", "--epochs", 2, "--config", folder / "config.toml")
        nownext("train", meal_log, "--out", folder / f"{encoding}-run", *flags)
        nownext("export", folder / f"{encoding}-run", "--out", folder / encoding)
    return folder


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_graph_equals_pytorch_at_any_length_whatever_else_is_in_the_batch(every_model, encoding):
    bundle, model = Bundle(every_model / encoding), Run(every_model / f"{encoding}-run").model()
    random = np.random.default_rng(0)
    for length in (1, 5, 10):
        times = (START * 1000 + random.integers(90 * DAY, size=(7, length + 1)).cumsum(1)) * np.arange(7)[:, None] // 3
        lengths = np.append(random.integers(1, length + 1, size=6), length)
        batch = Windows(random.integers(4, size=(7, length)), times[:, :-1].copy(), lengths, times[:, -1].copy())
        for row, (size, together) in enumerate(zip(lengths, bundle.score(batch), strict=True)):
            alone = Windows(batch.items[[row], :size], batch.times[[row], :size], lengths[[row]], times[[row], -1])
            expected = model.score(alone)[0]
            np.testing.assert_allclose(together, expected, atol=1e-4, rtol=0)
            np.testing.assert_allclose(bundle.score(alone)[0], expected, atol=1e-4, rtol=0)


def test_a_batch_that_is_run_in_groups_of_like_length_scores_as_one(every_model):
    bundle, model = Bundle(every_model / "rote"), Run(every_model / "rote-run").model()
    random = np.random.default_rng(1)
    lengths, items = random.choice([1, 2, 10], size=60), random.integers(4, size=600)
    times, ends = START * 1000 + random.integers(DAY, size=600).cumsum(), lengths.cumsum()
    windows = cut_windows(items, times, ends - lengths, ends, times[ends], 10)
    assert len(list(bundle.encoder._groups(lengths))) > 1
    np.testing.assert_allclose(bundle.score(windows), model.score(windows), atol=1e-4, rtol=0)


@pytest.mark.parametrize("encoding", CACHING)
def test_a_cache_changes_no_score_as_a_history_grows_and_is_edited(every_model, encoding):
    bundle, model = Bundle(every_model / encoding, cache_bytes=40_000), Run(every_model / f"{encoding}-run").model()
    graph, reused = bundle.encoder._graph, []
    bundle.encoder._graph = SimpleNamespace(
        run=lambda names, inputs: reused.append(inputs["past"].shape[3]) or graph.run(names, inputs)
    )
    random = np.random.default_rng(2)
    items, times = random.integers(4, size=80), START * 1000 + random.integers(2, DAY, size=80).cumsum()
    for end in range(1, 80):
        if end % 7 == 0:
            items[end - 3] = (items[end - 3] + 1) % 4
        if end % 5 == 0:
            times[end - 3] = (times[end - 3] + times[end - 2]) // 2
        windows = cut_windows(items, times, np.array([0]), np.array([end]), times[[end]], 10, step=4)
        for asked in (windows, windows._replace(request_times=windows.request_times + DAY // 3)):
            np.testing.assert_allclose(bundle.score(asked), model.score(asked), atol=1e-4, rtol=0)
        assert bundle.encoder.held_bytes <= 40_000
    assert np.count_nonzero(reused[::2]) > 30


def test_a_caching_model_replies_alike_after_a_late_event_and_an_erasure(every_model, tmp_path, empty_redis):
    flags = ("--model", f"a={every_model / 'torope-split-kv'}", "--store", empty_redis.url)
    with Server(tmp_path, *flags) as cached, Server(tmp_path, *flags, "--cache-mb", 0) as plain:

        def scores():
            replies = (server.recommend(user_id="u", at=START + 99_000)["items"] for server in (cached, plain))
            first, second = ({item["item_id"]: item["score"] for item in items} for items in replies)
            assert first == pytest.approx(second, abs=1e-4)
            return tuple(first.items())

        seen = set()
        for hour in (1, 3, 5, 7, 9, 11, 13, 10, 15, 17, 19, 21, 20):
            cached.post("u", (list(MEALS)[hour % 3], START + hour * 3600))
            seen.add(scores())
        cached.ask("DELETE", "/history", params={"user_id": "u"})
        assert len({*seen, scores()}) == 14


def test_every_encoding_serves(every_model, tmp_path):
    with Server(tmp_path, *(f"--model={name}={every_model / name}" for name in ENCODINGS)) as server:
        history = [{"item_id": "lunch", "timestamp": START}]
        replies = [server.recommend(history=history, model=name) for name in ENCODINGS]
    assert [(reply["model"], reply["source"], len(reply["items"])) for reply in replies] == [
        (name, "model", 4) for name in ENCODINGS
    ]


def test_a_run_and_its_bundle_give_the_same_figures(shop):
    of_run, of_bundle = (nownext("evaluate", model, shop.log, "--json").json() for model in (shop.run, shop.bundle))
    assert of_run == of_bundle == Bundle(shop.bundle).card.metrics
    assert of_run["cases"] == 250 > of_run["later"]["cases"] > 0
    assert f"{of_run['ndcg@10']:.4f}" in nownext("evaluate", shop.bundle, shop.log).out


def test_the_version_follows_the_content_alone(shop, tmp_path):
    nownext("export", shutil.copytree(shop.run, tmp_path / "moved"), "--out", tmp_path / "again")
    assert Bundle(tmp_path / "again").card.version == Bundle(shop.bundle).card.version
    assert b"network.py" not in (shop.bundle / "encoder.onnx").read_bytes()


def test_a_graph_that_differs_from_pytorch_is_not_written(shop, tmp_path, monkeypatch):
    write_encoder = exporter.write_encoder

    def slightly_wrong(network, path):
        network.output_norm.bias.data += 2e-4
        write_encoder(network, path)

    monkeypatch.setattr(exporter, "write_encoder", slightly_wrong)
    assert "differs from PyTorch by 0.0002" in refusal("export", shop.run, "--out", tmp_path / "bundle")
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
        (lambda folder: edit_manifest(folder, format_version=2), "has format version 2"),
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
