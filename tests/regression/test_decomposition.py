from dataclasses import asdict
from functools import cache
from itertools import combinations, pairwise
from operator import attrgetter

import numpy as np
import pytest

from lib.regression.decomposition import decompose_error
from lib.regression.splits import Splits
from lib.stats import assert_mean

N_TRAIN, P, SHRINKAGES = 40, 5, (1, 0.7)
TERMS = ("bias_squared", "variance", "noise", "total")


def make_basis_options(basis):
    return {"basis": basis, "sum_squares": lambda fits: np.sum((fits @ basis.T) ** 2, axis=-2)}


def compute_exact_terms(shrinkage):
    bias, variance = (1 - shrinkage) ** 2 * P, shrinkage**2 * P / (N_TRAIN - P - 1)
    return np.array([bias, variance, 1, bias + variance + 1])


@cache
def simulate_estimates(row_count, repeats=300):
    """Return estimates and standard errors, each of shape (repeats, terms), for each shrinkage.

    The model is least squares on Gaussian inputs with unit noise, multiplied by the shrinkage.
    """
    rng, results = np.random.default_rng(0), []
    splits = Splits(row_count, 100, N_TRAIN, rng)
    for _ in range(repeats):
        inputs = rng.normal(size=(row_count + 200, P))
        truth = inputs.sum(axis=1)
        labels, rows = truth + rng.normal(size=len(truth)), splits.draw_rows()
        X, targets = inputs[rows], (labels[row_count:], truth[row_count:])
        weights = np.linalg.solve(X.mT @ X, X.mT @ labels[rows, None])[..., 0]
        fits = np.multiply.outer(SHRINKAGES, weights) @ inputs[row_count:].T
        result = decompose_error(fits, targets, splits, False)
        results.append([attrgetter(*TERMS)(terms) for terms in (result, result.standard_error)])
    return dict(zip(SHRINKAGES, np.transpose(results, (3, 1, 0, 2)), strict=True))


@pytest.mark.parametrize("shrinkage", SHRINKAGES)
@pytest.mark.parametrize("row_count", [80, 200, 4000])
def test_terms_are_unbiased_and_standard_errors_calibrated(shrinkage, row_count):
    estimates, errors = simulate_estimates(row_count)[shrinkage]
    expected = compute_exact_terms(shrinkage)
    assert_mean(estimates, expected)
    residuals = estimates - expected
    ratios = np.sqrt(np.mean(errors**2, axis=0) / np.mean(residuals**2, axis=0))
    assert np.all((ratios > 0.7) & (ratios < 2))
    assert np.all(np.mean(abs(residuals) < 2 * errors, axis=0) > 0.8)


@pytest.mark.parametrize(("row_count", "rounds", "size"), [(10, 7, 5), (11, 8, 3), (100, 4, 2)])
def test_splits_are_disjoint_within_shuffle(row_count, rounds, size):
    splits = Splits(row_count, rounds, size, seed=0)
    rows = splits.draw_rows()
    assert rows.shape == (rounds, size)
    for shuffle in np.split(rows, splits.fits_per_shuffle.cumsum()[:-1]):
        assert len(np.unique(shuffle)) == shuffle.size


def test_variance_matches_pairwise_definition():
    fits = np.random.default_rng(0).normal(size=(6, 4))
    gaps = [a - b for shuffle in (fits[:3], fits[3:]) for a, b in combinations(shuffle, 2)]
    result = decompose_error(fits, (np.zeros(4), None), Splits(9, 6, 3, seed=0), False)
    assert result.variance == pytest.approx(np.mean(np.square(gaps)) / 2)
    assert result.total == pytest.approx(np.mean(fits**2))


def test_terms_are_invariant_to_basis_sweep_and_units():
    rng, splits = np.random.default_rng(0), Splits(20, 9, 10, seed=0)
    basis = np.linalg.qr(rng.normal(size=(12, 3)))[0]
    fits, targets = rng.normal(size=(2, 9, 3)), rng.normal(size=(2, 12))
    sweep = decompose_error(fits, targets, splits, False, **make_basis_options(basis))
    single = decompose_error(1e6 + 10 * fits[1] @ basis.T, 1e6 + 10 * targets, splits, False)
    for actual, expected in [(sweep, single), (sweep.standard_error, single.standard_error)]:
        for name in asdict(sweep.standard_error):
            assert 100 * getattr(actual, name)[1] == pytest.approx(getattr(expected, name))


def test_medians_match_definition():
    rng = np.random.default_rng(0)
    basis, y_test = np.linalg.qr(rng.normal(size=(7, 3)))[0], rng.normal(size=7)
    coordinates = rng.normal(size=(9, 3))
    fits = coordinates @ basis.T
    gaps = [np.mean((a - b) ** 2) for shuffle in np.split(fits, 3) for a, b in pairwise(shuffle)]
    splits = Splits(30, 9, 10, seed=0)
    for values, options in [(fits, {}), (coordinates, make_basis_options(basis))]:
        median = decompose_error(values, (y_test, None), splits, False, **options).median
        assert median.total == pytest.approx(np.median(np.mean((fits - y_test) ** 2, axis=1)))
        assert median.variance == pytest.approx(np.median(gaps) / 2)


@pytest.mark.parametrize(("scale", "rounds"), [(1, 2), (1, 3), (1e100, 8)])
def test_undefined_standard_error_is_infinite(scale, rounds):
    fits = scale * np.random.default_rng(0).normal(size=(rounds, 5))
    result = decompose_error(fits, (np.zeros(5), None), Splits(10, rounds, None, seed=0), False)
    assert np.isfinite(result.variance) and result.standard_error.variance == np.inf
    assert "± inf" in repr(result)
