"""A bound on one run's model error. The appendix of longer proofs derives it.

Each distribution is replaced by a discrete one that is stochastically larger: values are rounded
up, and any probability that is dropped counts as a failure of the bound.
"""

import math

import numpy as np

from lib.meta.bound import MAX_DOF, bound_signal, find_beta_quantile
from lib.meta.setting import Setting
from lib.meta.theory import NoFormulaError
from lib.validation import Array, check_float

GRID_SIZE = 2**15
# Below this η per task, the rounding errors of the FFT would matter.
MIN_ETA_PER_TASK = 1e-9
# Shares of η: for the limits on the inner step, and per task for each truncated tail.
STEP_SHARE, TRUNCATION_SHARE = 0.01, 1e-4
# Candidate shares of the remaining η for the lost signal. Each gives a valid bound.
SIGNAL_SHARES = np.array([0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99])

# Increasing values, and their probabilities. The probability that is missing lies at infinity.
Distribution = tuple[Array, Array]


def compute_run_bound(setting: Setting, *, eta: float) -> float:
    """Bound the model error of one run, with probability at least 1 − η.

    The probability is over the inputs, the Gaussian task offsets and the label noise. The bound is
    tight if p − N is large next to min(s, m), and σ = 0 or the inner step is small. Near the
    threshold it is loose: use `compute_error_quantiles` there. This function needs SciPy.

    Args:
        setting (Setting): A setting with p ≥ N + min(s, m), or with ν = 0 and p ≥ N, or with
            ν = α_t = 0. If σ > 0, then α_t must be below a limit that the error message gives. It
            is 0.278 at the default m, n_t and n_v and η = 0.05.
        eta (float): The failure probability η, with m·10⁻⁹ ≤ η < 1.

    Returns:
        A float that ‖ŵ − w0‖² exceeds with probability at most `eta`.

    Raises:
        NoFormulaError: The theorem does not cover `setting`.
        TypeError: `eta` is not a number.
        ValueError: `eta` is out of range.

    >>> round(compute_run_bound(Setting(p=1000, sigma=0, nu=60), eta=0.05), -1)
    290.0
    """
    eta = check_float("eta", eta, MIN_ETA_PER_TASK * setting.m, 1)
    if eta == 1:
        raise ValueError("eta must be below 1, not 1")
    p, N = setting.p, setting.threshold
    offset_rank = min(setting.s, setting.m) if setting.nu else 0
    if p < N + offset_rank and (setting.nu or (setting.alpha_t and setting.sigma)):
        rule = "m·n_v + min(s, m)" if setting.nu else "m·n_v"
        raise NoFormulaError(
            f"the bound needs p ≥ {rule} = {N + offset_rank}; got p = {p}: "
            "use compute_error_quantiles or simulate"
        )
    variance = setting.sigma**2
    if setting.sigma and setting.alpha_t:
        variance *= _bound_noise_gain(setting, STEP_SHARE * eta)
        eta *= 1 - STEP_SHARE
    if not (variance or setting.nu**2):
        return float(_compute_signal_quantiles(setting, np.array([eta]))[0])

    tail = TRUNCATION_SHARE * eta / setting.m
    misfit = _discretise_misfit(setting, variance, tail)
    inverse_chi2 = _discretise_chi2(abs(p - N) - offset_rank + 1, tail, power=-1)
    values, probabilities = _multiply_variables(misfit, inverse_chi2, tail)
    indices = np.searchsorted(np.cumsum(probabilities), 1 - (1 - SIGNAL_SHARES) * eta)
    ideal_quantiles = np.append(values, np.inf)[indices]
    return float(np.min(_compute_signal_quantiles(setting, SIGNAL_SHARES * eta) + ideal_quantiles))


