"""MAML, first-order MAML, Reptile and joint training, at the limit of their outer loops.

Each outer loop is w ← w + β Dᵀ(γ − Bw), from w = 0. Chapter 16 derives B, D and γ for each method,
the limit, and the condition under which some step size β > 0 reaches it.
"""

from dataclasses import dataclass, replace

import numpy as np

from lib.meta.batches import map_runs
from lib.meta.maml import Tasks, draw_tasks, predict_labels
from lib.meta.setting import Seed, Setting, check_step
from lib.meta.solvers import solve_normal_equations
from lib.meta.wishart import draw_wishart_factor
from lib.validation import Array, check_array, check_int

METHODS = ("maml", "first_order", "reptile", "joint")
MAX_INNER_STEPS = 10**6
# Several inner steps scale directions exponentially. Beyond this, rounding determines the limit.
MAX_CONDITION_NUMBER = 1e12


@dataclass(frozen=True, repr=False, eq=False)
class LearnerSimulation:
    """The errors of independent runs of one meta-learning method.

    Attributes:
        method (str): The simulated method.
        model_error (array of shape (runs,)): ‖ŵ − w0‖², or infinity for a run that diverges.
    """

    method: str
    model_error: Array

    @property
    def diverged_fraction(self) -> float:
        """The fraction of runs that diverge for every outer step size."""
        return float(np.isinf(self.model_error).mean())

    @property
    def mean(self) -> float:
        """The mean model error, which is infinite if any run diverges."""
        return float(self.model_error.mean())

    @property
    def median(self) -> float:
        """The median model error of all runs, which is infinite if half of them diverge."""
        return float(np.median(self.model_error))

    def __repr__(self) -> str:
        diverged_count = np.isinf(self.model_error).sum()
        summary = f"{diverged_count} diverged" if diverged_count else f"mean {self.mean:.4g}"
        return (
            f"LearnerSimulation({self.method}, {self.model_error.size} runs, {summary}, "
            f"median {self.median:.4g})"
        )


def simulate_learner(
    setting: Setting, method: str, *, runs: int, seed: Seed, inner_steps: int = 1
) -> LearnerSimulation:
    """Sample the model error of `fit_learner`, on new tasks in each run.

    An integer `seed` gives the same data for every `method`, `inner_steps` and `setting.alpha_t`.
    The cost stops growing with p at s + m·(n_t + n_v). For MAML with one inner step, `simulate`
    samples the same distribution faster.

    Args:
        setting (Setting): The tasks and the inner step size. At its default `alpha_t` of 0,
            "first_order" equals "maml", and "reptile" is least squares on the training samples.
        method (str): "maml", "first_order", "reptile" or "joint", as for `fit_learner`.
        runs (int): Number of independent runs, from 1 to 10⁷.
        seed (int or Generator): Source of randomness.
        inner_steps (int, default 1): Gradient steps in the inner loop, from 1 to 10⁶.

    Returns:
        A `LearnerSimulation`, whose model error is infinite for each run that diverges.

    Raises:
        TypeError: `runs`, `seed` or `inner_steps` has the wrong type.
        ValueError: `runs` or `seed` is out of range, one run's inputs exceed 25 million elements,
            or as for `fit_learner`.

    >>> setting = Setting(p=60, sigma=2, nu=4)
    >>> simulate_learner(setting, "reptile", runs=20, seed=0).mean < 10
    True
    >>> simulate_learner(setting.but(alpha_t=1), "first_order", runs=20, seed=0)
    LearnerSimulation(first_order, 20 runs, 20 diverged, median inf)
    """
    inner_steps = _check_learner(method, inner_steps)

    def draw_error(rng: np.random.Generator) -> Array:
        tasks = _draw_reduced_tasks(setting, rng)
        w = _compute_limit(tasks, method, setting.alpha_t, inner_steps)
        return np.asarray(np.sum((w - tasks.w0) ** 2))

    return LearnerSimulation(method, map_runs(draw_error, {}, runs=runs, seed=seed))


