from dataclasses import asdict

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lib.regression import bias_variance, feature_path, feature_sweep, ridge_path


class LeastSquares:
    """The reference estimator, which uses NumPy's solver."""

    def fit(self, X, y):
        self.weights = np.linalg.lstsq(X, y)[0]

    def predict(self, X):
        return X @ self.weights


def make_data(n, p):
    """Return X, y, X_test and y_test, and the truth. Only the first feature matters."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + 300, p))
    y = 2 * X[:, 0] + rng.normal(size=len(X))
    return (X[:n], y[:n], X[n:], y[n:]), 2 * X[n:, 0]


@pytest.mark.parametrize("features", [range(1, 61), [60, 3, 21, 21, 20], [7], [45]])
@pytest.mark.parametrize("degeneracy", [None, "repeated column", "repeated row"])
def test_feature_path_matches_lstsq(features, degeneracy):
    (X, y, *_), _ = make_data(20, 60)
    if degeneracy == "repeated column":
        X[:, 5] = X[:, 2]
    if degeneracy == "repeated row":
        X[5] = X[2]
    original = X.copy()
    for p, weights in zip(features, feature_path(X, y, features), strict=True):
        assert_allclose(weights[:p], np.linalg.lstsq(X[:, :p], y)[0], atol=1e-9)
        assert not weights[p:].any()
    assert np.array_equal(X, original)


def test_min_norm_solution_is_ridge_limit():
    (X, y, *_), _ = make_data(20, 60)
    assert_allclose(feature_path(X, y, [60]), ridge_path(X, y, [1e-10]), atol=1e-9)


@pytest.mark.parametrize("has_truth", [True, False])
def test_feature_sweep_matches_bias_variance(has_truth):
    data, truth = make_data(70, 50)
    features = [40, 1, 19, 20, 21]
    options = {"rounds": 20, "seed": 1, "train_size": 20, "truth": truth if has_truth else None}
    sweep = feature_sweep(*data, features=features, **options)
    for index, p in enumerate(features):
        X, y, X_test, y_test = data
        single = bias_variance(LeastSquares(), X[:, :p], y, X_test[:, :p], y_test, **options)
        for sweep_terms, single_terms in [
            (sweep, single),
            (sweep.standard_error, single.standard_error),
        ]:
            for name in asdict(single.standard_error):
                if (expected := getattr(single_terms, name)) is None:
                    assert getattr(sweep_terms, name) is None
                else:
                    assert getattr(sweep_terms, name)[index] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("p", [5, 20], ids=["finite_error", "infinite_error"])
def test_repr_of_one_feature_count_matches_bias_variance(p):
    data, truth = make_data(70, p)
    options = {"rounds": 20, "seed": 1, "train_size": 20, "truth": truth}
    expected = bias_variance(LeastSquares(), *data, **options)
    assert repr(feature_sweep(*data, features=[p], **options)) == repr(expected)


def test_repr_has_one_row_per_feature_count():
    sweep = feature_sweep(*make_data(70, 20)[0], features=[5, 20], train_size=20, rounds=20, seed=1)
    _, header, stable, unstable = repr(sweep).splitlines()
    assert header.split() == ["index", "total", "variance", "bias²", "+", "noise"]
    assert stable.split()[:3] == ["0", f"{sweep.total[0]:.4g}", "±"] and "median" not in stable
    assert f"{sweep.variance[1]:.4g} ± inf, median {sweep.median.variance[1]:.4g}" in unstable


def test_variance_peaks_at_train_size():
    data, _ = make_data(400, 80)
    features = [*range(5, 81, 5), 38, 42]
    sweep = feature_sweep(*data, features=features, train_size=40, rounds=200, seed=0)
    assert features[sweep.variance.argmax()] == 40


def test_terms_match_closed_forms():
    data, truth = make_data(8000, 80)
    sweep = feature_sweep(*data, features=[10, 80], train_size=40, rounds=200, seed=0, truth=truth)
    # At p = 80 the average fit is half of the truth, whose squared length is 4.
    bias, error = np.array([0, 1]), np.array([10 / 29, 4 / 2 + 40 / 39])
    assert np.all(abs(sweep.bias_squared - bias) < 4.5 * sweep.standard_error.bias_squared)
    assert np.all(abs(sweep.variance - (error - bias)) < 4.5 * sweep.standard_error.variance)


@pytest.mark.parametrize(
    "change",
    [
        {"features": [0]},
        {"features": [6]},
        {"features": []},
        {"features": 3},
        {"rounds": 1},
        {"rounds": 10**6},
        {"train_size": 11},
        {"truth": [1, 2]},
        {"X_test": np.ones((300, 4))},
        {"y": np.full(20, np.nan)},
    ],
)
def test_feature_sweep_rejects_invalid_arguments(change):
    data = dict(zip(["X", "y", "X_test", "y_test"], make_data(20, 5)[0], strict=True))
    with pytest.raises((TypeError, ValueError), match=rf"\b{next(iter(change))}\b"):
        feature_sweep(**{**data, "features": [2], "rounds": 4, "seed": 0, **change})
