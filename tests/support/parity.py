"""Comparing the lists of evaluation with those of a server."""

import pytest

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.splits import split_log
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.logs.reader import read_log
from support.cli import nownext
from support.processes import Server


def compare_with_http(trained, folder, store, most=250):
    """Fail unless every case gets the same list. The store has the whole log, also what came after each request."""
    bundle = Bundle(trained.bundle)
    log = read_log(trained.log, bundle.card.log_options)
    cases = split_log(log, "time", bundle.card.ties).test.sample(most)
    replay = Replay(bundle, log)
    zones = log.timezone_labels

    def zone_of(event):
        return zones.names[zones.numbers[event]] or None

    def sent(event):
        fields = {"item_id": log.item_ids[log.items[event]], "timestamp": int(log.times[event])}
        return {**fields, "type": log.type_names[log.types[event]], "timezone": zone_of(event)}

    nownext("load", trained.log, "--store", store)
    compared = 0
    with Server(folder, "--model", f"a={trained.bundle}", "--store", store) as server:
        for rows, plans in replay.plans(cases, RequestSettings(k=5)):
            for row, page in zip(rows, replay.pipeline.run(plans), strict=True):
                target = sent(cases.targets[row])
                history = list(map(sent, range(cases.starts[row], cases.ends[row])))
                asked = {"at": target["timestamp"], "target_type": target["type"], "timezone": target["timezone"]}
                served = server.recommend(history=history, k=5, **asked)["items"]
                expected = [(item_id, pytest.approx(score, abs=1e-3)) for item_id, score in page.entries()]
                assert [(item["item_id"], item["score"]) for item in served] == expected
                compared += 1
    assert compared == len(cases) > 50
