"""Means over the exact eigenvalue density of a real Wishart matrix. See docs/numerics.md."""

from functools import lru_cache

import numpy as np

from lib.validation import Array, check_int

# The largest min(N, p) at which the quadrature's accuracy was measured.
MAX_RANK = 2000


def make_eigenvalue_quadrature(N: int, p: int) -> tuple[Array, Array]:
    """Make a quadrature rule for E Σ h(x_j), over the non-zero eigenvalues x_j of BᵀB.

    B is an N × p standard Gaussian matrix. The rule integrates the exact density of the x_j, so for
    a smooth and bounded h the mean is `h(nodes) @ weights`. It omits eigenvalues below 10⁻⁶⁰, and
    singular values more than 9 from the interval between `|√N − √p|` and √N + √p.

    Args:
        N (int): Number of rows.
        p (int): Number of columns.

    Returns:
        A tuple of the increasing nodes and their weights, which sum to min(N, p).

    Raises:
        TypeError: `N` or `p` is not a number.
        ValueError: `N` or `p` is not a positive integer, or both exceed 2000.

    >>> nodes, weights = make_eigenvalue_quadrature(30, 60)
    >>> round(float(nodes @ weights), 6)  # E tr BᵀB = Np
    1800.0
    """
    rank, dof = sorted((check_int("N", N), check_int("p", p)))
    if rank > MAX_RANK:
        raise ValueError(f"min(N, p) must be at most {MAX_RANK}; got N = {N} and p = {p}")
    nodes, weights = compute_quadrature(rank, dof)
    return nodes.copy(), weights.copy()


@lru_cache(maxsize=64)
def compute_quadrature(rank: int, dof: int) -> tuple[Array, Array]:
    """Return the nodes and weights for `rank` ≤ `dof`. They are cached, so do not modify them."""
    # Singular values are spaced evenly, except near 0, where they are spaced geometrically.
    gap, spacing = dof - rank, 0.4 / np.sqrt(rank + 12)
    low, high = np.sqrt(dof) + np.array([-1, 1]) * (np.sqrt(rank) + 9)
    grid = np.arange(low / spacing if low > 9 else -280, high / spacing) / 4
    singular_values = 4 * spacing * np.logaddexp(0, grid)
    nodes = singular_values**2
    widths = 2 * singular_values * spacing * np.exp(-np.logaddexp(0, -grid))

    # `current` is the orthonormal Laguerre function of each degree in turn, divided by √x. Its
    # scale is stored as a logarithm, since degree 0 underflows where higher degrees do not.
    ratio = nodes / (gap + 1)
    log_scale = (gap + 1) / 2 * (np.log(ratio) - (ratio - 1)) - np.log(ratio)
    log_scale -= np.log(np.exp(2 * log_scale) * nodes @ widths) / 2
    previous, current, density, coupling = 0 * nodes, np.ones_like(nodes), 0 * nodes, 0.0
    for degree in range(1, rank):
        density += nodes * (current * np.exp(log_scale)) ** 2
        following = (nodes - (gap + 2 * degree - 1)) * current - coupling * previous
        coupling = np.sqrt(degree * float(degree + gap))
        norm = np.maximum(abs(current), abs(following) / coupling)
        previous, current = current / norm, following / (coupling * norm)
        log_scale += np.log(norm)

    # That is the density for a complex matrix of rank − 1. A real matrix adds these terms.
    previous, current = np.exp(log_scale) * widths * [previous, current]
    correction = coupling / 2 * _integrate_signed(previous)
    if rank % 2:
        correction += 1 / current.sum()
    return nodes, density * widths + current * correction


def _integrate_signed(values: Array) -> Array:
    """Return half of (integral up to each index − integral after it), with spectral accuracy."""
    count = len(values)
    spectrum = np.fft.rfft(values)
    spectrum[1:] /= 2j * np.pi * np.fft.rfftfreq(count)[1:]
    periodic_part = np.fft.irfft(spectrum, count)
    return periodic_part - periodic_part[0] + values.sum() * (np.arange(count) / count - 0.5)
