"""Run one entry of a comparison, and keep what it said on the way, its failure included."""

import time
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import srai_ppl as sp
from srai_ppl.alerts import collected_warnings
from srai_ppl.errors import ConvergenceWarning, DataError
from srai_ppl.execution.seeds import Seed, seed_sequence
from srai_ppl.results.columns import as_draws
from srai_ppl.results.draws import SAMPLE_DIMS

FREQUENTIST = ("mle", "bootstrap")


@dataclass
class Run:
    """What one method gave. `draws` and `intervals` hold only what is compared."""

    name: str
    method: Any = field(repr=False)
    tree: xr.DataTree | None = None
    error: Exception | None = None
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)  # about the model, whatever the method
    seconds: float = np.nan
    draws: xr.Dataset | None = None
    intervals: pd.DataFrame = field(default_factory=pd.DataFrame)
    log_densities: np.ndarray | None = field(default=None, repr=False)  # by chain and draw

    @property
    def failure(self) -> str:
        return "" if self.error is None else f"{type(self.error).__name__}: {self.error}"

    @property
    def frequentist(self) -> bool:
        return is_frequentist(self.method)

    @property
    def attrs(self) -> Mapping[str, Any]:
        return {} if self.tree is None else self.tree.attrs

    @property
    def posterior(self) -> xr.Dataset:
        assert self.tree is not None
        return self.tree["posterior"].to_dataset()

    @property
    def divergences(self) -> float:
        if self.tree is None or "diverging" not in self.tree.get("sample_stats", ()):
            return np.nan
        return float(self.tree["sample_stats"]["diverging"].sum())

    def attempt[T](self, action: Callable[[], T]) -> T | None:
        """`action()`, or None if it fails. Its failure and our own warnings are kept as text."""
        result = None
        with collected_warnings() as caught:
            try:
                result = action()
            except Exception as error:  # A user's sampler may raise anything; the others go on.
                self.error = error
        for warning in caught:
            kept = self.notes if isinstance(warning, ConvergenceWarning) else self.cautions
            kept.append(str(warning))
        return result


@dataclass(frozen=True)
class Runner:
    """The model, and the settings that every method shares."""

    model: Any
    entropy: int
    prob: float
    options: Mapping[str, Any]

    def run(self, name: str, method: Any, **changes: Any) -> Run:
        run = Run(name, method)
        start = time.perf_counter()
        run.tree = run.attempt(lambda: self._tree(run, changes))
        if run.tree is not None:
            measured = np.nan if is_finished(method) else time.perf_counter() - start
            if "posterior" in run.tree.children:
                measured = run.posterior.attrs.get("sampling_time", measured)
            run.seconds = float(run.attrs.get("seconds", measured))
        return run

    def _tree(self, run: Run, changes: Mapping[str, Any]) -> xr.DataTree:
        if is_finished(run.method):
            return finished_tree(run.method)
        # A seed of its own keeps each method independent of the rest, and of which others run.
        stream = [self.entropy, zlib.crc32(ascii(run.name).encode()), len(changes)]
        seed = int(np.random.default_rng(stream).integers(2**63))
        if not run.frequentist:
            return sp.fit(self.model, run.method, seed=seed, **{**self.options, **changes})
        if run.method == "bootstrap":
            return sp.bootstrap(self.model, seed=seed)
        return sp.estimate(self.model, prob=self.prob, seed=seed).idata


def entropy_of(seed: Seed) -> int:
    return int(seed_sequence(seed).generate_state(1, np.uint64)[0])


def is_frequentist(method: Any) -> bool:
    return isinstance(method, str) and method in FREQUENTIST


def is_finished(method: Any) -> bool:
    """Whether this is a set of draws, as opposed to a way of making them."""
    return isinstance(method, Mapping)


def finished_tree(draws: Mapping[Any, Any]) -> xr.DataTree:
    if isinstance(draws, xr.DataTree) and draws.children:
        if "posterior" not in draws.children:
            raise DataError(f"The draws have no posterior, only {', '.join(draws.children)}.")
        tree = draws
    else:
        tree = xr.DataTree.from_dict({"posterior": as_draws(draws)})
    if not set(SAMPLE_DIMS) <= set(tree["posterior"].dims):
        raise DataError("Finished draws need the dimensions chain and draw.")
    return tree
