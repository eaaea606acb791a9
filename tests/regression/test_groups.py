from dataclasses import astuple
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from lib.regression import bias_variance
from lib.regression.splits import split_groups


def test_groups_stay_whole_and_disjoint_within_shuffle():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(list("abcdefghij"), rng.integers(1, 9, 10)))
    splits, row_sets, size = split_groups(groups, len(groups), 7, len(groups) // 3, seed=0)
    row_sets = list(row_sets)
    assert splits.train_size == 3 and size == round(0.3 * len(groups))
    for rows in row_sets:
        assert sorted(rows) == np.flatnonzero(np.isin(groups, groups[rows])).tolist()
    for start in (0, 3):
        rows = np.concatenate(row_sets[start : start + 3])
        assert len(set(rows)) == len(rows)


def test_variance_is_unbiased_over_all_grouped_datasets():
    # A subject has one row with the label 0, or three rows with the label 1.
    def measure_variance(labels):
        groups = np.repeat(range(4), 1 + 2 * np.array(labels))
        X, y = np.zeros((len(groups), 1)), np.take(labels, groups)
        return bias_variance(DummyRegressor(), X, y, [[0]], [0], rounds=2, seed=0, groups=groups)

    variances = [measure_variance(labels).variance for labels in product([0, 1], repeat=4)]
    assert np.mean(variances) == pytest.approx(np.var([0, 3 / 4, 3 / 4, 1]))


def test_duplicate_rows_understate_variance_without_groups():
    y = np.random.default_rng(0).normal(size=200).repeat(5)
    arguments = DummyRegressor(), np.zeros((1000, 1)), y, [[0]], [0]
    for groups, expected in [(np.arange(1000) // 5, 1 / 100), (None, 1 / 500)]:
        result = bias_variance(*arguments, rounds=800, seed=0, groups=groups)
        assert result.variance / y.var() == pytest.approx(expected, rel=0.32)
        assert result.train_size == 500


@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression()])
def test_singleton_groups_match_no_groups(model):
    X = np.random.default_rng(0).normal(size=(41, 2))
    data, dates = (X, X[:, 0] > 0) * 2, pd.date_range("2020", periods=41, tz="UTC")
    expected = astuple(bias_variance(model, *data, rounds=5, seed=0))
    for groups in (range(41), np.arange(41) / 2, pd.Series(dates, index=range(41, 0, -1))):
        assert astuple(bias_variance(model, *data, rounds=5, seed=0, groups=groups)) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": [1, 2]}, "groups has 2 rows, but X has 12"),
        ({"groups": "subject"}, "groups must be one-dimensional"),
        ({"groups": np.ones((12, 2))}, "groups must be one-dimensional"),
        ({"groups": [1] * 12}, "groups must have at least 2"),
        *(({"groups": ["a"] * 11 + [x]}, "groups must hold") for x in (None, np.nan, pd.NA, 1)),
        ({"groups": np.r_[:11, np.nan]}, "groups must hold"),
        ({"train_size": 2}, "train_size, for 12 rows in 4 groups, must be between 3 and 6, not 2"),
        ({"train_size": 7}, "train_size, .* not 7"),
    ],
)
def test_invalid_groups_are_rejected(change, message):
    data, options = (np.eye(12), np.ones(12)) * 2, {"groups": np.arange(12) // 3} | change
    with pytest.raises(ValueError, match=f"^{message}"):
        bias_variance(DummyRegressor(), *data, rounds=4, seed=0, **options)
