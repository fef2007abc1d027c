import subprocess
import sys

_SCRIPT = """
import sys
from pathlib import Path

import nownext
from nownext_core.bundle import bundle
from nownext_core.recommend.warm_up import warm_up


def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("nownext_core")]
    loops = [loop for module in modules for loop in vars(module).values() if hasattr(loop, "nopython_signatures")]
    return {(loop.__name__, types) for loop in loops for types in loop.signatures}


warm_up()
before = compiled()
for bundle._FEWEST_ITEMS_TO_ROUND in (1, 10**9):
    recommender = nownext.Recommender(sys.argv[1])
    recommender.add_events(Path(sys.argv[2]))
    items = [item.item_id for item in recommender.recommend([]).items]
    history = [{"item_id": item_id, "timestamp": 1_700_000_000} for item_id in (*items[:3], "new")]
    for options in ({}, {"explain": True}, {"candidates": ["new"]}, {"boost": [{"filter": "available", "factor": 2}]}):
        assert recommender.recommend(history, **options).source == "model"
    recommender.similar(items[0])
    recommender.complements(items[:2])
print(len(before), *(name for name, _ in compiled() - before))
"""


def test_after_the_warm_up_no_request_compiles_a_loop(shop):
    said = subprocess.run([sys.executable, "-c", _SCRIPT, shop.bundle, shop.log], capture_output=True, text=True)
    assert said.returncode == 0, said.stderr
    count, *late = said.stdout.split()
    assert (int(count) > 30, late) == (True, [])
