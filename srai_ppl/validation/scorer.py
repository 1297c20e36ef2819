"""What cross-validation and the predictive checks need of a fit, whatever its model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.densities.base import Density, Values
from srai_ppl.frontends.restored import restored_model
from srai_ppl.results.draws import flat_draws
from srai_ppl.validation.folds import Folds

type Scores = Callable[[Values], np.ndarray]


@dataclass(frozen=True, eq=False)
class Response:
    """What the fitted rows observed.

    Attributes:
        name: As the model calls it.
        y: A value for each row, or a count for each row and category.
        weights: How many observations each row stands for.
        is_probability: Whether each row's likelihood is a probability, and not a density.
        trials: Of which y counts the successes, if it does.
        levels: The label of each value of y, or of each column, if the response has levels.
        intervals: If any row is censored, the ends between which each one lies, shaped (rows, 2).
    """

    name: str
    y: np.ndarray
    weights: np.ndarray
    is_probability: np.ndarray
    trials: np.ndarray | None = None
    levels: list[Any] | None = None
    intervals: np.ndarray | None = None


class Scorer(ABC):
    """A fit with its rows. `values` are the fit's draws or a refit's, each shaped (m, ...).

    Attributes:
        refits_every_fold: Whether the draws say nothing of what a fold's absence would change.
        highest_k: The Pareto k above which a fold is worth a refit.
    """

    response: Response
    refits_every_fold = False
    highest_k = 0.7

    def __init__(self, fit: xr.DataTree, model: Any = None) -> None:
        self.fit, self.draws, self._model = fit, flat_draws(fit), model

    @property
    def count(self) -> int:
        """Of the draws."""
        return len(next(iter(self.draws.values())))

    def thinned(self, least: int) -> Values:
        """Evenly spaced draws: at least that many, or else all."""
        return {name: draws[:: max(1, self.count // least)] for name, draws in self.draws.items()}

    @cached_property
    def model(self) -> Any:
        """The model that was fitted. It raises `NotApplicable` if the fit can't say."""
        return restored_model(self.fit) if self._model is None else self._model

    @cached_property
    def density(self) -> Density:
        return self.model.density

    @abstractmethod
    def log_likelihood(self, values: Values, rows: np.ndarray) -> np.ndarray:
        """Of one observation in each of these rows, shaped (m, rows)."""

    @abstractmethod
    def replicate(self, rng: np.random.Generator, values: Values, rows: np.ndarray) -> np.ndarray:
        """A new response for each of these rows, shaped (m, rows, ...)."""

    @abstractmethod
    def without(self, fold: Folds) -> Any:
        """The model of the other rows, under the priors that are in force for all of them."""

    def left_out(self, folds: Folds) -> Scores:
        """log p(fold | values), shaped (m, folds), averaged over effects that only it informs."""
        return lambda values: folds.total(self.log_likelihood(values, folds.rows))

    def width(self, folds: Folds) -> int:
        """About how many numbers `left_out` holds for each draw."""
        return len(folds.rows)

    def closed_form(self, fold: Folds, rng: np.random.Generator) -> float | None:
        """log p(fold | the other rows), if that needs no new draws."""
        return None

    def column(self, name: str) -> Any:
        """The fitted rows of one of the user's columns, or None if it isn't known."""
        return None

    def on_original_scale(self) -> tuple[Response, np.ndarray]:
        """The response before any transform in the formula, and each row's log Jacobian."""
        return self.response, np.zeros(len(self.response.y))
