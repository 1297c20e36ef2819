"""Run the benchmarks, and write their tables into docs/benchmarks.md.

./run --group benchmarks python benchmarks/run.py [SECTION ...]
"""

import re
import sys
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
SECTIONS = [
    "real_models",
    "samplers",
    "families",
    "smooths",
    "hard_models",
    "startup",
    "threads",
    "own_samplers",
    "evidence",
    "frequentist",
    "verbs",
]
VERDICTS = ("Ratio", "Goal", "Target")  # shown first, where a narrow screen has room for them


def cell(value):
    if isinstance(value, str):
        return value
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def table(rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    columns[1:] = sorted(columns[1:], key=lambda column: column not in VERDICTS)
    lines = [[column[0].upper() + column[1:].replace("_", " ") for column in columns]]
    lines += [["---"] * len(columns)]
    lines += [[cell(row.get(column, "")) for column in columns] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write(section, rows):
    marker = f"<!-- {section} -->\n\n"
    text = PAGE.read_text("utf-8")
    start = text.index(marker) + len(marker)
    rest = re.sub(r"\A(\|.*\n)*", "", text[start:])
    PAGE.write_text(text[:start] + table(rows) + rest, "utf-8")


if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        rows = import_module(section).run()
        print(table(rows), flush=True)
        write(section, rows)
