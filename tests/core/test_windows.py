import numpy as np

from nownext_core.model.windows import cut_windows


def test_a_stepped_window_keeps_its_start_and_needs_only_the_newest_events():
    random = np.random.default_rng(0)
    items, times = (
        random.integers(50, size=3000),
        1_700_000_000_000 + random.integers(3, size=3000).cumsum() * 86_400_000,
    )
    events, ends = {"items": items, "times": times}, np.arange(1, 3001)
    lengths = cut_windows(events, 0 * ends, ends, {}, 200, step=50).lengths
    assert lengths[:199].tolist() == list(range(1, 200))
    assert (lengths[199:].min(), lengths.max()) == (151, 200)
    assert np.mean(np.diff(ends - lengths)[199:] == 0) > 0.94
    assert (cut_windows(events, np.maximum(ends - 200, 0), ends, {}, 200, step=50).lengths == lengths).all()
