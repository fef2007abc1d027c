"""Each encoding against its equation, written out here with plain numbers."""

import math
from datetime import UTC, datetime

import numpy as np
import pytest
import torch

from nownext_core.data.times import DAY, END_OF_TIME, HOUR, WEEK
from nownext_core.errors import NownextError
from nownext_training.model.encodings import ENCODINGS
from nownext_training.model.encodings.base import rotate
from nownext_training.model.positions import Positions, serving_positions, stamped
from support.networks import network_for, random_history
from support.windows import inputs

TAU = 2 * math.pi
RANGE = {"bank": "range", "min_wavelength": "2h", "max_wavelength": "50w"}


def positions(network):
    _, times, lengths, request = random_history(batch=1, length=6)
    at = stamped(serving_positions(times, lengths, request), network.settings)
    keys = [time // 1000 * 1000 for time in times[0].tolist()]
    return at, keys, [*keys[1:], int(request) // 1000 * 1000]


def turned(vector, angles):
    planes = len(angles)
    out = np.empty(2 * planes)
    for k, angle in enumerate(angles):
        x, y = vector[k], vector[planes + k]
        out[k], out[planes + k] = x * math.cos(angle) - y * math.sin(angle), x * math.sin(angle) + y * math.cos(angle)
    return out


def check_rotation(network, expected):
    """expected(vector, layer, head, index, time, first time) is that vector after the encoding."""
    settings = network.settings
    at, key_times, query_times = positions(network)
    for layer, rotation in enumerate(network.encoding.rotations(at)):
        for turn, times, count in (
            (rotation.query, query_times, settings.heads),
            (rotation.key, key_times, settings.groups),
        ):
            vectors = torch.randn(1, count, 6, 2 * settings.planes)
            got = rotate(vectors, *turn)
            for member in range(count):
                for index, time in enumerate(times):
                    head = member * settings.heads // count
                    want = expected(vectors[0, member, index].tolist(), layer, head, index, time, key_times[0])
                    np.testing.assert_allclose(got[0, member, index], want, atol=2e-5)


def by_index(planes, base=10_000):
    return [base ** (-k / planes) for k in range(planes)]


def by_range(planes):
    return [TAU / (2 * HOUR * (50 * WEEK / (2 * HOUR)) ** (k / (planes - 1))) for k in range(planes)]


def index_only(planes):
    return [(omega, 0) for omega in by_index(planes)]


def time_only(omegas):
    return [(0, omega) for omega in omegas]


# (encoding, settings, (layer, head) -> each plane's radians for an index step and for a millisecond)
TOROPE = [
    ("index-rope", {"index_base": 500.0}, lambda *_: [(omega, 0) for omega in by_index(8, 500)]),
    ("index-rope-time-ape", {}, lambda *_: index_only(8)),
    ("time-rope", RANGE, lambda *_: time_only(by_range(8))),
    (
        "time-rope",
        {"bank": "base", "time_base": 1000.0, "time_unit": "1h"},
        lambda *_: time_only(omega / HOUR for omega in by_index(8, 1000)),
    ),
    (
        "torope-early",
        {**RANGE, "split_ratio": 0.3, "index_scale": 2.0, "time_scale": 0.5},
        lambda *_: [(0.7 * 2 * p, 0.3 * 0.5 * t) for p, t in zip(by_index(8), by_range(8), strict=True)],
    ),
    (
        "torope-early",
        {**RANGE, "learn_gates": True, "learn_scales": True},
        lambda *_: [(p / 2, t / 2) for p, t in zip(by_index(8), by_range(8), strict=True)],
    ),
    ("torope-early", {"periods": ["1d"]}, lambda *_: [(p / 2, TAU / DAY) for p in by_index(8)]),
    ("torope-split-dim", RANGE, lambda *_: index_only(4) + time_only(by_range(4))),
    (
        "torope-split-dim",
        {"split_ratio": 0.25, "periods": ["1w", "1d"]},
        lambda *_: index_only(6) + time_only([TAU / DAY, TAU / WEEK]),
    ),
    ("torope-split-head", RANGE, lambda _, head: index_only(4) if head < 2 else time_only(by_range(4))),
    (
        "torope-split-layer",
        {**RANGE, "layers": 4, "split_ratio": 0.25},
        lambda layer, _: index_only(8) if layer < 3 else time_only(by_range(8)),
    ),
    (
        "torope-split-kv",
        {**RANGE, "width": 48, "heads": 6, "kv_heads": 3, "split_ratio": 0.3},
        lambda _, head: index_only(4) if head < 4 else time_only(by_range(4)),
    ),
]


@pytest.mark.parametrize(("encoding", "choices", "rates"), TOROPE)
def test_torope_equation(encoding, choices, rates):
    def expected(vector, layer, head, index, time, first):
        return turned(vector, [index * p + (time - first) * t for p, t in rates(layer, head)])

    check_rotation(network_for(encoding, **choices), expected)


@pytest.mark.parametrize(
    ("encoding", "choices", "levels"),
    [
        ("rote", {}, [(1e6, 1.5), (1e4, 1.0), (1e2, 0.5)]),
        ("rote", {"rote_bases": [10, 20, 30], "rote_weights": [1, 2, 3]}, [(10, 1), (20, 2), (30, 3)]),
        ("rote-ym", {}, [(1e6, 1.5), (1e4, 1.0)]),
        ("rote-y", {}, [(1e6, 1.5)]),
    ],
)
def test_rote_equation(encoding, choices, levels):
    def expected(vector, layer, head, index, time, first):
        date = datetime.fromtimestamp(time / 1000, UTC)
        counts = (date.year - 1970, 12 * (date.year - 1970) + date.month - 1, time // DAY)
        return sum(
            weight * turned(vector, [count * omega for omega in by_index(8, base)])
            for count, (base, weight) in zip(counts, levels, strict=False)
        )

    check_rotation(network_for(encoding, **choices), expected)


def test_rote_timestamp_equation():
    def expected(vector, layer, head, index, time, first):
        return turned(vector, [time / 1000 * omega for omega in by_index(8)])

    check_rotation(network_for("rote-timestamp"), expected)


def bucket(milliseconds, growth=0.25):
    return math.ceil(math.log(max(milliseconds, 0) // 1000 + 1) / growth)


@pytest.mark.parametrize(
    ("encoding", "has_index", "has_time"),
    [("index-ape", True, False), ("index-time-ape", True, True), ("index-rope-time-ape", False, True)],
)
def test_absolute_embedding_equation(encoding, has_index, has_time):
    network = network_for(encoding)
    at, key_times, query_times = positions(network)
    tables = network.encoding
    for index, time in enumerate(query_times):
        by_order = tables.by_order.weight[index] if has_index else 0
        by_time = tables.by_time.weight[bucket(time - key_times[0])] if has_time else 0
        torch.testing.assert_close(tables.embedding(at)[0, index], by_order + by_time)


def test_relative_bias_equation():
    network = network_for("relative-bias")
    at, key_times, query_times = positions(network)
    tables = network.encoding
    for layer, bias in enumerate(tables.biases(at)):
        for head, query, key in np.ndindex(2, 6, 6):
            if key <= query:
                by_time = tables.by_time_gap.weight[bucket(query_times[query] - key_times[key])]
                assert (
                    bias[0, head, query, key] == (by_time + tables.by_index_gap.weight[query - key])[2 * layer + head]
                )


def test_context_equation():
    network = network_for("rote", context=True)
    at, key_times, query_times = positions(network)
    tables = network.context
    for index, time in enumerate(query_times):
        date = datetime.fromtimestamp(time / 1000, UTC)
        gap, days_since_thursday = bucket(time - key_times[index], 0.625), (date.weekday() - 3) % 7
        expected = tables.gap.weight[gap] + tables.hour.weight[date.hour] + tables.weekday.weight[days_since_thursday]
        torch.testing.assert_close(tables(at)[0, index], expected)


def test_attention_rotates_queries_and_keys_but_not_values():
    network = network_for("torope-split-kv")
    block, (rotation, _) = network.blocks[0], network.encoding.rotations(positions(network)[0])
    x = torch.randn(1, 6, 32)
    q, k, v = (
        part(block.attention_norm(x)).view(1, 6, -1, 8).transpose(1, 2)
        for part in (block.query, block.key, block.value)
    )
    q, k = rotate(q, *rotation.query), rotate(k, *rotation.key)
    heads = [(q[0, h] @ k[0, h // 2].T / math.sqrt(8)).softmax(1) @ v[0, h // 2] for h in range(4)]
    attended = x + block.output(torch.cat(heads, dim=1))
    expected = attended + block.feed_forward(attended)
    torch.testing.assert_close(block(x, rotation, torch.zeros(1, 1, 6, 6), None), expected)


@pytest.mark.parametrize("encoding", [name for name in ENCODINGS if name.startswith(("torope", "time-rope"))])
def test_torope_depends_only_on_differences(encoding):
    network = network_for(encoding)
    items, times, lengths, request = random_history()
    at, causal = serving_positions(times, lengths, request), torch.ones(1, 1, 8, 8, dtype=torch.bool).tril()
    shift = 987_654_321_000  # The first time stays, so every angle changes.
    moved = Positions(at.order + 17, at.key_time + shift, at.query_time + shift, at.first_time)
    torch.testing.assert_close(
        network.predict({"items": items}, at, causal),
        network.predict({"items": items}, moved, causal),
        atol=1e-4,
        rtol=0,
    )


@pytest.mark.parametrize("encoding", [name for name in ENCODINGS if name.startswith("torope")])
@pytest.mark.parametrize(("ratio", "plain"), [(0.0, "index-rope"), (1.0, "time-rope")])
def test_gates_of_all_0_and_all_1_are_the_plain_rotations(encoding, ratio, plain):
    shape = {"heads": 4, "kv_heads": 4}
    gated = network_for(encoding, split_ratio=ratio, **shape)
    torch.testing.assert_close(gated(inputs(*random_history())), network_for(plain, **shape)(inputs(*random_history())))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("context", [False, True])
def test_who_reacts_to_the_request_time(encoding, context):
    network = network_for(encoding, context=context)
    items, times, lengths, request = random_history()
    change = network(inputs(items, times, lengths, request)) - network(
        inputs(items, times, lengths, request + 400 * DAY + 5 * HOUR)
    )
    if encoding in ("index-ape", "index-rope") and not context:
        assert change.abs().max() == 0
    else:
        assert change.abs().max() > 1e-3


def test_learned_scales_keep_frequencies_in_order_and_leave_exact_periods_alone():
    free = network_for("torope-early", learn_scales=True, **RANGE).encoding
    for ladder in (free.index_ladder, free.time_ladder):
        before = ladder()
        ladder.raw_scales.normal_(std=5)
        assert not torch.allclose(ladder(), before, atol=0)
        assert (ladder().diff() < 0).all()
    exact = network_for("torope-early", learn_scales=True, learn_gates=True, periods=["1d"]).encoding
    for weight in exact.parameters():
        weight.normal_()
    assert exact.rates()[1].unique().tolist() == [1 / DAY]


def test_a_period_with_two_planes_is_named_once():
    encoding = network_for("torope-early", periods=["12h", "1d", "1d", "1w"]).encoding
    assert encoding.describe().endswith("with periods 12h, 1d, 7d")


def test_a_split_by_head_reports_the_ratio_that_it_got():
    assert "0.25" in network_for("torope-split-head", split_ratio=0.3).encoding.describe()


@pytest.mark.parametrize(
    ("encoding", "choices", "cause"),
    [
        ("torope-split-head", {"heads": 2}, "four heads"),
        ("torope-split-layer", {"layers": 1}, "two layers"),
        ("torope-split-kv", {"kv_heads": 1}, "two kv_heads"),
        ("torope-split-dim", {"periods": ["1d"] * 5}, "5 periods for 4 time planes"),
        ("torope-split-dim", {"learn_gates": True}, "needs torope-early"),
    ],
)
def test_settings_that_cannot_work_are_refused(encoding, choices, cause):
    with pytest.raises(NownextError, match=cause):
        network_for(encoding, **choices)


@pytest.mark.parametrize("encoding", ["rote", "rote-y", "rote-ym"])
def test_rotes_tables_give_its_angles_at_any_time(encoding):
    rote, generator = network_for(encoding).encoding, torch.Generator().manual_seed(0)
    times = torch.randint(END_OF_TIME, (4, 500), generator=generator)
    times[0, :3] = torch.tensor([-400 * DAY, 0, END_OF_TIME + DAY])
    at = Positions.in_line(torch.arange(499)[None], times)
    computed = rote.rotations(at)[0]
    rote.freeze()
    torch.testing.assert_close(rote.rotations(at)[0], computed, atol=1e-5, rtol=0)
