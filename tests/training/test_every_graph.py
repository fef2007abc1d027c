"""Every encoding, exported and served."""

from types import SimpleNamespace

import numpy as np
import pytest

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.times import DAY
from nownext_core.model.windows import cut_windows
from nownext_training.model.encodings import ENCODINGS as EVERY_ENCODING
from nownext_training.run import Run
from support.cli import NETWORK_ALONE, nownext
from support.logs import MEALS, START, meal_rows, write_csv
from support.processes import Server
from support.shared import THOROUGH
from support.windows import windows_of

pytestmark = pytest.mark.slow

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
# A second layer doubles an export's time. Each kind of rotation has it.
TWO_LAYERS = ("rote-ym", *(f"torope-split-{by}" for by in ("layer", "head", "kv")))
# An export takes seconds. The others are made of the same parts as these.
ONE_OF_EACH_KIND = ("torope-split-dim", "index-rope", "index-time-ape", "relative-bias", "rote-ym", "torope-split-kv")
ENCODINGS = list(EVERY_ENCODING) if THOROUGH else ONE_OF_EACH_KIND
CACHING = [encoding for encoding in ENCODINGS if "cache" in EXTRAS.get(encoding, "")]


@pytest.fixture(scope="module")
def every_model(tmp_path_factory, meals, meals_by_order):
    folder = tmp_path_factory.mktemp("encodings")
    log = write_csv(folder / "meals.csv", meal_rows(users=60))
    shared = {"torope-split-dim": meals, "index-rope": meals_by_order}
    for encoding in ENCODINGS:
        run, bundle = folder / f"{encoding}-run", folder / encoding
        if encoding in shared:
            run.symlink_to(shared[encoding].run)
            bundle.symlink_to(shared[encoding].bundle)
            continue
        layers = 2 if encoding in TWO_LAYERS else 1
        (folder / "config.toml").write_text(f"window = 10\nlayers = {layers}\n{EXTRAS.get(encoding, '')}")
        flags = ("--encoding", encoding, "--preset", "tiny", "--epochs", 1, "--config", folder / "config.toml")
        nownext("train", log, "--out", run, *flags, *NETWORK_ALONE)
        nownext("export", run, "--out", bundle)
    return folder


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_graph_equals_pytorch_at_any_length_whatever_else_is_in_the_batch(every_model, encoding):
    bundle, model = Bundle(every_model / encoding), Run(every_model / f"{encoding}-run").model()
    random = np.random.default_rng(0)
    for length in (1, 5, 10):
        times = (START * 1000 + random.integers(90 * DAY, size=(7, length + 1)).cumsum(1)) * np.arange(7)[:, None] // 3
        lengths = np.append(random.integers(1, length + 1, size=6), length)
        batch = windows_of(random.integers(4, size=(7, length)), times[:, :-1].copy(), lengths, times[:, -1].copy())
        for row, together in enumerate(bundle.scores(batch)):
            alone = batch.of_rows([row])
            expected = model.scores(alone)[0]
            np.testing.assert_allclose(together, expected, atol=1e-4, rtol=0)
            np.testing.assert_allclose(bundle.scores(alone)[0], expected, atol=1e-4, rtol=0)


def test_a_batch_that_is_run_in_groups_of_like_length_scores_as_one(every_model):
    bundle, model = Bundle(every_model / "index-rope"), Run(every_model / "index-rope-run").model()
    random = np.random.default_rng(1)
    lengths, items = random.choice([1, 2, 10], size=60), random.integers(4, size=600)
    times, ends = START * 1000 + random.integers(DAY, size=600).cumsum(), lengths.cumsum()
    windows = cut_windows({"items": items, "times": times}, ends - lengths, ends, {"request_times": times[ends]}, 10)
    assert len(list(bundle.encoder._groups(lengths))) > 1
    np.testing.assert_allclose(bundle.scores(windows), model.scores(windows), atol=1e-4, rtol=0)


@pytest.mark.parametrize("encoding", CACHING)
def test_a_cache_changes_no_score_as_a_history_grows_and_is_edited(every_model, encoding):
    bundle, model = Bundle(every_model / encoding, cache_bytes=40_000), Run(every_model / f"{encoding}-run").model()
    graph, reused = bundle.encoder._graph, []
    bundle.encoder._graph = SimpleNamespace(
        run=lambda names, given: reused.append(given["past"].shape[3]) or graph.run(names, given)
    )
    random = np.random.default_rng(2)
    items, times = random.integers(4, size=80), START * 1000 + random.integers(2, DAY, size=80).cumsum()
    for end in range(1, 80):
        if end % 7 == 0:
            items[end - 3] = (items[end - 3] + 1) % 4
        if end % 5 == 0:
            times[end - 3] = (times[end - 3] + times[end - 2]) // 2
        for delay in (0, DAY // 3):
            events, requests = {"items": items, "times": times}, {"request_times": times[[end]] + delay}
            asked = cut_windows(events, np.array([0]), np.array([end]), requests, 10, step=4)
            np.testing.assert_allclose(bundle.scores(asked), model.scores(asked), atol=1e-4, rtol=0)
        assert bundle.encoder.cache.currsize <= 40_000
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
