"""A factor's effects with their covariance, and the same for other columns.

Results describe the formula's own columns, Z. Default priors and engines work on centred ones:
Z u = Z* u*, where u* = A u and Σ* = A Σ A'. The *centring* A has determinant ±1.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from srai_ppl.densities.base import Values
from srai_ppl.model.specification import is_centred


class Effects(NamedTuple):
    """Draws for one factor."""

    sds: np.ndarray  # (draws, terms)
    roots: np.ndarray  # (draws, terms, terms), with root @ root.T the correlations
    effects: np.ndarray  # (draws, levels, terms)

    @classmethod
    def read(cls, values: Values, name: str) -> "Effects":
        """From named values, with lower triangular roots."""
        sds, effects = values[f"{name}_sd"], values[f"{name}_effect"]
        count = effects.shape[2]
        roots = np.broadcast_to(np.eye(count), (len(sds), count, count))
        if sds.ndim == 1:  # the terms share it
            sds = sds[:, None].repeat(count, axis=1)
        elif count > 1:  # far from the origin, rounding can take a correlation just past ±1
            rounding = 2 * count * np.finfo(float).eps * np.eye(count)
            roots = np.linalg.cholesky(values[f"{name}_corr"] + rounding)
        return cls(sds, roots, effects)

    @property
    def covariance_roots(self) -> np.ndarray:
        return self.sds[:, :, None] * self.roots

    def named(self, name: str) -> Values:
        values = {f"{name}_sd": self.sds, f"{name}_effect": self.effects}
        if self.sds.shape[1] > 1:
            roots = np.ascontiguousarray(self.roots.transpose(1, 2, 0))  # the long axis inmost
            products = np.einsum("adm,bdm->abm", roots, roots).clip(-1, 1)
            values[f"{name}_corr"] = np.ascontiguousarray(products.transpose(2, 0, 1))
            np.einsum("mii->mi", values[f"{name}_corr"])[:] = 1
        return values

    def raw(self, centring: np.ndarray) -> "Effects":
        """From the centred columns to the formula's."""
        return self.mixed(np.linalg.inv(centring)) if is_centred(centring) else self

    def centred(self, centring: np.ndarray) -> "Effects":
        """From the formula's columns to the centred ones, with lower triangular roots."""
        if not is_centred(centring):
            return self
        sds, roots, effects = self.mixed(centring)
        roots = np.linalg.qr(roots.mT, mode="r").mT
        return Effects(sds, roots * np.sign(np.einsum("mii->mi", roots))[:, None], effects)

    def mixed(self, matrix: np.ndarray) -> "Effects":
        """Those of matrix @ effect, whose roots need not be triangular."""
        roots = np.tensordot(matrix, self.covariance_roots.transpose(1, 2, 0), 1)
        sds = np.hypot.reduce(roots, axis=1)
        effects = (self.effects.reshape(-1, len(matrix)) @ matrix.T).reshape(self.effects.shape)
        return Effects(sds.T.copy(), (roots / sds[:, None]).transpose(2, 0, 1), effects)


def centred_name(name: str, centring: np.ndarray) -> str:
    return f"{name}_centred" if is_centred(centring) else name


def centred_values(centrings: Mapping[str, np.ndarray], values: Values) -> Values:
    """The values, and beside them those of each factor's centred columns."""
    for name, centring in centrings.items():
        if is_centred(centring) and f"{name}_sd" in values:
            own = Effects.read(values, name).mixed(centring)
            values = values | own.named(centred_name(name, centring))
    return values
