from datetime import date, timedelta

import numpy as np
import pytest
import torch

from nownext_core.data.times import DAY, HOUR, MINUTE, SECOND, WEEK
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.runtime import open_graph
from nownext_export.graph import EXPORT_OPTIONS
from nownext_training.data.sequences import Sequences
from nownext_training.model.encodings import ENCODINGS
from nownext_training.model.encodings.rote import calendar
from support.logs import START, write_csv
from support.networks import ITEMS, T0, every_state, network_for, random_history, settings_for
from support.windows import inputs

CPU = torch.device("cpu")
every_encoding = pytest.mark.parametrize("encoding", ENCODINGS)


@every_encoding
def test_a_later_event_never_changes_an_earlier_output(encoding):
    network = network_for(encoding, context=True)
    items, times, lengths, request = random_history()
    before = every_state(network, items, times, lengths, request)
    items[:, 5:] = (items[:, 5:] + 1) % ITEMS
    times[:, 5:] += 400 * DAY
    after = every_state(network, items, times, lengths, request + 500 * DAY)
    assert torch.equal(before[:, :4], after[:, :4])  # Position 4 predicts event 5, and so carries its time.
    assert not torch.allclose(before[:, 5], after[:, 5])


@every_encoding
def test_the_stamp_tells_the_targets_time_and_nothing_of_its_item(encoding):
    network = network_for(encoding, context=True)
    items, times, lengths, request = random_history()
    before = every_state(network, items, times, lengths, request)
    items[:, 5] = (items[:, 5] + 1) % ITEMS
    assert torch.equal(before[:, :5], every_state(network, items, times, lengths, request)[:, :5])
    # Nor does it matter whether the target is there at all.
    served = network(inputs(items[:, :5], times[:, :5], torch.full_like(lengths, 5), times[:, 5]))
    torch.testing.assert_close(served, before[:, 4], atol=1e-5, rtol=0)


def sequences_of(tmp_path, rows, settings):
    log = read_log(write_csv(tmp_path / "log.csv", rows), LogOptions())
    return Sequences(log, np.arange(len(log.item_ids)), np.ones(len(log), dtype=bool), settings)


def varied_rows():
    random = np.random.default_rng(0)
    for user, length in enumerate([2, 3, 3, 4, 7, 11, 35] * 3):
        times = START + random.integers(1, 10**6, size=length).cumsum()
        yield from ((user, item, time) for item, time in zip(random.integers(ITEMS, size=length), times, strict=True))


@every_encoding
def test_packed_training_rows_compute_what_serving_does(tmp_path, encoding):
    network = network_for(encoding, context=True, max_lead="0s")
    sequences = sequences_of(tmp_path, varied_rows(), network.settings)
    random = np.random.default_rng(0)
    starts, ends = (np.concatenate(part) for part in zip(*sequences.epoch(random), strict=True))
    batch = sequences.batch(starts, ends, random, CPU)
    assert len(batch.inputs["items"]) < len(starts)
    trained = network.predict(batch.inputs, batch.at, batch.visible).vectors.flatten(0, 1)[batch.sources]

    items, times = torch.from_numpy(sequences.items()), torch.from_numpy(sequences.times)
    cases = [(start, target) for start, end in zip(starts, ends, strict=True) for target in range(start + 1, end + 1)]
    served = [
        network(inputs(items[None, s:t], times[None, s:t], torch.tensor([t - s]), times[t, None]))[0] for s, t in cases
    ]
    torch.testing.assert_close(trained, torch.stack(served), atol=2e-5, rtol=0)
    assert batch.targets.tolist() == [items[target] for _, target in cases]
    assert len({target for _, target in cases}) == len(cases) == len(items) - 21  # All but each user's first.


def test_a_basket_is_predicted_whole_from_the_position_before_it(tmp_path):
    rows = [(1, item, START + time) for item, time in enumerate([0, 0, 50, 50, 50, 90])]
    sequences = sequences_of(tmp_path, rows, settings_for("rote", ties="basket"))
    random = np.random.default_rng(0)
    batch = sequences.batch(*sequences.epoch(random)[0], random, CPU)
    assert (batch.sources.tolist(), batch.targets.tolist()) == ([1, 1, 1, 4], [2, 3, 4, 5])


