"""The exact expected model error, on both sides of the interpolation threshold."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from lib.meta.noise import noise_factor
from lib.meta.setting import Setting
from lib.validation import Array

Value = TypeVar("Value", float, Array)


class NoFormulaError(ValueError):
    """The setting is valid, but the function has no formula that covers it."""


def check_formula_range(setting: Setting, limits: dict[str, bool], alternative: str) -> None:
    """Raise `NoFormulaError` unless all `limits` hold, and name the function `alternative`."""
    if violated := " and ".join(limit for limit, is_met in limits.items() if not is_met):
        raise NoFormulaError(
            f"the approximation needs {violated}; got {setting}: use {alternative}"
        )


@dataclass(frozen=True)
class ErrorParts(Generic[Value]):
    """A mean model error, or a bound on one, as a sum of three terms.

    Each term is a float from `error_parts` and `model_error_bound`, an array with one value per p
    from `error_curve`, and an array with one value per run from `simulate_mean_given_inputs`.

    Attributes:
        signal (float or array): The term in W, from the component of w0 outside B's row space.
        diversity (float or array): The term in ν², from the differences between tasks.
        noise (float or array): The term in σ², from the label noise.
    """

    signal: Value
    diversity: Value
    noise: Value

    @property
    def ideal(self) -> Value:
        """Diversity plus noise, which is the same quantity for the ideal interpolator."""
        return self.diversity + self.noise

    @property
    def total(self) -> Value:
        """The sum of all three terms."""
        return self.signal + self.ideal


def expected_model_error(setting: Setting) -> float:
    """Compute the exact expected model error, E‖ŵ − w0‖².

    For p ≥ N + 2 it is W(1 − N/p) + N/(p − N − 1)·[ν²(p − n_v − 1)/p + σ²κ].

    Args:
        setting (Setting): The tasks and the learner.

    Returns:
        A float. It is infinite if and only if `has_finite_mean` is false.

    Raises:
        NoFormulaError: p < N, α_t ≠ 0, `setting.has_conflict`, and the mean is finite. Use
            `approximate_error_parts` or `simulate` there.

    >>> round(expected_model_error(Setting(p=1000, sigma=0, nu=60)))
    208
    """
    return error_parts(setting).total if has_finite_mean(setting) else np.inf


def has_finite_mean(setting: Setting) -> bool:
    """Decide exactly whether the expected model error is finite.

    The diversity term is infinite if `|p − N| ≤ 1`, m > 1 and p > 1. The noise term is infinite if
    `|p − N| ≤ 1`, and for p < N and α_t > 0 also if m = 1, or if m = 2 and p = 1.

    Args:
        setting (Setting): The tasks and the learner.

    Returns:
        False if ν > 0 with an infinite diversity term, or σ > 0 with an infinite noise term.

    >>> has_finite_mean(Setting(p=5, m=1, n_v=30, sigma=1, nu=0, alpha_t=0.1))
    False
    """
    diversity, noise = _find_infinite_terms(setting, np.array(setting.p, dtype=float))
    return not (diversity or noise)


def error_parts(setting: Setting) -> ErrorParts[float]:
    """Split the expected model error into lost signal, task diversity and noise.

    Args:
        setting (Setting): The tasks and the learner.

    Returns:
        `ErrorParts` of floats, whose `total` is `expected_model_error`.

    Raises:
        NoFormulaError: p < N, α_t ≠ 0, and a term is finite but has no formula. Use
            `approximate_error_parts` or `simulate` there.
    """
    curve = error_curve(setting, [setting.p])
    return ErrorParts(curve.signal.item(), curve.diversity.item(), curve.noise.item())


def error_curve(setting: Setting, p_values: Iterable[int]) -> ErrorParts[Array]:
    """Compute the three terms of the expected model error for many values of p.

    Args:
        setting (Setting): The tasks and the learner. Its `p` is ignored.
        p_values (iterable of int): Feature counts, each at least `setting.s`.

    Returns:
        `ErrorParts` of arrays of shape (len(p_values),).

    Raises:
        NoFormulaError: `error_parts` raises it for some p.
        ValueError: Some p is not an integer of at least `setting.s`.

    Warns:
        UserWarning: The integral in `noise_factor` did not converge for some p.
    """
    p, N = np.fromiter(p_values, dtype=float), setting.threshold
    invalid = ~((p >= setting.s) & np.isfinite(p) & (p == np.floor(p)))
    if invalid.any():
        raise ValueError(f"p must be an integer of at least s = {setting.s}, not {p[invalid][0]}")
    if setting.alpha_t:
        diversity, noise = _find_infinite_terms(setting, p[p < N])
        if (setting.nu and setting.m > 1 and not diversity.all()) or (
            setting.sigma and not noise.all()
        ):
            raise NoFormulaError(
                f"no formula is known for p < m·n_v = {N} with alpha_t = {setting.alpha_t:g}: "
                "use approximate_error_parts or simulate, or alpha_t = 0"
            )
    # A term whose ν or σ is 0 is 0, even where its coefficient is infinite.
    return ErrorParts(
        signal=setting.w0_norm_squared * np.maximum(p - N, 0) / p,
        diversity=_compute_diversity_term(setting, p) if setting.nu else np.zeros_like(p),
        noise=_compute_noise_term(setting, p) if setting.sigma else np.zeros_like(p),
    )


def _find_infinite_terms(setting: Setting, p: Array) -> list[NDArray[np.bool_]]:
    """Return the masks of `p` at which the diversity term and the noise term are infinite."""
    m, N = setting.m, setting.threshold
    is_near_threshold = np.abs(p - N) <= 1
    is_singular_step = (setting.alpha_t > 0) & (p < N) & ((m - 1) * p < 2)
    return [
        (setting.nu > 0 and m > 1) & is_near_threshold & (p > 1),
        (setting.sigma > 0) & (is_near_threshold | is_singular_step),
    ]


def compute_step_variances(setting: Setting) -> tuple[float, float]:
    """Return the factors by which the inner step scales the variances of B and of its noise."""
    alpha_t, p, n_t = setting.alpha_t, setting.p, setting.n_t
    return (1 - alpha_t) ** 2 + alpha_t**2 * (p + 1) / n_t, 1 + alpha_t**2 * p / n_t


def compute_phi(setting: Setting) -> float:
    """Return φ, the fraction of the task diversity that acts like label noise (chapter 14)."""
    N = setting.threshold
    return N * (N - setting.n_v) / ((N - 1) * (N + 2)) if setting.m > 1 else 0.0


def compute_diversity_scale(setting: Setting, p: Array | int) -> Array:
    """Return the diversity term at ν = 1, times |p − N| − 1. For p < N it assumes α_t = 0."""
    n_v, N = setting.n_v, float(setting.threshold)
    cross_term = (N - n_v) * (N + 1) / max(N - 1, 1) * (p - 1)
    return np.where(p < N, ((n_v + 2) * (N - p - 1) + cross_term) / (N + 2), N * (p - n_v - 1) / p)


def _compute_diversity_term(setting: Setting, p: Array) -> Array:
    N = setting.threshold
    if setting.m == 1:
        return setting.nu**2 * np.minimum(1, N / p)
    # At p = 1 the fit is a weighted mean of the truths, so its error is finite even for N = 2.
    term, divisor = np.where(p == 1, (setting.n_v + 2) / (N + 2), np.inf), np.abs(p - N) - 1
    np.divide(compute_diversity_scale(setting, p), divisor, out=term, where=divisor > 0)
    return setting.nu**2 * term


def _compute_noise_term(setting: Setting, p: Array) -> Array:
    N, is_infinite = setting.threshold, _find_infinite_terms(setting, p)[1]
    # This is E tr H⁻¹ for the smaller Gram matrix H of a Gaussian N × p matrix.
    coefficients = np.where(is_infinite, np.inf, np.minimum(p, N) / np.maximum(abs(p - N) - 1, 1))
    if setting.alpha_t:
        for index in np.flatnonzero(~is_infinite):
            kappa = noise_factor(setting.but(p=p[index]))
            if not kappa.converged:
                warnings.warn(
                    f"at p = {p[index]:.0f} the noise term's integral converges slowly: "
                    f"κ = {kappa.value:.4g}, with a standard error of {kappa.standard_error:.2g}",
                    stacklevel=2,
                )
            coefficients[index] *= kappa.value
    return setting.sigma**2 * coefficients
