"""Gram matrices, which are fast but square the condition number.

A function that raises LinAlgError here tells its caller to use the SVD or QR instead.
"""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from lib.validation import Array

# An eigenvalue or a sum of squares that exceeds this fraction of its terms keeps about 10 digits.
MIN_GRAM_RATIO = 1e-6
# Above this size, SciPy's factorisations take less time than the eigenvectors.
MAX_EIGH_SIZE = 64
# NumPy and SciPy each have a pool of BLAS threads, which spin for a while after a call. Up to this
# size the two pools would compete for the cores, so SciPy gets one thread.
MAX_SERIAL_SIZE = 1000


def check_cancellation(values: Array, terms: Array | np.floating) -> None:
    """Raise LinAlgError if `values` are far below the `terms` whose differences gave them."""
    if not (values > MIN_GRAM_RATIO * terms).all():
        raise np.linalg.LinAlgError(f"values are below {MIN_GRAM_RATIO} of their terms")


def _check_scale(scale: Array) -> None:
    """Raise LinAlgError if the sums of squares `scale` risk underflow or overflow."""
    if not 1e-30 < scale.min() <= scale.max() < 1e30:
        raise np.linalg.LinAlgError(f"a Gram matrix has the extreme scale {scale}")


def solve_gram(gram: Array, right_side: Array, penalties: Array, scale: Array) -> Array:
    """Solve (`gram` + λI) x = `right_side` for each λ, or raise LinAlgError if that is inaccurate.

    Args:
        gram: Shape (systems, n, n).
        right_side: Shape (systems, n, k).
        penalties: The values of λ.
        scale: The largest term in the sums and differences that gave `gram`.

    Returns:
        An array of shape (systems, n, len(penalties) × k), in which k varies fastest.
    """
    _check_scale(scale)
    if gram.shape[-1] > MAX_EIGH_SIZE:
        solve = _solve_tridiagonal if len(penalties) > 1 else _solve_cholesky
        thread_limit = 1 if gram.shape[-1] <= MAX_SERIAL_SIZE else None
        # The browser has no SciPy, so it always takes the eigenvectors.
        with suppress(ImportError), _find_thread_pools().limit(limits=thread_limit):
            systems = zip(gram, right_side, strict=True)
            return np.array([solve(*system, penalties, scale) for system in systems])
    eigenvalues, V = np.linalg.eigh(gram)
    check_cancellation(eigenvalues[..., 0], np.maximum(eigenvalues[..., -1], scale))
    rotated = (V.mT @ right_side)[..., None, :] / (eigenvalues[..., None] + penalties)[..., None]
    return V @ rotated.reshape(*eigenvalues.shape, -1)


@cache
def _find_thread_pools() -> Any:
    """Return the controller of the BLAS thread pools, which takes milliseconds to construct."""
    import scipy.linalg  # noqa: F401  (it must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _solve_cholesky(gram: Array, right_side: Array, penalties: Array, scale: Array) -> Array:
    """Solve one system of `solve_gram`, for a single penalty."""
    from scipy.linalg import lapack

    shifted = gram.T.copy(order="F")
    shifted[np.diag_indices_from(shifted)] += penalties[0]
    norm = max(lapack.dlange("1", shifted), scale)
    factor, status = lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)
    if status or not lapack.dpocon(factor, norm, uplo="L")[0] > MIN_GRAM_RATIO:
        raise np.linalg.LinAlgError(f"the reciprocal condition number is below {MIN_GRAM_RATIO}")
    return lapack.dpotrs(factor, right_side, lower=True)[0]


def _solve_tridiagonal(gram: Array, right_side: Array, penalties: Array, scale: Array) -> Array:
    """Solve one system of `solve_gram` from `gram` = QTQᵀ, where T + λI is tridiagonal."""
    from scipy.linalg import lapack

    (n, k), count = right_side.shape, len(penalties)
    packed, diagonal, off_diagonal, tau, _ = lapack.dsytrd(gram.T, lower=True, lwork=32 * n)
    reflectors = np.asfortranarray(packed[1:, :-1])

    def multiply_by_q(columns: Array, transpose: str) -> Array:
        workspace = 64 * (columns.shape[1] + 65) if columns.shape[1] > 8 else 8
        rest = lapack.dormqr("L", transpose, reflectors, tau, columns[1:], workspace)[0]
        return np.concatenate([columns[:1], rest])

    # This is Gershgorin's bound on the eigenvalues. dpttrf fails unless its matrix is definite.
    largest = np.max(diagonal + np.convolve(np.abs(off_diagonal), [1, 1]))
    if lapack.dpttrf(diagonal - MIN_GRAM_RATIO * max(largest, scale), off_diagonal)[-1]:
        raise np.linalg.LinAlgError(f"an eigenvalue is below {MIN_GRAM_RATIO} of the largest")
    # The systems of all penalties are the blocks of one tridiagonal system.
    solutions = lapack.dptsv(
        np.ravel(diagonal + penalties[:, None]),
        np.tile(np.append(off_diagonal, 0), count)[:-1],
        np.tile(multiply_by_q(right_side, "T"), (count, 1)),
    )[2]
    return multiply_by_q(solutions.reshape(count, n, k).swapaxes(0, 1).reshape(n, -1), "N")


def compute_accurate_gram(rows: Array, squares: Array) -> Array | None:
    """Return the Gram matrices of a stack of `rows` of [X y], or None if they lose digits.

    `squares` is the diagonal for all rows of the data. Further rows only raise the eigenvalues, so
    the test holds for every larger size. It fails for a nearly exact fit too, since y is a column.
    """
    with suppress(np.linalg.LinAlgError):
        _check_scale(squares)
        gram = rows.mT @ rows
        np.linalg.cholesky(gram - MIN_GRAM_RATIO * np.diag(squares))  # raises unless definite
        return gram
    return None
