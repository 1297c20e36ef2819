"""Run a page of the manual, and check or rewrite the outputs that it shows.

    ./run python tests/manual.py docs/results.md README.md

A `text` block straight after a `python` block is what that example prints. On another processor
the last bits differ, and a seeded chain goes another way, just as it would with another seed. So
when an output differs from the page, the page runs again with other seeds. What varies between
those runs gives each number its Monte Carlo error, and whatever doesn't vary must match.
"""

import io
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from contextlib import chdir, redirect_stdout
from decimal import Decimal
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np

EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\s*^```text\n(?P<shown>.*?)^```)?", re.MULTILINE | re.DOTALL
)
NUMBER = re.compile(r"-?\d+(?:,\d{3})*\.?\d*(?:e[-+]?\d+)?")
TOKEN = re.compile(rf"[^\W\d]\w*(?:\[[^\]\n]*\]+)?|{NUMBER.pattern}|\S")
TIMING = re.compile(rf"{NUMBER.pattern} ?(?:ms|s|seconds)\b")
TIMED_COLUMN = re.compile(r"\b\w*(?:seconds|per_s|per_second)\b")
MOST_RUNS = 10
# Errors are estimated from a few runs, and the manual shows hundreds of random numbers.
STANDARD_ERRORS = 8
NEGLIGIBLE = 1e-6  # rounding errors and vanishing p-values agree only in being tiny


def run(codes: Sequence[str], reseed: int = 0) -> list[str]:
    """What each example prints, with `reseed` added to every `seed=`."""
    plt.switch_backend("agg")
    namespace, printed = {"__name__": "example"}, []
    # pandas fits its tables to the terminal.
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, COLUMNS="100"):
        for number, code in enumerate(codes):
            code = re.sub(r"(?<=\bseed=)\d+", lambda seed: str(int(seed[0]) + reseed), code)
            source = Path(folder, f"example_{number}.py")
            source.write_text(code, "utf-8")
            with chdir(folder), redirect_stdout(io.StringIO()) as output:
                exec(compile(code, source, "exec"), namespace)
            printed.append("".join(f"{line.rstrip()}\n" for line in output.getvalue().splitlines()))
    plt.close("all")
    return printed


def untrue_outputs(text: str) -> list[tuple[str, str]]:
    """Each output that the page shows wrongly, with what its example does print."""
    examples = list(EXAMPLE.finditer(text))
    codes, shown = [e["code"] for e in examples], [e["shown"] for e in examples]
    runs, doubtful = [], [i for i, output in enumerate(shown) if output is not None]
    for attempt in range(MOST_RUNS):
        runs.append(run(codes[: max(doubtful) + 1] if attempt else codes, 1000 * attempt))
        doubtful = [i for i in doubtful if not agrees(shown[i], [r[i] for r in runs])]
        not_random = attempt >= 2 and any(len({r[i] for r in runs}) == 1 for i in doubtful)
        if not doubtful or not_random:
            break
    return [(shown[i], runs[0][i]) for i in doubtful]


def agrees(shown: str, printed: Sequence[str]) -> bool:
    """Whether `shown` could be one more of these outputs."""
    tokens = _tokens(shown)
    alike = [other for other in map(_tokens, printed) if len(other) == len(tokens)]
    is_random = len(set(map(tuple, alike))) > 1
    columns = zip(tokens, *alike, strict=True)
    return bool(alike) and all(_could_be(token, seen, is_random) for token, *seen in columns)


def _could_be(token: str, seen: list[str], is_random: bool) -> bool:
    if token in seen:
        return True
    if not all(map(NUMBER.fullmatch, [token, *seen])):
        return len(set(seen)) > 1  # such as the name of the worst variable
    shown, *others = (Decimal(text.replace(",", "")) for text in [token, *seen])
    values = np.array(others, float)
    last_place = 10.0 ** min(number.as_tuple().exponent for number in [shown, *others])
    rounding = 1.5 * last_place if last_place != 1 or is_random else 0  # counts are exact
    # Fewer than three runs say too little about the error to excuse anything.
    error = values.std(ddof=1) if len(values) > 2 else 0
    return abs(float(shown) - values.mean()) <= STANDARD_ERRORS * error + rounding + NEGLIGIBLE


def _tokens(output: str) -> list[str]:
    """Words and numbers, without timings. A timed column's numbers end where its heading does."""
    tokens, timed = [], set()
    for line in output.splitlines():
        line = TIMING.sub(lambda timing: " " * len(timing[0]), line)
        tokens += [token[0] for token in TOKEN.finditer(line) if token.end() not in timed]
        timed |= {heading.end() for heading in TIMED_COLUMN.finditer(line)}
    return tokens


def rewritten(text: str) -> str:
    """The page with each output as its example prints it here."""
    examples = list(EXAMPLE.finditer(text))
    printed = run([example["code"] for example in examples])
    for example, output in reversed(list(zip(examples, printed, strict=True))):
        if example["shown"] is not None:
            text = text[: example.start("shown")] + output + text[example.end("shown") :]
    return text


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:]):
        page.write_text(rewritten(page.read_text("utf-8")), "utf-8")
