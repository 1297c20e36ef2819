"""From a fit back to what its template needs for prediction. A saved fit holds no code."""

import json
from typing import Any

from srai_ppl.errors import DataError, ModelError
from srai_ppl.frontends.regression.predictor import RegressionPredictor
from srai_ppl.frontends.units.predictor import UnitPredictor

PREDICTORS: dict[str, Any] = {
    "Regression": RegressionPredictor,
    **dict.fromkeys(["Conjugate", "Hierarchical", "EmpiricalBayes"], UnitPredictor),
}


def predictor_for(fit: Any) -> RegressionPredictor | UnitPredictor:
    """The predictor that the JSON in `fit.attrs["model"]` declares."""
    if "model" not in fit.attrs:
        raise ModelError(
            "This fit does not say which template it is of. For a pm.Model's fit, pass model=."
        )
    declaration = read_declaration(fit.attrs["model"])
    try:
        return PREDICTORS[declaration["template"]](declaration, fit)
    except KeyError as error:
        raise _damaged(f"and its groups don't match: {error} is absent or unknown") from None
    except (TypeError, AttributeError) as error:
        raise _damaged(f"has a field of the wrong type ({error})") from None


def read_declaration(text: str) -> dict[str, Any]:
    """What a template's `declaration()` wrote, with a known `"template"`."""
    try:
        declaration = json.loads(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise _damaged(f"is not JSON ({error})") from None
    name = declaration.get("template") if isinstance(declaration, dict) else None
    if not isinstance(name, str) or name not in PREDICTORS:
        raise _damaged(f"names the template {name!r}, not one of {', '.join(PREDICTORS)}")
    return declaration


def _damaged(fault: str) -> DataError:
    return DataError(f"The fit is damaged: attrs['model'] {fault}. Fit the model again.")