def fit_learner(tasks: Tasks, method: str, alpha_t: float, *, inner_steps: int = 1) -> Array:
    """Compute the limit of a full-batch outer loop from zero, with a small enough step size.

    Args:
        tasks (Tasks): The training tasks. Only their inputs and labels are used.
        method (str): "maml" descends the meta loss. "first_order" uses the validation gradient at
            the adapted weights. "reptile" moves towards the adapted weights, and ignores the
            validation samples. "joint" is least squares on all samples, with no inner loop.
        alpha_t (float): The inner step size. At 0 the update of "reptile" vanishes, so the result
            is its limit as `alpha_t` decreases to 0: least squares on the training samples.
        inner_steps (int, default 1): Gradient steps in the inner loop, from 1 to 10⁶.

    Returns:
        The weights ŵ, an array of shape (p,). All are infinite if the outer loop is unstable for
        every positive step size, or if the inner loop overflows.

    Raises:
        TypeError: `alpha_t` or `inner_steps` is not a number.
        ValueError: `method` is unknown, `alpha_t` or `inner_steps` is out of range, the data are
            not finite, the inputs that `method` fits are rank-deficient, or several inner steps
            make the limit too ill-conditioned for float64.
    """
    inner_steps, alpha_t = _check_learner(method, inner_steps), check_step("alpha_t", alpha_t)
    data = {name: check_array(name, getattr(tasks, name)) for name in ("X_t", "y_t", "X_v", "y_v")}
    names = {"joint": ["X_t", "X_v"], "reptile": ["X_t"]}.get(method, ["X_v"])
    X = np.vstack([_stack_samples(data[name]) for name in names])
    if (rank := np.linalg.matrix_rank(X)) < min(X.shape):
        raise ValueError(
            f"method {method!r} needs the samples of {' and '.join(names)} to have rank "
            f"{min(X.shape)}, not {rank}; remove linearly dependent features or samples"
        )
    return _compute_limit(replace(tasks, **data), method, alpha_t, inner_steps)


