"""What every regression's sweep shares: its start, its jumps between modes, and its results."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from srai_ppl.densities.base import Stats, Values
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.mixed import GroupMarginal
from srai_ppl.densities.linear.peaks import Peaks, top_modes
from srai_ppl.densities.linear.several_peaks import SeveralPeaks
from srai_ppl.densities.linear.split_levels import Levels, Position
from srai_ppl.densities.linear.working import ApproximateMarginal
from srai_ppl.errors import NotApplicable
from srai_ppl.model.priors.log_priors import FLAT, KIND, NORMAL
from srai_ppl.samplers.gibbs.regression.nesting import find_nests
from srai_ppl.samplers.gibbs.regression.state import Chain
from srai_ppl.samplers.jumps import carry, frames_of
from srai_ppl.samplers.kernel import MarkovKernel
from srai_ppl.samplers.metropolis import accepts

MOST_RATIO = 1e14  # of a factor's variance to a level's error variance


class RegressionSweep(MarkovKernel):
    """A family adds `advance`, which fills `out` with the point after every `thin` sweeps."""

    tune = 300
    levels: Sequence[Levels] = ()  # those that jump between their own modes

    def __init__(self, density: LinearDensity, seeks_modes: bool = True) -> None:
        self.density, self.coordinates = density, density.coordinates
        self.peaks = top_modes(density) if seeks_modes else None
        fixed, groups = density.compiled().data
        if not self.coordinates.scales:
            table, codes = np.zeros((1, 5), np.int64), np.zeros((1, 0), np.uint32)
            groups = groups._replace(table=table, codes=codes, lkj=np.ones(1))
        self.fixed, self.groups = fixed, groups
        self.nests = find_nests(self.coordinates.cells.factors)
        self.top = (
            self.coordinates.effect_axes[0].start
            if self.coordinates.scales
            else self.coordinates.size
        )
        self.jumps = self.peaks is not None and (
            len(self.peaks.modes) > 1 or isinstance(self.peaks.target, SeveralPeaks)
        )
        self.frames = frames_of(self.peaks.modes) if self.peaks and self.jumps else ()

    def advance(
        self, rng: np.random.Generator, state: Any, out: np.ndarray, thin: int, tuning: bool
    ) -> None:
        raise NotImplementedError

    def init(self, rng: np.random.Generator, start: Values | None) -> Any:
        return SimpleNamespace(chain=self.first_chain(rng, start))

    def first_chain(self, rng: np.random.Generator, start: Values | None) -> Chain:
        values = self._dispersed(rng) | {name: v[None] for name, v in (start or {}).items()}
        point = self._point(values)
        return Chain(point, self._eta(point), np.ones(self.top))

    def _dispersed(self, rng: np.random.Generator) -> Values:
        coordinates = self.coordinates
        if self.peaks is None:
            starts = self.density.starts()
            point = starts[rng.integers(len(starts))].copy()
            point[: self.top] += rng.uniform(-1, 1, self.top)
            point[coordinates.width : coordinates.fixed_size] = coordinates.start[
                coordinates.width : coordinates.fixed_size
            ]
            return coordinates.constrain(point[None])
        mode = self.peaks.modes[rng.integers(len(self.peaks.modes))]
        step = mode.root @ rng.uniform(-2, 2, len(mode.point))
        # Along a flat direction the curvature at the mode says little about how far to go.
        floor = mode.value - 3 * len(step)
        for _ in range(60):
            if self.peaks.target.log_density((mode.point + step)[None])[0] > floor:
                break
            step /= 2
        return self.peaks.target.complete(rng, (mode.point + step)[None])[0]

    def run(
        self, rng: np.random.Generator, state: Any, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        out = np.empty((draws, self.coordinates.size))
        if not (self.jumps or self.levels):
            self.advance(rng, state, out, thin, tuning)
            return out, {}
        for row in out[:, None]:
            for _ in range(thin):
                if self.peaks and self.jumps:
                    self._jump(rng, self.peaks, state.chain)
                if self.levels:
                    self._jump_by_level(rng, state.chain)
                self.advance(rng, state, row, 1, tuning)
        return out, {}

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        coordinates = self.coordinates
        values = coordinates.fixed_values(rows)
        for index, scales in enumerate(coordinates.scales):
            sds, roots, _ = scales.read(rows[:, coordinates.scale_axes[index]])
            values |= scales.values(sds, roots, self._effects(rows)[index])
            ratios = (sds * coordinates.cells.unit / values.get("sigma", np.ones(1))[:, None]) ** 2
            if (
                np.median(ratios, axis=0) * coordinates.information[index].max(axis=1)
            ).max() > MOST_RATIO:
                raise NotApplicable(
                    f"the effects of {scales.factor.name} are over ten million times their errors, "
                    "so rounding would spoil its conditionals"
                )
        return values

    def _effects(self, points: np.ndarray) -> list[np.ndarray]:
        """Views of each factor's effects, shaped (points, levels, terms)."""
        pairs = zip(self.coordinates.cells.factors, self.coordinates.effect_axes, strict=True)
        return [points[:, axes].reshape(len(points), len(f.terms), -1).mT for f, axes in pairs]

    def _point(self, values: Values) -> np.ndarray:
        point = self.coordinates.unconstrain(values)
        for scales, effects in zip(self.coordinates.scales, self._effects(point), strict=True):
            effects[:] = scales.natural(values).effects
        return point[0]

    def _eta(self, point: np.ndarray) -> np.ndarray:
        eta, groups = point[: self.coordinates.width] @ self.fixed.columns, self.groups
        for index, effects in enumerate(self._effects(point[None])):
            for term, effect in enumerate(effects[0].T, groups.table[index, 2]):
                eta += groups.columns[term] * effect[groups.codes[index]]
        return eta

    def _correction(self, peaks: Peaks, point: np.ndarray) -> float:
        """What the target's `complete` would have returned, had it drawn this point."""
        target, fixed = peaks.target, point[None, : self.coordinates.fixed_size].copy()
        if isinstance(target, ApproximateMarginal | SeveralPeaks):
            return target.correction(fixed, self._effects(point[None]))[0]
        return target.stand_in.correction(fixed)[0] if isinstance(target, GroupMarginal) else 0.0

    def _jump(self, rng: np.random.Generator, peaks: Peaks, chain: Chain) -> None:
        """Propose the point that lies to one mode as the chain does to another."""
        old, new = rng.integers(len(peaks.modes), size=2)
        if old == new and not isinstance(peaks.target, SeveralPeaks):
            return
        here = chain.point[peaks.axes]
        there, log_jacobian = carry(here, *self.frames, old, new)
        with np.errstate(all="ignore"):
            log_p, log_p_new = peaks.target.log_density(np.stack([here, there]))
            if not np.isfinite(log_p_new):
                return
            log_p += self._correction(peaks, chain.point)
            values, corrections = peaks.target.complete(rng, there[None])
        if accepts(rng, log_p_new + corrections[0], log_p, log_jacobian):
            chain.point[:] = self._point(values)
            chain.eta[:] = self._eta(chain.point)

    @np.errstate(all="ignore")
    def _jump_by_level(self, rng: np.random.Generator, chain: Chain) -> None:
        coordinates, points, roots = self.coordinates, chain.point[None], []
        for scales, axes in zip(coordinates.scales, coordinates.scale_axes, strict=True):
            (sds,), (root,), _ = scales.read(points[:, axes])
            roots.append(sds[:, None] * root)
        fixed, effects = chain.point[: coordinates.fixed_size], self._effects(points)
        at = Position.of(coordinates, fixed, [each[0] for each in effects], roots, chain.eta)
        for levels in self.levels:
            levels.jump(rng, at)

    def block_cost(self) -> float:
        """Rough seconds for the Gaussian blocks of one sweep, with any jump."""
        (width, count), (levels, terms) = self.fixed.columns.shape, self.groups.table.T[:2]
        by_row = count * (1 + 0.6 * width + 2 * terms)
        by_level = levels * terms * (20 * terms**3 + width**2 / 5)
        jump = 3e-4 + 2 * self.peaks.target.cost if self.peaks and self.jumps else 0
        jump += len(self.levels) * (1.5e-4 + 1e-7 * count)
        return 1e-9 * float((3000 * (1 + terms**2) + width**3 / 5 + by_row + by_level).sum()) + jump

    def scale_names(self, index: int) -> str:
        factor = self.coordinates.cells.factors[index]
        name = factor.name
        return f"{name}_sd, {name}_corr" if factor.is_correlated else f"{name}_sd"

    def coefficient_names(self) -> list[str]:
        model = self.coordinates.model
        names = ["beta"] if model.terms else []
        return [*names, "the first cutpoint"] if model.has_cutpoints else names

    def block_lines(self) -> list[str]:
        """The plan of the Gaussian blocks."""
        lines, names, prior = [], self.coefficient_names(), self.coordinates.prior
        ordinal = self.coordinates.model.has_cutpoints
        signed = np.vstack([prior.rows, prior.extra_rows]) if ordinal else prior.rows
        if not np.isin(signed[:, KIND], [FLAT, NORMAL]).all():
            lines.append(
                "latent precisions that make each prior Normal: Gamma for Student's t and Cauchy, "
                "inverse Gaussian for Laplace, Pólya-Gamma for the logistic"
            )
        for index, factor in enumerate(self.coordinates.cells.factors):
            effect = f"{factor.name}_effect"
            lines.append(f"{self.scale_names(index)}: slice steps, with {effect} integrated out")
            lines.append(f"{', '.join([*names, effect])}: one joint Normal")
        if names and not self.coordinates.scales:
            lines.append(f"{', '.join(names)}: Normal")
        return lines

    def other_lines(self) -> list[str]:
        """The plan of the moves between nested factors and between modes."""
        names = [factor.name for factor in self.coordinates.cells.factors]
        lines = [
            f"{names[outer]}_effect against {names[nested]}_effect: a Normal shift that keeps "
            f"their sum, and a non-centred slice step for {names[outer]}_sd"
            for outer, nested in np.unique(self.nests.table[:, [0, 2]], axis=0)
        ]
        if self.levels:
            lines.append("each level: a Metropolis jump to fit one of its rows")
        return [*lines, "everything: a Metropolis jump between the modes"] if self.jumps else lines
