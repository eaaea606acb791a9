"""Fitting many independently seeded copies of an arbitrary estimator."""

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from copy import deepcopy
from numbers import Number
from threading import RLock
from typing import Any

import numpy as np

from lib.progress import track_progress
from lib.validation import Array, check_int, check_vector

# ruff: noqa: NPY002

PROGRESS_DELAY = 2  # seconds
_GLOBAL_RNG_LOCK = RLock()


def fit_and_predict_values(model: Any, X: Any, y: Any, X_test: Any) -> Array:
    """Fit the regressor `model`, and return its validated predictions for `X_test`."""
    model.fit(X, y)
    if not hasattr(model, "predict"):  # a meta-estimator's depends on its fitted parts
        _check_methods(model)
    return check_vector("estimator.predict(X_test)", model.predict(X_test), X_test=X_test.shape[0])


class Refitter:
    """Holds an unfitted template of an estimator, and fits a copy of it in each round.

    Attributes:
        n_jobs: The number of joblib workers.
        template: The unfitted estimator.
        unseeded: The objects in `template` whose `random_state` is None.
        is_sklearn: Whether the estimator follows scikit-learn's API for parameters.
        is_builtin: Whether it consists of scikit-learn's own estimators and scalar parameters, so
            that it cannot select a column by name or run other code.
        uses_global_rngs: Whether a fit draws from the global generators. None before the first.
    """

    def __init__(self, estimator: Any, n_jobs: int | None) -> None:
        from sklearn.base import BaseEstimator, clone

        # A meta-estimator such as StackingRegressor exposes its class's predict only once fitted.
        _check_methods(estimator, type(estimator))
        self.is_sklearn = isinstance(estimator, BaseEstimator)
        self.n_jobs = None if n_jobs is None else check_int("n_jobs", n_jobs, -1024, 1024)
        if n_jobs == 0:
            raise ValueError("n_jobs cannot be 0: use 1 for one process, or -1 for every core")
        # The memo lists every nested object. get_params omits a splitter's or a grid's contents.
        memo: dict[int, Any] = {}
        self.template = deepcopy(clone(estimator) if self.is_sklearn else estimator, memo)
        objects = (part for part in memo.values() if hasattr(part, "__dict__"))
        self.unseeded = [part for part in objects if vars(part).get("random_state", 0) is None]
        self.is_builtin = self.is_sklearn and all(
            isinstance(part, Number | str | None)
            or (type(part).__module__.startswith("sklearn.") and hasattr(part, "fit"))
            for name, part in {"": self.template, **self.template.get_params()}.items()
            if not name.endswith("steps")
        )
        self.uses_global_rngs: bool | None = None

    def run_rounds(
        self, function: Callable, datasets: Iterable, rounds: int, rng: np.random.Generator
    ) -> list:
        """Return `function(model, *dataset)` for each of the `rounds` tuples in `datasets`.

        A tuple starts with X, y and X_test, and `model` is a seeded copy of `template`.
        Every seed is drawn here and none in the workers, so `n_jobs` does not affect the result.
        """
        from joblib import Parallel, delayed
        from sklearn import get_config

        seeds = rng.integers(2**32, size=(rounds, len(self.unseeded)))
        # Drawing from a copy of `rng` leaves its stream to `datasets`.
        global_seeds = np.random.SeedSequence(deepcopy(rng).integers(2**63)).generate_state(rounds)
        pairs = zip(datasets, np.column_stack([global_seeds, seeds]).tolist(), strict=True)
        job, config = delayed(self._run_round), get_config()  # workers do not inherit `config`
        jobs = (job(function, config, *pair) for pair in pairs)
        # The bar counts dispatched jobs, since not every backend can stream its results.
        progress = track_progress(jobs, total=rounds, unit="fit", delay=PROGRESS_DELAY)
        return Parallel(self.n_jobs)(progress)

    @contextmanager
    def seed_model(self, seed: int, *part_seeds: int) -> Iterator[Any]:
        """Seed the global generators, and yield a copy of `template` with `part_seeds` set.

        Threads share the global generators, and nested worker processes do not inherit them. So
        the first fit runs under a lock and without nested workers. If it draws from those
        generators, every later fit runs that way too.
        """
        memo: dict[int, Any] = {}
        model = deepcopy(self.template, memo)
        unseeded = [deepcopy(part, memo) for part in self.unseeded]
        for part, value in zip(unseeded, part_seeds, strict=True):
            # scikit-learn's conversion of an int to a generator takes as long as a small fit.
            state = np.random.RandomState(np.random.PCG64(value)) if self.is_builtin else value
            vars(part)["random_state"] = state
        with nullcontext() if self.uses_global_rngs is False else _lock_global_rngs():
            np.random.seed(seed)
            random.seed(seed)
            yield model
            if self.uses_global_rngs is None:
                first_draws = np.random.RandomState(seed).rand(), random.Random(seed).random()
                self.uses_global_rngs = (np.random.rand(), random.random()) != first_draws

    def _run_round(self, function: Callable, config: dict, dataset: tuple, seeds: list) -> Any:
        from sklearn import config_context

        # The first fit that succeeds sets `uses_global_rngs`, and validates the parameters for all.
        if self.is_sklearn and self.uses_global_rngs is not None:
            is_finite = self.is_builtin and all(map(_is_finite_array, (dataset[0], dataset[2])))
            config = config | {"skip_parameter_validation": True, "assume_finite": is_finite}
        with config_context(**config), self.seed_model(*seeds) as model:
            return function(model, *dataset)


@contextmanager
def _lock_global_rngs() -> Iterator[None]:
    from joblib import parallel_config

    with _GLOBAL_RNG_LOCK, parallel_config(backend="sequential"):
        yield


@contextmanager
def preserve_global_rngs() -> Iterator[None]:
    """Restore the state of NumPy's and Python's global generators on exit."""
    with ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        stack.callback(random.setstate, random.getstate())
        yield


def _is_finite_array(table: Any) -> bool:
    is_numeric = isinstance(table, np.ndarray) and table.dtype.kind in "fiub"
    return is_numeric and bool(np.isfinite(table).all())


def _check_methods(estimator: Any, fallback: type | None = None) -> None:
    """Raise unless `estimator` is an instance, and it or `fallback` has each of fit and predict."""
    if isinstance(estimator, type) or not all(
        callable(getattr(estimator, name, getattr(fallback, name, None)))
        for name in ("fit", "predict")
    ):
        raise TypeError(f"estimator must be an object with fit and predict, not {estimator!r}")
