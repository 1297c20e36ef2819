"""What to write here for what other packages' formulas have."""

from srai_ppl.alerts import option
from srai_ppl.data.syntax import Call, Chain, children, parse
from srai_ppl.errors import ModelError
from srai_ppl.model.families.base import Family


def refuse_foreign_syntax(formula: str, family: Family) -> None:
    """Raise a ModelError with the remedy, if the formula is in another package's dialect."""
    left, right = parse(formula)
    has_two_parts = isinstance(right, Chain) and right.operator == "|"
    if has_two_parts and "p_zero" in family.parameter_names:  # as in R's pscl
        raise ModelError(
            "The extra zeros take a formula of their own: give y ~ x and p_zero ~ z for y ~ x | z. "
            "A group effect needs its own parentheses, as in y ~ x + (1 | g)."
        )
    nodes = [left, right]
    while nodes:
        node = nodes.pop()
        if isinstance(node, Call) and (remedy := _remedy_for(node.function)):
            raise ModelError(f"A formula cannot call {node.function}() here. {remedy}")
        nodes += children(node)


def _remedy_for(function: str) -> str | None:
    """The way to say what this function says in R, brms or Bambi, if it is one of theirs."""
    match function:
        case "Surv" | "cens" | "censored":
            return (
                f"Put the time alone before the ~, and name in {option('censored')} a column that "
                "is true where a row is censored, which is where it had no event."
            )
        case "truncated":
            return f"Give the ends of the response's range in {option('truncated')}."
        case "se":
            return f"Name the column of known standard errors in {option('sigma')}."
        case "weights":
            kinds = ("frequency_weights", "precision_weights", "survey_weights")
            return f"Name their column in one of {', '.join(map(option, kinds))}."
        case "strata":
            return "To give each level its own shape, add a formula such as alpha ~ g or sigma ~ g."
        case "frailty" | "Error":
            return "For a group effect, write (1 | g)."
        case "te" | "ti" | "t2":
            return "A smooth is of one variable: write s(x) + s(z), or ns(x, df=3) * ns(z, df=3)."
        case "gp" | "hsgp" | "lo" | "pspline":
            return "For a smooth trend, write s(x)."
        case "rcs" | "cr":
            return "For a natural cubic spline, write ns(x, df=4)."
    return None