@pytest.mark.parametrize(("resolution", "longest_lead"), [("1s", 10 * MINUTE), ("1d", 0)])
def test_training_stamps_come_a_little_early_unless_the_log_is_too_coarse(tmp_path, resolution, longest_lead):
    rows = [(1, day % 7, START + day * 86_400) for day in range(501)]
    sequences = sequences_of(tmp_path, rows, settings_for("rote", window=500, resolution=resolution))
    random = np.random.default_rng(0)
    at = sequences.batch(*sequences.epoch(random)[0], random, CPU).at
    leads = at.key_time + DAY - at.query_time
    assert leads.min() == 0
    assert 0.9 * longest_lead <= leads.max() <= longest_lead


def test_times_equal_in_float32_give_different_angles():
    network = network_for("time-rope", periods=["10m"])
    times = torch.tensor([[1_700_000_001_000, 1_700_000_060_000]])
    assert times[0, 0].div(1000).float() == times[0, 1].div(1000).float()
    items, lengths = torch.tensor([[1, 2]]), torch.tensor([2])
    tied = network(inputs(items, times[:, :1].repeat(1, 2), lengths, times[:, 1]))
    assert (network(inputs(items, times, lengths, times[:, 1])) - tied).abs().max() > 1e-2


@pytest.mark.parametrize("encoding", ["torope-split-dim", "rote", "rote-timestamp", "relative-bias"])
def test_a_model_of_whole_days_answers_the_same_all_day(encoding):
    network = network_for(encoding, resolution="1d", origin="5h", context=True)
    items, times, lengths, _ = random_history()
    times = times.clamp(max=T0 + 300 * DAY)
    midnight = torch.full_like(lengths, (T0 // DAY + 302) * DAY + 5 * HOUR)
    at_midnight = network(inputs(items, times, lengths, midnight))
    assert torch.equal(at_midnight, network(inputs(items, times, lengths, midnight + DAY - 1)))
    assert not torch.equal(at_midnight, network(inputs(items, times, lengths, midnight - 1)))


def test_the_event_stamp_ignores_the_request():
    network = network_for("torope-split-dim", stamp="event")
    items, times, lengths, request = random_history()
    assert torch.equal(
        network(inputs(items, times, lengths, request)), network(inputs(items, times, lengths, request + 9 * HOUR))
    )


@pytest.mark.parametrize(
    ("resolution", "span", "expected"),
    [("1s", "52w", {DAY, WEEK}), ("1d", "52w", {WEEK}), ("1m", "3d", {DAY}), ("1w", "52w", set())],
)
def test_the_default_bank_has_the_day_and_the_week_where_the_log_resolves_them(resolution, span, expected):
    network = network_for("torope-split-dim", resolution=resolution, span=span, min_wavelength="2w")
    periods = {round(period / SECOND) * SECOND for period in (1 / network.encoding.time_ladder()).tolist()}
    assert periods & {DAY, WEEK} == expected


class Calendar(torch.nn.Module):
    def forward(self, time):
        return torch.stack(calendar(time), dim=1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_graphs_calendar_equals_pythons_from_1970_to_2100():
    epoch = date(1970, 1, 1)
    dates = [epoch + timedelta(days) for days in range((date(2101, 1, 1) - epoch).days)]
    expected = [(d.year - 1970, 12 * (d.year - 1970) + d.month - 1, (d - epoch).days) for d in dates]
    midnights = np.arange(len(dates)) * DAY
    program = torch.onnx.export(Calendar().eval(), (torch.from_numpy(midnights),), input_names=["t"], **EXPORT_OPTIONS)
    graph = open_graph(program.model_proto.SerializeToString(), "cpu", 1)
    for times in (midnights, midnights + DAY - 1):
        np.testing.assert_array_equal(graph.run(None, {"t": times})[0], expected)


def test_a_half_life_makes_older_events_rarer_targets(tmp_path):
    rows = [(user, quarter, START + 10**6 * quarter + user) for user in range(2000) for quarter in range(4)]
    sequences = sequences_of(tmp_path, rows, settings_for("rote", half_life=0.25))
    random = np.random.default_rng(0)
    targets = torch.cat([sequences.batch(*windows, random, CPU).targets for windows in sequences.epoch(random)])
    newest = 2000 * 0.5 / np.log(2)  # The mean of a chance that falls from 1 to a half.
    assert targets.bincount().tolist() == pytest.approx([0, newest / 4, newest / 2, newest], rel=0.1)
    assert sequences.target_count == pytest.approx(len(targets), rel=0.03)
