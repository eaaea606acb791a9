"""Classifiers: predictions as class indicators or probabilities, and the terms of the 0-1 loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lib.regression.decomposition import Decomposition, Targets, format_estimate
from lib.regression.tables import check_categories
from lib.validation import Array, check_array, check_matrix

PROBABILITY_TOLERANCE = 1e-3  # allows for float32, and for rounded values


@dataclass(frozen=True, eq=False)
class ZeroOneTerms:
    """The two terms of the 0-1 loss that have unbiased estimates.

    Attributes:
        total (float): The error rate of one fit.
        disagreement (float): The probability that two independent fits predict different classes.
    """

    total: float
    disagreement: float


@dataclass(frozen=True, repr=False, eq=False)
class ZeroOneDecomposition(ZeroOneTerms):
    """The terms of the 0-1 loss: `total` = `main_error` + `harmful_variance` − `helpful_variance`.

    The main prediction at a test row is the majority vote of the fits, and tied classes share the
    row equally. So the last three terms compare one fit with that vote, an ensemble that can be
    built from the given data. They depend on the size of X as well as on `train_size`. To measure
    the variance between independent training sets, read `disagreement`.

    Attributes:
        total (float): The error rate of one fit.
        disagreement (float): The probability that two independent fits predict different classes.
        main_error (float): The error rate of the vote. It includes the label noise.
        harmful_variance (float): The probability that the vote is right and a fit wrong.
        helpful_variance (float): The probability that the vote is wrong and a fit right.
        standard_error (ZeroOneTerms): The standard errors of `total` and `disagreement`.
        train_size (int): The number of rows in each training set. The estimates hold for this size.
        rounds (int): The number of fits.
    """

    main_error: float
    harmful_variance: float
    helpful_variance: float
    standard_error: ZeroOneTerms
    train_size: int
    rounds: int

    def __repr__(self) -> str:
        errors = self.standard_error
        return (
            f"0-1 loss of {self.rounds} fits, each on {self.train_size} rows\n"
            f"total            {format_estimate(self.total, errors.total)}\n"
            f"disagreement     {format_estimate(self.disagreement, errors.disagreement)}\n"
            "relative to the majority vote of these fits:\n"
            f"main error       {self.main_error:.4g}\n"
            f"harmful variance {self.harmful_variance:.4g}\n"
            f"helpful variance {self.helpful_variance:.4g}"
        )


class ClassEncoder:
    """Encodes labels and predictions as flattened arrays of shape (test rows, classes).

    The classes are those of all `labels`, which are keyed by argument name, in sorted order.
    """

    def __init__(self, loss: str, **labels: ArrayLike) -> None:
        self.loss, self.source = loss, " or ".join(labels)
        class_sets = {name: set(np.asarray(values).tolist()) for name, values in labels.items()}
        for name, classes in class_sets.items():
            if any(isinstance(label, float) and not label.is_integer() for label in classes):
                raise ValueError(f"{name} has fractional values, but loss={loss!r} needs classes")
        if not set.intersection(*class_sets.values()):
            examples = ", ".join(f"{name} has {min(found)!r}" for name, found in class_sets.items())
            raise ValueError(f"{' and '.join(labels)} have no class in common: {examples}")
        classes = set.union(*class_sets.values())
        if len(classes) < 2:
            raise ValueError(f"{self.source} must have at least 2 classes; got only {classes}")
        self.columns = {label: index for index, label in enumerate(sorted(classes))}

    def encode_targets(self, y_test: ArrayLike, truth: ArrayLike | None) -> Targets:
        """Return the indicators of `y_test`, and the optional class probabilities `truth`."""
        indicators = self._encode_labels("y_test", y_test)
        if truth is None:
            return indicators.ravel(), None
        if self.loss == "zero_one":
            raise ValueError("truth must be None for loss='zero_one': pass such labels as y_test")
        if (truth := check_array("truth", truth)).ndim == 1 and len(self.columns) == 2:
            truth = np.column_stack([1 - truth, truth])
        return indicators.ravel(), _check_probabilities("truth", truth, indicators.shape).ravel()

    def fit_and_predict(self, model: Any, X: Any, y: Any, X_test: Any) -> Array:
        """Return the encoded predictions. If `model` fails on a y of one class, predict that."""
        classes, row_count = np.unique(y), X_test.shape[0]
        try:
            model.fit(X, y)
            if self.loss == "zero_one":
                name = "estimator.predict(X_test)"
                labels = check_categories(name, model.predict(X_test), X_test=row_count)
                return self._encode_labels(name, labels).ravel()
            columns = self._get_columns("estimator.classes_", getattr(model, "classes_", classes))
            encoded = np.zeros((row_count, len(self.columns)))
            name, shape = "estimator.predict_proba(X_test)", (row_count, len(columns))
            encoded[:, columns] = _check_probabilities(name, model.predict_proba(X_test), shape)
            return encoded.ravel()
        except (ValueError, IndexError) as error:
            # scikit-learn's error for an invalid parameter is also a TypeError.
            if len(classes) > 1 or isinstance(error, TypeError):
                raise
            return self._encode_labels("y", classes.repeat(row_count)).ravel()

    def _get_columns(self, name: str, labels: ArrayLike) -> list[int]:
        try:
            return [self.columns[label] for label in np.asarray(labels).tolist()]
        except KeyError as error:
            raise ValueError(f"{name} has the class {error}, not in {self.source}") from None

    def _encode_labels(self, name: str, labels: ArrayLike) -> Array:
        return np.equal.outer(self._get_columns(name, labels), range(len(self.columns))) * 1.0


def decompose_zero_one(shares: Array, labels: Array, brier: Decomposition) -> ZeroOneDecomposition:
    """Split the error rate around the majority vote of the fits (Domingos, 2000).

    Args:
        shares: The fraction of the fits that predict each class, of shape (test rows, classes).
        labels: Indicators of the test labels, flattened.
        brier: The Brier terms of the predicted classes' indicators, in which a wrong class costs 2.
    """
    is_label = labels.reshape(shares.shape) == 1
    is_mode = shares == shares.max(axis=1, keepdims=True)
    fit_accuracy, main_accuracy = shares[is_label], is_mode[is_label] / is_mode.sum(axis=1)
    return ZeroOneDecomposition(
        total=float(np.mean(1 - fit_accuracy)),
        disagreement=brier.variance,
        main_error=float(np.mean(1 - main_accuracy)),
        harmful_variance=float(np.mean(main_accuracy * (1 - fit_accuracy))),
        helpful_variance=float(np.mean((1 - main_accuracy) * fit_accuracy)),
        standard_error=ZeroOneTerms(brier.standard_error.total / 2, brier.standard_error.variance),
        train_size=brier.train_size,
        rounds=brier.rounds,
    )


def _check_probabilities(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    if (actual := np.shape(values)) != shape:
        raise ValueError(f"{name} must have shape (test rows, classes) = {shape}, not {actual}")
    matrix = check_matrix(name, values)
    if max(-matrix.min(), np.abs(matrix.sum(axis=1) - 1).max()) > PROBABILITY_TOLERANCE:
        raise ValueError(f"{name} must hold probabilities: non-negative, with rows that sum to 1")
    return matrix
