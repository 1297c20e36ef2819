"""A model's variables on their natural scale, where users and full conditionals see them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.transforms import SimplexTransform
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors

from srai_ppl.densities.base import Values
from srai_ppl.densities.pymc.functions import Data, GraphFunction, Interpreted, is_dense
from srai_ppl.densities.pymc.links import Tracer
from srai_ppl.densities.pymc.memo import Memo
from srai_ppl.densities.pymc.packing import Packing, tensor


class _Snapshot(dict[Any, np.ndarray]):
    """A shared array that only a custom density or transform holds is read when first met."""

    def __missing__(self, variable: Any) -> np.ndarray:
        return self.setdefault(variable, np.asarray(variable.get_value()))


def shared_values(model: Any) -> Data:
    """A snapshot of `pm.Data`, the lengths of dimensions and any other shared array."""
    observations = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    graphs = [*model.named_vars.values(), *model.dim_lengths.values(), *observations]
    return _Snapshot(
        (variable, np.asarray(variable.get_value()))
        for variable in ancestors(graphs)
        if isinstance(variable, SharedVariable) and is_dense(variable)
    )


def holders(model: Any, name: str, observed: np.ndarray, constants: Values) -> list[Any]:
    """The `pm.Data` that an observed variable merely copies, if there is one."""
    return [
        variable
        for variable in ancestors([model.rvs_to_values[model[name]]])
        if variable.name in constants and np.array_equal(constants[variable.name], observed)
    ]


class NaturalModel:
    """The joint density as terms, one for each variable and potential, without Jacobians.

    Observed values are inputs here, so that other data can stand in for them.
    """

    def __init__(self, model: Any, memo: Memo, shared: Data, start: Sequence[np.ndarray]) -> None:
        self.model, self.memo = model, memo
        self.symbols = memo.get("symbols", lambda: {v: v.type(v.name) for v in model.basic_RVs})
        free = {rv.name: self.symbols[rv] for rv in model.free_RVs}
        self.packing = Packing(free, [value.shape for value in start])
        self.start = self.packing.join(dict(zip(free, start, strict=True)))
        observations = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        found = memo.get("observed", lambda: Interpreted([], observations))(shared)
        self.observed = {rv.name: v for rv, v in zip(model.observed_RVs, found, strict=True)}
        self.data = _Snapshot({**shared, **{self.symbol(n): v for n, v in self.observed.items()}})
        self.constants = {v.name: shared[v] for v in model.data_vars if v in shared}

    def symbol(self, name: str) -> Any:
        return self.symbols[self.model[name]]

    def given(self, graphs: Sequence[Any]) -> list[Any]:
        """The model's expressions as functions of natural values."""
        return replace_rvs_by_values(list(graphs), rvs_to_values=self.symbols)

    def remember[T](self, key: Hashable, build: Callable[[], T]) -> T:
        return self.memo.get((key, *self.packing.shapes.values()), build)

    def function(self, key: Hashable, outputs: Callable[[], Sequence[Any]]) -> GraphFunction:
        """A function of the packed natural values, built once for each key."""
        return self.remember(key, lambda: GraphFunction(self.memo, self.packing, outputs()))

    def holders(self, name: str) -> list[Any]:
        return holders(self.model, name, self.observed[name], self.constants)

    def data_with(self, observed: Mapping[str, Any]) -> Data:
        """The data, with these values for observed variables."""
        data = _Snapshot(self.data)
        for name, value in observed.items():
            for variable in (self.symbol(name), *self.holders(name)):
                data[variable] = np.asarray(value, dtype=variable.dtype)
        return data

    def forward(self, name: str) -> Any:
        """A free variable on its unconstrained scale."""
        transform, symbol = self.model.rvs_to_transforms[self.model[name]], self.symbol(name)
        if transform is None:
            return symbol
        return self.given([transform.forward(symbol, *self.model[name].owner.inputs)])[0]

    @property
    def restricted(self) -> list[str]:
        """Variables whose transform may narrow their support, as `ordered` does."""
        return self.memo.get("restricted", self._find_restricted)

    def _find_restricted(self) -> list[str]:
        names = []
        for rv in self.model.free_RVs:
            transform = self.model.rvs_to_transforms[rv]
            default = _default_transform(rv.owner.op, rv)
            alike = type(transform) is type(default) and (
                getattr(transform, "args_fn", None) is getattr(default, "args_fn", None)
                or transform.args_fn.__qualname__ == default.args_fn.__qualname__
            )
            if transform is not None and not alike:
                tracer = Tracer(self.symbols[rv], self.packing.shapes[rv.name])
                link = tracer.link(self.forward(rv.name))
                names += [rv.name] if link and link.linear is None else []
        return names

    def outside(self, name: str) -> Any:
        """Whether a restricted variable lies where its transform can't reach."""
        return pt.isnan(tensor(self.forward(name))).any()

    @property
    def terms(self) -> dict[str, Any]:
        """Each variable's and each potential's pointwise log density."""
        return self.memo.get("terms", self._build_terms)

    def _build_terms(self) -> dict[str, Any]:
        model = self.model
        logps = transformed_conditional_logp(
            model.basic_RVs,
            rvs_to_values=self.symbols,
            rvs_to_transforms=dict.fromkeys(model.basic_RVs),
        )
        names = [variable.name for variable in model.basic_RVs + model.potentials]
        terms = dict(zip(names, map(tensor, logps + self.given(model.potentials)), strict=True))
        for name in self.restricted:
            terms[name] = pt.switch(self.outside(name), -np.inf, terms[name])
        for rv in model.free_RVs:  # PyMC leaves it to the transform that shares add up to one
            if isinstance(model.rvs_to_transforms[rv], SimplexTransform):
                total = tensor(self.symbols[rv]).sum(axis=-1)
                terms[rv.name] = pt.switch(abs(total - 1) < 1e-8, terms[rv.name], -np.inf)
        return terms

    def pointwise(self, names: Sequence[str], values: Values) -> Values:
        """These terms at each of the values."""
        if not names:
            return {}
        function = self.function(("terms", *names), lambda: [self.terms[name] for name in names])
        found = function.evaluate(self.data, self.packing.join(values))
        return dict(zip(names, found, strict=True))

    @property
    def totals(self) -> GraphFunction:
        """The sum of each term, in the order of `terms`."""
        return self.function("totals", lambda: [pt.stack([t.sum() for t in self.terms.values()])])

    def impossible(self, vector: np.ndarray) -> list[str]:
        """The terms that give these natural values no density."""
        totals = self.totals.interpret(self.data, vector)[0]
        return [name for name, total in zip(self.terms, totals, strict=True) if not total > -np.inf]

    def complete(self, vectors: np.ndarray, names: Sequence[str]) -> Values:
        """The named free variables and deterministics at each packed vector."""
        values = self.packing.split(vectors)
        derived = [name for name in names if name not in values]
        if derived:
            function = self.function(
                ("derived", *derived), lambda: self.given([self.model[name] for name in derived])
            )
            values |= zip(derived, function.evaluate(self.data, vectors), strict=True)
        return {name: values[name] for name in names}
