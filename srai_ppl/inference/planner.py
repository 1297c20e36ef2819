"""Which engine runs, and why. `fit` follows the planner, and `explain` prints it.

Engines are ranked from what the density states of itself. Each then offers its designs, and a
design may refuse once a pilot run has measured how well it would do. Pilots count evaluations and
not seconds, so the same seed makes the same choice on any machine.
"""

from collections import deque

from srai_ppl.densities.base import FEW_IN_A_HIERARCHY, Density
from srai_ppl.densities.general import general_density
from srai_ppl.densities.run import Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.inference.designs import Attempt, Design
from srai_ppl.inference.engines import Method, applicable, engine_of, method_name
from srai_ppl.samplers.metric import MOST_DENSE


def ranking(density: Density) -> tuple[list[str], str]:
    """The samplers that `auto` tries if there is no closed form, and why that one comes first."""
    geometry = density.geometry()
    if geometry.left_to_nuts:
        return ["nuts"], geometry.left_to_nuts
    if geometry.has_independent_units:
        return ["gibbs", "metropolis", "nuts"], "its units are independent"
    if geometry.hard_to_approximate:
        return ["gibbs", "metropolis", "nuts"], geometry.hard_to_approximate
    if geometry.has_known_structure:
        return ["metropolis", "gibbs", "nuts"], ""
    if density.discrete:
        return ["gibbs", "pymc"], "it has discrete variables"
    if not density.differentiable:
        return ["metropolis", "pymc"], "its log density has no gradient"
    if geometry.heavy_modes > 1:
        order = ["gibbs", "metropolis"] if geometry.may_have_funnel else ["metropolis", "gibbs"]
        return order, "it has separated modes, which NUTS can't weigh"
    if geometry.is_simple:
        return ["metropolis", "nuts"], "it has few parameters and no hierarchy"
    if geometry.has_funnel:
        return ["gibbs", "nuts"], "its effects lie in a funnel, whose neck NUTS would miss"
    reason = "it is faster on a large or hierarchical model"
    if geometry.has_separated_modes:
        return ["nuts", "metropolis"], reason
    order = ["nuts"]
    if geometry.may_have_funnel and density.size <= FEW_IN_A_HIERARCHY:
        order.append("gibbs")
    if series := general_density(density).series:
        return ["metropolis", *order], f"it can standardise the series {series.name}"
    if density.size <= MOST_DENSE and density.known_modes():
        return ["metropolis", *order], "the curvature at its one mode can guide the proposals"
    return order, reason


class Planner:
    """Hands out attempts at one fit, best first, and keeps its reasons for passing any by."""

    def __init__(self, density: Density, method: Method, settings: Settings) -> None:
        self.density, self.settings, self.name = density, settings, method_name(method)
        methods: list[Method] = [method]
        self.ranking_note = ""
        if self.name == "auto":
            order, reason = ranking(density)
            methods = ["exact", *order]
            self.ranking_note = reason and f"{order[0]} ranks first, because {reason}."
        self.waiting = deque(map(engine_of, methods))
        self.engine = self.waiting[0]  # of the latest attempt
        self.refusals: dict[str, str] = {}  # by engine
        self.notes: list[str] = []  # on the designs of this engine that refused
        self._designs: deque[Design] = deque()

    def next_attempt(self) -> Attempt | None:
        """None when every design of every engine has been tried."""
        while self._designs or self.waiting:
            if not self._designs:
                self._begin_next_engine()
                continue
            design = self._designs.popleft()
            try:
                attempt = design.prepare()
            except NotApplicable as reason:
                self.notes.append(f"Not {design.name}, because {reason}.")
                if not self._designs:
                    self.abandon_engine(reason)
                continue
            if attempt.retry:
                self._designs.appendleft(attempt.retry)
            return attempt
        return None

    def _begin_next_engine(self) -> None:
        self.engine, self.notes = self.waiting.popleft(), []
        try:
            for need in self.engine.needs:
                need(self.density)
            self._designs.extend(self.engine.designs(self.density, self.settings))
        except NotApplicable as reason:
            self.abandon_engine(reason)

    def abandon_engine(self, reason: NotApplicable) -> None:
        """An engine may also find that it can't take the model only once it runs."""
        self.refusals[self.engine.name] = str(reason).rstrip(".")
        self._designs.clear()

    def why_none(self) -> tuple[str, str]:
        """After no attempt could run: the last reason, and the methods that do apply."""
        others = [name for name in applicable(self.density) if name != self.name]
        return self.refusals[self.engine.name], ", ".join(others)
