"""The library's advice names Python's keywords. Here they are options."""

import re

_REWORDINGS = {
    r"Make it an ordered Categorical.*": "Give it, lowest first, as in --levels low,mid,high.",
    r"make the column a Categorical": "list them with --levels",
    r"Select the columns, or pass a function\..*": "Give --column just those that it takes.",
    r"Use pd\.to_numeric": "Store them as numbers, or give --decimal or --thousands",
    r" \(see pd\.to_numeric\)": "",
    r"must hold numbers, .*\(rows count from 1\)\.": (
        r"\g<0> Name marks for gaps with --na, and marks in numbers with --decimal or --thousands."
    ),
    r"\b(missing|method|family|link|cov|scheme|interval)=[\"'](\w+)[\"']": r"--\1 \2",
    r"\b(trials|exposure|cluster|draws|tune|thin|chains|resamples)=(?=[\s.,)]|$)": r"--\1",
}


def reword(message: str) -> str:
    """The message as a user of the command line needs it."""
    for pattern, replacement in _REWORDINGS.items():
        message = re.sub(pattern, replacement, message)
    return message
