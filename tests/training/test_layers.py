import numpy as np

from nownext_training.fit.layers import Choice, fit_layers


def test_rounding_in_a_nearly_constant_feature_changes_no_score():
    random, hits, zeros = np.random.default_rng(0), np.eye(8, dtype="f4")[0], np.zeros(8, "f4")
    features = np.stack([hits + random.random((40, 8)), 1.6 + 1e-5 * random.random((40, 8))], axis=2).astype("f4")
    layers = fit_layers([Choice(user, zeros, own.copy(), hits, zeros) for user, own in enumerate(features)], 0)
    scores = layers.corrections(features[0].T.copy())
    assert scores.argmax() == 0
    np.testing.assert_allclose(layers.corrections(np.nextafter(features[0].T, 9)), scores, atol=1e-3)
