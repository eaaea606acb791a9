"""Least squares and ridge regression, with no cut-off on small singular values."""

import warnings
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from lib.regression.gram import solve_gram
from lib.validation import Array, check_array, check_array_size, check_matrix

# Below this ratio of singular values, the ordinary SVD has lost half of the small one's digits.
MIN_RECIPROCAL_CONDITION = 1e-8


def least_squares(X: ArrayLike, y: ArrayLike) -> Array:
    """Return the minimum-norm w among those that minimise ‖y − Xw‖².

    That is ordinary least squares for a tall X, and the min-norm solution for a wide one. No
    intercept is added. A small singular value is used, however small the units of a feature make
    it. Only columns that are dependent to within rounding count as dependent. SciPy is needed
    only if the condition number of X exceeds 10⁸.

    Args:
        X (array of shape (n, p)): The design matrix, with at most 10⁸ elements.
        y (array of shape (n,) or (n, k)): The labels, with a column for each of k outputs.

    Returns:
        The weights, an array of shape (p,) or (p, k).

    Raises:
        ValueError: An array is empty, non-finite, too large or of the wrong shape.

    Warns:
        LinAlgWarning: The columns are so nearly dependent that rounding decides the rank.

    >>> least_squares([[1, 0], [0, 1e-7]], [1, 1])
    array([1.e+00, 1.e+07])
    >>> least_squares([[1, 2]], [5])
    array([1., 2.])
    """
    return solve_ridge(*check_system(X, y), np.zeros(1))[0]


def ridge_path(X: ArrayLike, y: ArrayLike, penalties: ArrayLike) -> Array:
    """Return the w that minimises ‖y − Xw‖² + λ‖w‖², for each λ in `penalties`.

    One factorisation serves every penalty: of XXᵀ if p ≥ 2n and the condition number of X is
    below 1000, and otherwise the SVD of X. No intercept is added. SciPy is needed only if the
    condition number exceeds 10⁸.

    Args:
        X (array of shape (n, p)): The design matrix.
        y (array of shape (n,) or (n, k)): The labels, with a column for each of k outputs.
        penalties (array of shape (count,)): The values of λ ≥ 0. Zero gives `least_squares`.

    Returns:
        The weights, an array of shape (count, p) or (count, p, k).

    Raises:
        ValueError: An array is empty, non-finite, too large or of the wrong shape, or a penalty
            is negative.

    >>> ridge_path([[2.0]], [4.0], [0, 4, 12]).ravel()
    array([2. , 1. , 0.5])
    """
    X, y = check_system(X, y)
    return solve_ridge(X, y, check_penalties(penalties, X.shape[1] * y[0].size))


def check_system(X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """Return X of shape (n, p), and y of shape (n,) or (n, k), as finite float arrays."""
    X, y = check_matrix("X", X), check_array("y", y)
    check_array_size(X.size, X_shape=X.shape)
    if y.ndim not in (1, 2) or len(y) != len(X):
        raise ValueError(f"y must have shape ({len(X)},) or ({len(X)}, k) like X, not {y.shape}")
    return X, y


def check_penalties(values: ArrayLike, elements_each: int) -> Array:
    """Return a copy of `values`, if they are non-negative and `elements_each` fit in memory."""
    penalties = check_array("penalties", values)
    if penalties.ndim != 1 or penalties.min() < 0:
        raise ValueError(f"penalties must be a sequence of non-negative numbers, not {penalties}")
    check_array_size(len(penalties) * elements_each, penalties_shape=penalties.shape)
    return penalties.copy()


def solve_ridge(X: Array, y: Array, penalties: Array) -> Array:
    """Return the ridge weights for each penalty. The arguments are not checked."""
    labels, shape = y.reshape(len(y), -1), (len(penalties), X.shape[1], *y.shape[1:])
    if X.shape[1] >= 2 * len(X):
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            gram = X @ X.T
            weights = (
                solve_gram(gram[None], labels[None], penalties, gram.diagonal().max())[0].T @ X
            )
            return weights.reshape(len(penalties), -1, X.shape[1]).mT.reshape(shape)
    U, d, Vt = np.linalg.svd(X, full_matrices=False)
    if d[-1] <= MIN_RECIPROCAL_CONDITION * d[0]:
        U, d, Vt = _compute_jacobi_svd(X, warn=not penalties.all())
    with np.errstate(over="ignore"):  # an infinite denominator correctly gives a gain of 0
        gains = 1 / (d + penalties[:, None] / d)
    return (Vt.T @ (gains[:, :, None] * (U.T @ labels))).reshape(shape)


def _compute_jacobi_svd(X: Array, *, warn: bool) -> tuple[Array, Array, Array]:
    """Return the SVD of X up to its rank. It is slow, but accurate at any row or column scale."""
    from scipy.linalg import LinAlgWarning, lapack

    # The rank is that of the equilibrated matrix, so that a small column does not count as zero.
    scales = np.abs(X).max(axis=0)
    d = np.linalg.svd(X / np.where(scales > 0, scales, 1), compute_uv=False)
    rank = np.sum(d > max(X.shape) * np.finfo(float).eps * d[0])
    # Exact dependence leaves a gap in the singular values. Without one, the rank is ambiguous.
    if warn and 0 < rank < len(d) and d[rank - 1] < MIN_RECIPROCAL_CONDITION * d[0]:
        message = (
            f"X is ill-conditioned: only {rank} of {len(d)} directions exceed the rounding error; "
            "use a better-conditioned basis or a ridge penalty"
        )
        warnings.warn(message, LinAlgWarning, stacklevel=4)
    is_tall = len(X) >= X.shape[1]
    d, U, V, scale, _, status = lapack.dgejsv(X if is_tall else X.T, joba=2, jobr=0, jobp=0)
    if status:
        raise np.linalg.LinAlgError(f"the SVD of X did not converge: dgejsv returned {status}")
    U, V = (U, V) if is_tall else (V, U)
    return U[:, :rank], d[:rank] * (scale[0] / scale[1]), V[:, :rank].T
