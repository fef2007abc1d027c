import pytest

from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.defaults import find_event_types
from support.logs import START, write_csv


@pytest.mark.parametrize(("count", "of_another"), [(1, 1), (2, 0), (40, 1)])
def test_a_return_does_not_make_a_model_skip_the_types_that_it_would_read(tmp_path, count, of_another):
    kinds = [*(f"type {number}" for number in range(count) for _ in "ab"), "Return"]
    rows = [("u", "i", START + step, kind) for step, kind in enumerate(kinds)]
    log = read_log(write_csv(tmp_path / "log.csv", rows, ("user", "item", "time", "type")), LogOptions())
    types = find_event_types(log, [], [])
    assert types.negative == ("Return",)
    assert types.number(log.type_labels).all()
    assert (types.number_of("another"), types.number_of("return")) == (of_another, len(types.known))
