"""Recognising an arbitrary estimator as a classifier, or as least squares."""

from copy import deepcopy
from typing import Any

import numpy as np

from lib.regression.leverage import is_unstable_design, select_test_rows
from lib.regression.polynomials import MAX_DEGREE
from lib.regression.refitting import Refitter
from lib.regression.tables import take_rows
from lib.validation import Array, check_matrix

# A fit counts as least squares within this fraction of its distance from an independent fit.
MATCH_TOLERANCE = 0.05
LOSSES = ("squared", "brier", "zero_one")


def is_declared_regressor(estimator: Any) -> bool:
    """Whether `estimator` has scikit-learn's tag for a regressor."""
    from sklearn.base import BaseEstimator, is_regressor

    return isinstance(estimator, BaseEstimator) and is_regressor(estimator)


def select_loss(estimator: Any, loss: str | None) -> str:
    """Return `loss` if it suits `estimator`, or the default for `estimator` if it is None."""
    from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier

    if loss not in (None, *LOSSES):
        raise ValueError(f"loss must be None or one of {LOSSES}, not {loss!r}")
    is_sklearn, name = isinstance(estimator, BaseEstimator), type(estimator).__name__
    has_probabilities = hasattr(estimator, "predict_proba")
    if is_declared_regressor(estimator):
        if loss not in (None, "squared"):
            raise TypeError(
                f"loss={loss!r} needs a classifier, but estimator {name} is a regressor"
            )
        return "squared"
    is_declared = (
        (is_sklearn and is_classifier(estimator))
        or isinstance(estimator, ClassifierMixin)
        or getattr(estimator, "_estimator_type", None) == "classifier"
    )
    if is_declared and loss == "squared":
        raise TypeError(f"estimator {name} is a classifier, so loss must be 'brier' or 'zero_one'")
    # A StackingClassifier with the default final estimator has predict_proba only once fitted.
    is_deferred = getattr(estimator, "final_estimator", False) is None
    if loss == "brier" and not (has_probabilities or is_deferred):
        raise TypeError(f"loss='brier' needs predict_proba, which estimator {name} lacks")
    return loss or ("zero_one" if is_declared or has_probabilities else "squared")


def is_unstable_least_squares(refitter: Refitter, datasets: list, X_test: Any, fits: Array) -> bool:
    """Whether the estimator is least squares on a design in which rare fits dominate.

    Args:
        refitter: Holds the estimator. A pipeline's design is the input of its last step.
        datasets: The first two pairs (X, y), which gave the first two rows of `fits`.
        X_test: The test inputs.
        fits: The predictions for them, of shape (rounds, test rows).
    """
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import Pipeline

    rows, ((X, y), (X_other, _)) = select_test_rows(X_test.shape[0]), datasets
    tables = [X, X_other, take_rows(X_test, rows)]
    try:
        with refitter.seed_model(0, *[0] * len(refitter.unseeded)) as model:
            while type(model) is Pipeline:
                transformers, model = model[:-1], model[-1]
                if transformers.steps:
                    X = transformers.fit_transform(deepcopy(X), deepcopy(y))
                    tables = [transformers.transform(deepcopy(table)) for table in tables]
        design = np.concatenate([check_matrix("X", np.c_[np.asarray(table)]) for table in tables])
    except ValueError:  # text, a sparse matrix, or a category that the first set lacks
        return False
    y, n, fits = np.asarray(y), len(y), fits[: MAX_DEGREE + 1, rows]
    test_start = n + X_other.shape[0]  # with groups, the two sets can differ in size
    if np.array_equal(design[:n], design[n:test_start]):
        return False  # a fixed design has the same conditioning in every round
    if design.shape[1] == 1 and (degree := np.linalg.matrix_rank(fits, rtol=1e-10) - 1) > 1:
        # The estimator may expand its one input into powers, whose number is the rank of its fits.
        x = np.interp(design[:, 0], [design.min(), design.max()], [-1, 1])
        design = np.polynomial.legendre.legvander(x, degree)[:, 1:]

    # LinearRegression cuts off small singular values, so its fit need not match.
    is_declared = isinstance(model, LinearRegression) and not model.positive
    for has_intercept in [model.fit_intercept] if is_declared else [True, False]:
        training, test = np.split(np.insert(design, 0, has_intercept, axis=1), [test_start])
        if is_unstable_design(training, test, test.shape[1], n) and (
            is_declared or _matches_fit(design[:n], y, design[test_start:], has_intercept, fits)
        ):
            return True
    return False


def _matches_fit(X: Array, y: Array, X_test: Array, has_intercept: bool, fits: Array) -> bool:
    """Whether least squares on X and y gives `fits[0]`, relative to its distance from `fits[1]`."""
    X_mean, y_mean = has_intercept * X.mean(axis=0), has_intercept * y.mean()
    expected = y_mean + (X_test - X_mean) @ np.linalg.lstsq(X - X_mean, y - y_mean)[0]
    return np.abs(fits[0] - expected).sum() <= MATCH_TOLERANCE * np.abs(fits[0] - fits[1]).sum()
