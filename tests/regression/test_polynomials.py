from dataclasses import asdict
from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.polynomial import polyval
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from lib.regression import bias_variance, polynomial_sweep, polynomials


class DecimalPolynomial:
    """The normal equations in the monomial basis, solved in decimal arithmetic."""

    def __init__(self, degree):
        self.degree = degree

    def fit(self, x, y):
        count = self.degree + 1
        powers = np.vander(convert_to_decimal(x), 2 * count - 1, increasing=True)
        # Element (i, j) of the Gram matrix is the sum of x ** (i + j).
        gram = sliding_window_view(powers.sum(axis=0), count)
        system = np.column_stack([gram, convert_to_decimal(y) @ powers[:, :count]])
        for i in range(count):
            pivot = system[i, i:] / Decimal(system[i, i])  # element (0, 0) is an int
            system[:, i:] -= np.outer(system[:, i], pivot)
            system[i, i:] = pivot
        self.w = system[:, -1]

    def predict(self, x):
        return polyval(convert_to_decimal(x), self.w).astype(float)


def convert_to_decimal(values):
    return np.array([Decimal(value) for value in values])


def assert_terms_match(sweep, index, single):
    # bias² is a difference of larger terms, so the tolerance is relative to the total.
    tolerance = 1e-9 * single.total
    for actual, expected in [(sweep, single), (sweep.standard_error, single.standard_error)]:
        for name in asdict(sweep.standard_error):
            assert getattr(actual, name)[index] == pytest.approx(
                getattr(expected, name), abs=tolerance
            )


@pytest.mark.parametrize("x_test", [np.linspace(-1, 1, 30), np.array([0.5, 0.5, 0.1]), np.ones(1)])
def test_polynomial_sweep_matches_sklearn_pipeline(x_test):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 70)
    y, y_test = np.sin(3 * x) + rng.normal(size=70), rng.normal(size=len(x_test))
    options = {"rounds": 7, "seed": 3, "train_size": 20, "truth": np.sin(3 * x_test)}
    degrees = [4, 0, 1, 4]
    sweep = polynomial_sweep(x, y, x_test, y_test, degrees=degrees, **options)
    for index, degree in enumerate(degrees):
        model = make_pipeline(PolynomialFeatures(degree), LinearRegression())
        single = bias_variance(model, x[:, None], y, x_test[:, None], y_test, **options)
        assert_terms_match(sweep, index, single)


@pytest.mark.parametrize("train_size", [26, 60])
@pytest.mark.parametrize(
    "transform", [lambda u: u, lambda u: 2000 + 20 * u, lambda u: 1e-9 * u, lambda u: np.exp(8 * u)]
)
def test_degree_25_matches_high_precision_reference(transform, train_size):
    rng = np.random.default_rng(1)
    x, y = transform(rng.random(150)), rng.normal(size=150)
    data = x[:120], y[:120], x[120:], y[120:]
    options = {"rounds": 4, "seed": 0, "train_size": train_size, "truth": np.zeros(30)}
    sweep = polynomial_sweep(*data, degrees=[2, 25], **options)
    with localcontext(prec=300):
        for index, degree in enumerate([2, 25]):
            assert_terms_match(
                sweep, index, bias_variance(DecimalPolynomial(degree), *data, **options)
            )


@pytest.mark.parametrize("distribution", ["uniform", "normal", "lognormal", "standard_cauchy"])
def test_shared_basis_matches_separate_bases(monkeypatch, distribution):
    rng = np.random.default_rng(3)
    x, y = getattr(rng, distribution)(size=1200), rng.normal(size=1200)
    rows = np.array([rng.permutation(1000)[:500] for _ in range(20)])
    arguments = x[:1000], y[:1000], rows, x[1000:], 26
    actual = polynomials._fit_training_sets(*arguments)
    monkeypatch.setattr(polynomials, "MIN_ROW_REUSE", np.inf)
    expected = polynomials._fit_training_sets(*arguments)
    assert np.all(abs(actual - expected) < 1e-9 * abs(expected).max(axis=2, keepdims=True))


def test_many_test_rows_match_high_precision_reference():
    rng = np.random.default_rng(4)
    x, y = rng.lognormal(size=320), rng.normal(size=320)
    data, options = (x[:120], y[:120], x[120:], y[120:]), {"rounds": 16, "seed": 0}
    sweep = polynomial_sweep(*data, degrees=[9], truth=np.zeros(200), **options)
    with localcontext(prec=100):
        single = bias_variance(DecimalPolynomial(9), *data, truth=np.zeros(200), **options)
    assert_terms_match(sweep, 0, single)


def test_exact_polynomial_is_recovered():
    x = np.random.default_rng(2).normal(size=500)
    sweep = polynomial_sweep(x, x**3, x, x**3, degrees=range(7), rounds=300, seed=0)
    assert np.all(sweep.total[:3] > 1) and np.all(sweep.total[3:] < 1e-18)
    assert sweep.bias_squared is None and sweep.train_size == 250
    assert len(repr(sweep).splitlines()) == 2 + 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"degrees": [10]}, "degrees reach 10, but a training set has only 10 distinct x"),
        ({"x": np.arange(20) % 2}, "only 2 distinct x"),
        ({"degrees": [-1]}, "degrees"),
        ({"degrees": [1.5]}, "degrees"),
        ({"degrees": []}, "degrees is empty"),
        ({"degrees": 3}, "degrees must be a sequence"),
        ({"x": np.ones((20, 2))}, "x must be one-dimensional"),
        ({"x_test": [np.nan]}, "x_test contains NaN"),
        ({"y": [1]}, "y has 1 rows, but x has 20"),
        ({"rounds": 1}, "rounds"),
        ({"train_size": 11}, "train_size"),
    ],
)
def test_polynomial_sweep_rejects_invalid_arguments(change, message):
    valid = {"x": np.arange(20), "y": np.ones(20), "x_test": [1], "y_test": [1], "degrees": [2]}
    with pytest.raises((TypeError, ValueError), match=message):
        polynomial_sweep(**{**valid, "rounds": 4, "seed": 0, **change})