def _bound_noise_gain(setting: Setting, risk: float) -> float:
    """Return κ*, which bounds the step's effect on the noise variance except with `risk`."""
    margin = math.sqrt(setting.n_v) + math.sqrt(2 * math.log(2 * setting.m / risk))
    max_u, max_v = ((math.sqrt(dof) + margin) ** 2 for dof in (setting.n_t, setting.p))
    if setting.step * max_u >= 1:
        raise NoFormulaError(
            f"with sigma > 0 the bound needs alpha_t < {setting.n_t / max_u:.3g}; "
            f"got alpha_t = {setting.alpha_t:g}: use compute_error_quantiles or simulate"
        )
    return (1 + setting.step**2 * max_u * max_v) / (1 - max(setting.step, 0) * max_u) ** 2


def _compute_signal_quantiles(setting: Setting, risks: Array) -> Array:
    """Return the levels that the lost signal exceeds with probability at most `risks`."""
    N, nullity = setting.threshold, setting.p - setting.threshold
    if nullity <= 0:
        return np.zeros_like(risks)
    if min(N, nullity) > MAX_DOF:  # a tail mean is at least the quantile
        return setting.w0_norm_squared * np.array([bound_signal(setting, x) for x in risks])
    return setting.w0_norm_squared * (1 - find_beta_quantile(N / 2, nullity / 2, risks))


def _discretise_misfit(setting: Setting, variance: float, tail: float) -> Distribution:
    """Return the distribution of T = Σ_i (`variance` + ‖δ_i‖²)·χ²(n_v), or of its case ν = 0."""
    if setting.nu**2 == 0:  # a tiny ν underflows
        values, probabilities = _discretise_chi2(min(setting.p, setting.threshold), tail)
        return variance * values, probabilities
    values, probabilities = _discretise_chi2(setting.s, tail)
    label_variance = variance + setting.nu**2 / setting.s * values, probabilities
    total = task = _multiply_variables(label_variance, _discretise_chi2(setting.n_v, tail), tail)
    for bit in f"{setting.m:b}"[1:]:
        total = _add_variables(total, total, tail)
        if bit == "1":
            total = _add_variables(total, task, tail)
    return total


def _discretise_chi2(dof: int, tail: float, power: int = 1) -> Distribution:
    """Round χ²(`dof`) to the power ±1 up, dropping a probability of at most `tail`."""
    from scipy.special import gammainc, gammaincc, gammainccinv, gammaincinv

    if dof > MAX_DOF:  # the tail bounds of Laurent and Massart, as SciPy loses accuracy
        x = -math.log(tail)
        limit = dof + 2 * math.sqrt(dof * x) + 2 * x if power > 0 else dof - 2 * math.sqrt(dof * x)
        return np.array([limit**power]), np.array([1 - tail])
    shape = dof / 2
    grid = np.geomspace(gammaincinv(shape, tail), gammainccinv(shape, tail), GRID_SIZE)[::power]
    cdf = (gammainc if power > 0 else gammaincc)(shape, grid)
    return (2 * grid) ** power, np.diff(cdf, prepend=0)


def _add_variables(first: Distribution, second: Distribution, tail: float) -> Distribution:
    """Round two independent variables up to one grid, and convolve their probabilities."""
    spacing = float(np.ptp(first[0]) + np.ptp(second[0])) / (GRID_SIZE - 3)
    first_spectrum, second_spectrum = (
        np.fft.rfft(np.bincount(np.ceil((x - x[0]) / (spacing or 1)).astype(int), mass, GRID_SIZE))
        for x, mass in (first, second)
    )
    cdf = np.cumsum(np.maximum(np.fft.irfft(first_spectrum * second_spectrum), 0))
    # The lower tail moves up to the first value that is kept, and the upper tail to infinity.
    start, end = np.searchsorted(cdf, [tail, cdf[-1] - tail])
    values = first[0][0] + second[0][0] + spacing * np.arange(start, end + 1)
    return values, np.diff(cdf[start : end + 1], prepend=0)


def _multiply_variables(first: Distribution, second: Distribution, tail: float) -> Distribution:
    """Multiply two independent positive variables, by adding their logarithms."""
    tiny = np.finfo(float).tiny  # a value that underflowed to 0 is rounded up too
    logarithms = [(np.log(np.maximum(x, tiny)), mass) for x, mass in (first, second)]
    values, probabilities = _add_variables(logarithms[0], logarithms[1], tail)
    return np.exp(values), probabilities
