"""A template's equations, typeset for a notebook."""

import re

GREEK = ("alpha", "beta", "eta", "kappa", "mu", "nu", "sigma", "tau", "theta")
SYMBOLS = {
    "~": r"\sim ", "²": "^2", "·": r"\cdot ", "×": r"\times ", "−": "-", "≤": r"\le ",
    "∝": r"\propto ", "√": r"\surd ", "Φ": r"\Phi ", "Σ": r"\Sigma ", "<": r"\lt ", ">": r"\gt ",
    "\\": r"\backslash ", "^": r"\hat{\ }", " ": r"\,",
    **{character: "\\" + character for character in "_$%&#{}"},
}  # fmt: skip


def _token(match: re.Match[str]) -> str:
    token = match.group()
    if token in GREEK:
        return f"\\{token} "
    if token[0].isalpha() and len(token) > 1:
        return r"\mathrm{" + token.replace("_", r"\_") + "}"
    return SYMBOLS.get(token, token)


def _line(equation: str) -> str:
    sides = re.split(r" (?=[~=∝] )", equation, maxsplit=1)
    return " & ".join(re.sub(r"[^\W\d_²Φ][^\W²]*|.", _token, side) for side in sides)


def as_latex(equations: list[str]) -> str:
    return r"$$\begin{aligned}" + r" \\ ".join(map(_line, equations)) + r"\end{aligned}$$"
