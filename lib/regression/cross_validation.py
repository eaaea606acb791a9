"""K-fold cross-validation of ridge regression, for many penalties at once."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lib.regression.gram import check_cancellation, solve_gram
from lib.regression.solvers import check_penalties, check_system, solve_ridge
from lib.validation import Array, check_int, make_rng

MAX_GRAM_ELEMENTS = 10**7  # leave-one-out has a Gram matrix for each row


@dataclass(frozen=True, repr=False, eq=False)
class RidgeValidation:
    """The mean squared errors of ridge regression, for each penalty and fold.

    Attributes:
        penalties (array of shape (count,)): The values of λ, in the order given.
        train (array of shape (count, folds)): The error of each fit on its own training rows.
        validation (array of shape (count, folds)): Its error on the fold that was held out.
    """

    penalties: Array
    train: Array
    validation: Array

    @property
    def best_penalty(self) -> float:
        """The penalty with the lowest mean validation error."""
        return float(self.penalties[self.validation.mean(axis=1).argmin()])

    def __repr__(self) -> str:
        count, folds = self.validation.shape
        return (
            f"best of {count} penalties: {self.best_penalty:.3g}\n"
            f"validation error over {folds} folds: {self.validation.mean(axis=1).min():.4g}"
        )


def cross_validate_ridge(
    X: ArrayLike,
    y: ArrayLike,
    penalties: ArrayLike,
    *,
    folds: int = 5,
    seed: int | np.random.Generator | None = None,
    intercept: bool = True,
) -> RidgeValidation:
    """Score ridge at every penalty by k-fold cross-validation.

    The defaults give the errors of scikit-learn's `validation_curve` for `Ridge()` and `cv=5`.
    Gram matrices are used where they keep about 10 digits. A condition number above about 1000, or
    a nearly exact prediction, takes one SVD a fold, which is about ten times as slow.

    Args:
        X (array of shape (n, p)): The design matrix.
        y (array of shape (n,) or (n, k)): The labels. Errors are averaged over the k outputs.
        penalties (array of shape (count,)): The values of λ ≥ 0, as in `ridge_path`.
        folds (int, default 5): The number of folds, from 2 to n. Each is held out once.
        seed (int, Generator or None, default None): Shuffles the rows first, which sorted data
            needs. None keeps their order.
        intercept (bool, default True): Whether to fit an unpenalised constant too.

    Returns:
        A `RidgeValidation` with a row for each penalty and a column for each fold.

    Raises:
        TypeError: `folds` or `seed` is not a number.
        ValueError: An array is empty, non-finite, too large or of the wrong shape, a penalty is
            negative, or `folds` or `seed` is out of range.

    >>> from sklearn.datasets import load_diabetes
    >>> cross_validate_ridge(*load_diabetes(return_X_y=True), [0.001, 1, 1000])
    best of 3 penalties: 0.001
    validation error over 5 folds: 2993
    """
    X, y = check_system(X, y)
    penalties = check_penalties(penalties, max(X.shape) * y[0].size)
    order = np.arange(len(X)) if seed is None else make_rng(seed).permutation(len(X))
    partition = np.array_split(order, check_int("folds", folds, 2, len(X)))
    score = _score_tall if X.shape[1] < len(X) - len(partition[0]) else _score_wide
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        scores = score(X, y.reshape(len(y), -1), penalties, partition, intercept)
        return RidgeValidation(penalties, *scores)

    # The Gram matrices would lose digits, so each fold takes an SVD.
    table, errors = np.column_stack([X, y]), []
    for held_out in partition:
        training = np.delete(np.arange(len(X)), held_out)
        if intercept:
            # Subtracting one row first makes a constant column exactly 0.
            centred = table - table[training[0]]
            centred -= centred[training].mean(axis=0)
        inputs, labels = np.hsplit(centred if intercept else table, [X.shape[1]])
        weights = solve_ridge(inputs[training], labels[training], penalties)
        row_errors = np.mean((inputs @ weights - labels) ** 2, axis=2)
        errors.append([row_errors[:, rows].mean(axis=1) for rows in (training, held_out)])
    return RidgeValidation(penalties, *np.stack(errors, axis=-1))


def _score_tall(X: Array, y: Array, penalties: Array, partition: list, intercept: bool) -> Array:
    """Score from each fold's Gram matrix of [X, y, 1], or raise LinAlgError if it loses digits.

    `y` has shape (n, k), and `partition` holds the rows of each fold. The result is the training
    and the validation errors, of shape (2, penalties, folds).
    """
    p, k, folds = X.shape[1], y.shape[1], len(partition)
    width = p + k + 1
    if folds * width * max(width, len(penalties) * k) > max(X.size, MAX_GRAM_ELEMENTS):
        raise np.linalg.LinAlgError(f"{folds} Gram matrices of width {width} are too large")
    # Subtracting one row prevents a large mean from cancelling in the Gram matrices.
    origin = np.concatenate([X[0], y[0], [0]]) * intercept
    training, held_out = grams = np.empty((2, folds, width, width))
    for index, rows in enumerate(partition):
        table = np.concatenate([X.take(rows, 0), y.take(rows, 0), np.ones((len(rows), 1))], axis=1)
        table -= origin
        held_out[index] = table.T @ table
    total = held_out.sum(axis=0)
    training[:] = total - held_out
    # The last row of a Gram matrix holds the column sums, and then the row count.
    means = training[:, -1:, :-1] / training[:, -1:, -1:] * intercept
    centred = training[:, :p, :-1] - training[:, :p, -1:] * means
    weights = solve_gram(centred[..., :p], centred[..., p:], penalties, total.diagonal()[:p].max())
    # The residuals are [X, y, 1] v for v = [w, −1, intercept], so their sum of squares is vᵀGv.
    v = np.concatenate([weights, np.tile(-np.eye(k), (folds, 1, len(penalties)))], axis=1)
    v = np.concatenate([v, -means @ v], axis=1)
    sums = np.einsum("sfij,fij->sfj", grams @ v, v)
    check_cancellation(sums[0], total.diagonal() @ v**2)
    check_cancellation(sums[1], np.einsum("fii,fij->fj", held_out, v**2))
    return (sums / grams[..., -1:, -1]).reshape(2, folds, -1, k).mean(axis=3).mT


def _score_wide(X: Array, y: Array, penalties: Array, partition: list, intercept: bool) -> Array:
    """Score as `_score_tall` does, but from submatrices of XXᵀ."""
    X, y = (X - X[0], y - y[0]) if intercept else (X, y)
    gram, errors = X @ X.T, []
    scale, shape = gram.diagonal().max(), (-1, len(penalties), y.shape[1])
    for held_out in partition:
        training = np.delete(np.arange(len(X)), held_out)
        kernel, labels = gram[:, training], y
        if intercept:
            kernel -= kernel[training].mean(axis=0)
            # Centring gives the vector of ones the eigenvalue 0. Raising it to `scale` changes no
            # solution, since centred labels are orthogonal to that vector.
            kernel -= kernel.mean(axis=1, keepdims=True) - scale / len(training)
            labels = y - y[training].mean(axis=0)
        (dual_weights,) = solve_gram(
            kernel[None, training], labels[None, training], penalties, scale
        )
        train = dual_weights.reshape(shape) * penalties[:, None]  # residuals, with no subtraction
        validation = (kernel[held_out] @ dual_weights).reshape(shape) - labels[held_out, None]
        errors.append([np.mean(residuals**2, axis=(0, 2)) for residuals in (train, validation)])
        check_cancellation(errors[-1][1], np.mean(y**2))
    return np.stack(errors, axis=-1)