def _check_learner(method: str, inner_steps: int) -> int:
    """Validate `method`, and return `inner_steps` as an int."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}")
    return check_int("inner_steps", inner_steps, 1, MAX_INNER_STEPS)


@np.errstate(over="ignore", invalid="ignore")  # an inner loop that overflows has diverged
def _compute_limit(tasks: Tasks, method: str, alpha_t: float, inner_steps: int) -> Array:
    """Implement `fit_learner` for finite, full-rank data, without the cost of the rank check."""
    X_t, y_t, X_v, y_v = tasks.X_t, tasks.y_t, tasks.X_v, tasks.y_v
    step, diverged = alpha_t / X_t.shape[-1], np.full(X_t.shape[1], np.inf)
    if method == "joint":
        X = _stack_samples(np.concatenate([X_t, X_v], axis=-1))
        return solve_normal_equations(X, np.hstack([y_t, y_v]).ravel())
    if method == "reptile":
        w = _fit_reptile(X_t, y_t, step, inner_steps)
    else:
        overlap = step * X_v.mT @ _compute_gain(X_t, step, inner_steps)
        V = _stack_samples(X_v)
        B = V - (overlap @ X_t.mT).reshape(V.shape)
        gamma = (y_v - predict_labels(overlap.mT, y_t)).ravel()
        if not np.isfinite(B).all():
            return diverged
        if method == "maml":
            w, _, _, singular_values = np.linalg.lstsq(B, gamma)
            _check_condition_number(singular_values, inner_steps, np.abs(V).max())
        else:
            w = _solve_outer_loop(B, V, gamma, inner_steps, np.abs(V).max() ** 2)
    return w if w is not None and np.isfinite(w).all() else diverged


def _fit_reptile(X_t: Array, y_t: Array, step: float, inner_steps: int) -> Array | None:
    """Return the limit of Reptile, or None if it diverges. `_compute_gain` defines S."""
    if step < 0:  # S is negative definite.
        return None
    B, gamma = _stack_samples(X_t), y_t.ravel()
    if inner_steps == 1 or B.shape[1] >= B.shape[0]:
        # S cancels from the limit, and the loop is stable if and only if S/a is positive definite.
        is_stable = inner_steps % 2 == 1 or step * np.linalg.eigvalsh(X_t.mT @ X_t).max() < 2
        return solve_normal_equations(B, gamma) if is_stable else None
    D = _stack_samples(_compute_gain(X_t, step, inner_steps))
    return _solve_outer_loop(B, D, gamma, inner_steps, scale=0)


def _solve_outer_loop(
    B: Array, D: Array, gamma: Array, inner_steps: int, scale: float
) -> Array | None:
    """Return the limit of w ← w + β Dᵀ(γ − Bw), or None if it diverges for every β > 0."""
    is_wide = B.shape[1] > B.shape[0]
    C = B @ D.T if is_wide else D.T @ B
    if not np.isfinite(C).all():
        return None
    eigenvalues = np.linalg.eigvals(C)
    min_real_part, magnitudes = eigenvalues.real.min(), np.abs(eigenvalues)
    # A real part below the rounding error proves divergence, whatever the condition number.
    if min_real_part >= -max(magnitudes.max(), scale) / MAX_CONDITION_NUMBER:
        _check_condition_number(magnitudes, inner_steps, scale)
    if min_real_part <= 0:
        return None
    return D.T @ np.linalg.solve(C, gamma) if is_wide else np.linalg.solve(C, D.T @ gamma)


def _compute_gain(X: Array, step: float, inner_steps: int) -> Array:
    """Return XS/a, where the inner loop maps w to w + XS(y − Xᵀw), for each task.

    S/a = Σ_{j<k} (I − aXᵀX)^j for a = `step` and k = `inner_steps`, which is defined at a = 0 too.
    The sum is built by repeated doubling, from the smaller of XᵀX and XXᵀ.
    """
    if inner_steps == 1:
        return X
    _, p, n_t = X.shape
    identity = np.eye(min(p, n_t))
    factor = identity - step * (X @ X.mT if p < n_t else X.mT @ X)
    total, power = identity, factor
    for bit in f"{inner_steps:b}"[1:]:
        total, power = total + power @ total, power @ power
        if bit == "1":
            total, power = total + power, power @ factor
    return total @ X if p < n_t else X @ total


def _stack_samples(X: Array) -> Array:
    """Reshape X from (m, p, n) to (m·n, p), with one row for each sample."""
    return X.mT.reshape(-1, X.shape[1])


def _check_condition_number(spectrum: Array, inner_steps: int, scale: float) -> None:
    """Raise if min(`spectrum`) is negligible. `scale` is the size of terms that cancelled in it."""
    if inner_steps > 1 and spectrum.min() < max(spectrum.max(), scale) / MAX_CONDITION_NUMBER:
        raise ValueError(
            f"with inner_steps = {inner_steps}, the outer loop's condition number exceeds "
            f"{MAX_CONDITION_NUMBER:g}, so float64 cannot resolve its limit; "
            "reduce inner_steps or the magnitude of alpha_t"
        )


def _draw_reduced_tasks(setting: Setting, rng: np.random.Generator) -> Tasks:
    """Draw tasks, rotated so that all inputs are zero after feature s + m·(n_t + n_v).

    Those features are dropped. The rotation fixes the first s features, so it changes no method's
    model error.
    """
    m, n_t, s = setting.m, setting.n_t, setting.s
    sample_count = m * (n_t + setting.n_v)
    if setting.p <= s + sample_count:
        return draw_tasks(setting, seed=rng)
    setting.require_memory(sample_count * (s + sample_count), "m", "n_t", "n_v", "s")
    tasks = draw_tasks(setting.but(p=s), seed=rng)
    factor = draw_wishart_factor(rng, (), sample_count, setting.p - s)
    other_features = factor.reshape(m, -1, sample_count).mT
    return replace(
        tasks,
        w0=np.pad(tasks.w0, (0, sample_count)),
        truths=np.pad(tasks.truths, [(0, 0), (0, sample_count)]),
        X_t=np.hstack([tasks.X_t, other_features[..., :n_t]]),
        X_v=np.hstack([tasks.X_v, other_features[..., n_t:]]),
    )
