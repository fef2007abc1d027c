import json

from nownext_core.bundle.bundle import Bundle


def test_the_manifest_states_the_graphs_inputs(shop, semantic):
    for trained, item_columns in ((shop, ["vectors"]), (semantic, ["codes"])):
        stated = json.loads((trained.bundle / "manifest.json").read_text())["inputs"]
        assert stated == {
            "events": ["items", "times"],
            "requests": ["request_times"],
            "items": item_columns,
            "labels": {},
            "timezone": "UTC",
        }
        names = [given.name for given in Bundle(trained.bundle).encoder._graph.get_inputs()]
        assert names == ["items", "times", "lengths", "request_times", *item_columns]


def test_the_manifest_names_the_second_stages_sources_and_features(groceries):
    stage = json.loads((groceries.bundle / "manifest.json").read_text())["reranker"]
    assert stage["sources"] == ["network", "own"]
    expected = "base_score item_priors habit_counts habit_times likeness group_habits history time_since_last_event"
    assert stage["features"] == expected.split()
