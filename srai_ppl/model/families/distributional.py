"""Any family, with a linear predictor for some of its extra parameters too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srai_ppl.model.extras import Parameter
from srai_ppl.model.families.base import Family
from srai_ppl.model.families.distributional_loops import distributional_loops
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Rows
from srai_ppl.model.starts import Start

STEP = 1e-5
ROUGH_INFORMATION = {"logit": 0.2}  # of a row, about a parameter on its link's scale; otherwise 1


@dataclass(frozen=True)
class Distributional(Stacked):
    """The first block of η is the family's own, and each modelled parameter has one more.

    Attributes:
        base: The family, which sees each row's own parameters.
        modelled: The names of the parameters that have a predictor, in the family's order.
        scale: The unit of the first block: a rough standard error of its η in one row.
        rough: Every parameter's value on its link's scale, were it constant. Fits start there.
    """

    base: Family
    modelled: tuple[str, ...]
    scale: float = 1.0
    rough: tuple[float, ...] = ()

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.base.name

    @property
    def dtype(self) -> type:  # type: ignore[override]
        return self.base.dtype

    @property
    def limits(self) -> Mapping[str, str]:  # type: ignore[override]
        return self.base.limits

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        """Those that stay constant."""
        return tuple(each for each in self.base.parameters if each.name not in self.modelled)

    @property
    def varying(self) -> list[Parameter]:
        """The modelled parameters."""
        return [each for each in self.base.parameters if each.name in self.modelled]

    @property
    def predictors(self) -> int:
        return 1 + len(self.modelled)

    @property
    def units(self) -> np.ndarray:
        return np.array([self.scale] + [1.0] * len(self.modelled))

    @property
    def loops(self) -> RowLoops:
        links = tuple(self.base.link_codes.tolist())
        return distributional_loops(self.base.loops, self._blocks, links)

    @property
    def _blocks(self) -> tuple[int, ...]:
        """For each parameter of the family, its block of η, or 0 if it is constant."""
        names, modelled = self.base.parameter_names, self.modelled
        return tuple(1 + modelled.index(name) if name in modelled else 0 for name in names)

    def stack(self, rows: Rows, offsets: Sequence[np.ndarray]) -> Rows:
        offset = np.concatenate([offsets[0] / self.scale, *offsets[1:]])
        stacked = self.repeated(rows)._replace(offset=offset)
        self.blocks(stacked.precision)[1] = self.scale
        if len(rows.y):
            self.blocks(stacked.y)[1] = self.base.tallied_by(rows)
        return stacked

    def unstacked(
        self, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> tuple[np.ndarray, Rows, np.ndarray]:
        """The same arguments for the family's own methods, with `extra` by row."""
        blocks, constants = self.blocks(eta), iter(extra.T)
        each = [
            parameter.transform.constrain(blocks[k]) if k else next(constants)[:, None]
            for parameter, k in zip(self.base.parameters, self._blocks, strict=True)
        ]
        by_row = np.stack(np.broadcast_arrays(*each), axis=1)
        return self.scale * blocks[0], self._plain(rows), by_row

    def _plain(self, rows: Rows) -> Rows:
        first = self.first_block(rows)
        return first._replace(offset=self.scale * first.offset)

    def law(self, columns: Mapping[str, str]) -> str:
        return self.base.law(columns)

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        """`eta` lists the predictors, each in its own units."""
        import pymc as pm

        constants, inverses = iter(extras), {"log": pm.math.exp, "logit": pm.math.invlogit}
        each = [
            inverses.get(parameter.link, lambda same: same)(eta[k]) if k else next(constants)
            for parameter, k in zip(self.base.parameters, self._blocks, strict=True)
        ]
        self.base.observe(eta[0], each, data, y)

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return self.base.draw(rng, *self.unstacked(eta, rows, extra))

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return self.base.mean(*self.unstacked(eta, rows, extra))

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        plain = self._plain(rows)
        response, precision = self.base.working_data(plain)
        responses, precisions = [response / self.scale], [precision]
        for parameter, k, rough in zip(self.base.parameters, self._blocks, self.rough, strict=True):
            if k:
                offset = np.average(self.blocks(rows.offset)[k], weights=plain.weights)
                responses.append(np.full(len(response), rough - offset))
                precisions.append(plain.weights * ROUGH_INFORMATION.get(parameter.link, 1.0))
        return np.concatenate(responses), np.concatenate(precisions)

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.array(self.rough)[np.equal(self._blocks, 0)]

    @property
    def needs_positive_eta(self) -> bool:
        """That is, in the first block."""
        return self.base.needs_positive_eta

    def large_effect(self, rows: Rows) -> float:
        return self.base.large_effect(self._plain(rows)) / self.scale

    def starts(self, X: np.ndarray, rows: Rows) -> list[Start]:
        """The family's own, in each of which a modelled parameter starts level."""
        plain, is_constant = self._plain(rows), np.equal(self._blocks, 0)
        count, first = len(plain.y), X[: len(plain.y)] * self.scale
        return [
            Start(
                np.pad(own.trust, (0, len(X) - count), constant_values=1.0),
                own.free[is_constant],
                own.has_ties,
                np.append(0, (own.free - self.rough)[~is_constant]).repeat(count),
            )
            for own in self.base.starts(first[:, first.any(axis=0)], plain)
        ]

    def constants(self, rows: Rows) -> np.ndarray:
        own = self.base.constants(self._plain(rows))
        return np.pad(own, (0, len(rows.y) - len(own)))

    def row_order(self, rows: Rows) -> np.ndarray | None:
        """Rows with one tallied value go together."""
        return (
            np.argsort(self.blocks(rows.y)[1], kind="stable") if self.base.loops.tallied else None
        )

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """A probability's are where its slope keeps one sign. Other parameters have none."""
        ends = np.zeros((2, self.predictors, len(rows.y) // self.predictors), bool)
        ends[:, 0] = self.base.open_ends(self._plain(rows))
        for k, parameter in enumerate(self.varying, 1):
            if parameter.link == "logit":
                slopes = self.along_block(rows, k, np.array([-15.0, 15.0]))[1]
                ends[:, k] = (slopes < 0).all(axis=0), (slopes > 0).all(axis=0)
        return ends[0].ravel(), ends[1].ravel()

    def levels_off(self, rows: Rows, block: int) -> bool:
        """Whether the likelihood stays positive as a modelled parameter goes to either end."""
        if self.varying[block - 1].levels_off:
            return True
        totals = self.along_block(rows, block, np.array([-25.0, -20.0, 25.0, 20.0]))[0].sum(axis=1)
        return bool((np.abs(totals[::2] - totals[1::2]) < 0.5).any())

    def along_block(self, rows: Rows, block: int, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's ℓ and its slope, with one block at each value and the rest at a pooled fit."""
        eta = np.tile(self.working_data(rows)[0], (len(values), 1))
        self.blocks(eta)[0] = self.base.pooled_predictor(self._plain(rows)) / self.scale
        eta += rows.offset
        self.blocks(eta)[block] = values[:, None]
        pairs = zip(self.parameters, self.first_extras(rows, 1.0), strict=True)
        extra = np.tile([each.transform.constrain(free) for each, free in pairs], (len(eta), 1))
        found, slopes = self.derivatives(eta, rows, extra, slice(2))
        return self.blocks(found)[0], self.blocks(slopes)[block]

    def curvatures(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """The first block's own is exact, and the others are central differences of the slopes."""
        derivatives, count = self.loops.derivatives, self.predictors
        out = np.empty((count, count, len(eta) // count))
        out[0, 0] = self.blocks(derivatives(eta, rows, extra)[2])[0]
        for k in range(1, count):
            step = np.repeat(STEP * np.eye(count)[k], out.shape[2])
            up, down = (derivatives(eta + sign * step, rows, extra)[1] for sign in (1, -1))
            out[k] = out[:, k] = self.blocks(down - up) / (2 * STEP)
        return out
