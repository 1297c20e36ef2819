"""The commands and their options. An option left out takes the library's default."""

from argparse import (
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    RawDescriptionHelpFormatter,
)

from srai_ppl import __version__
from srai_ppl.model.families import FAMILIES

OUTPUT = "srai-ppl-output"
_EXAMPLES = """examples:
  srai-ppl demo
  srai-ppl compare wells.csv --formula "switched ~ dist + arsenic" --family bernoulli
  srai-ppl fit model.py --seed 1 --out results
  srai-ppl predict results/fit.nc new.csv --json
  srai-ppl effects results/fit.nc dist --by village"""


def build_parser() -> ArgumentParser:
    """The parser of `srai-ppl`."""
    parser = ArgumentParser(
        prog="srai-ppl",
        description="Declare a model once, fit it every way, and learn which answers to trust.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"srai-ppl {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, parts in [
        ("demo", "compare the methods on the eight schools", [_methods, _sampling]),
        (
            "fit",
            "draw from a model's posterior, or rank rival formulas",
            [_method, _sampling, _rivals, _prob, _model, _table],
        ),
        ("compare", "fit by several methods and judge each", [_methods, _sampling, _model, _table]),
        (
            "estimate",
            "fit by least squares or maximum likelihood",
            [_fitting, _prob, _model, _table],
        ),
        ("bootstrap", "resample a model or a column", [_resampling, _prob, _model, _table]),
        ("predict", "predict new rows from a saved fit", [_prediction, _prob, _table]),
        ("effects", "say how predictors change the response", [_model, _effects, _prob, _table]),
    ]:
        command = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        for add_options in [*parts, _output]:
            add_options(command)
    return parser


def _model(command: ArgumentParser) -> None:
    command.add_argument(
        "source",
        metavar="FILE",
        help="a table (CSV, TSV, Excel, Parquet), or a Python file that defines `model`",
    )
    add = command.add_argument_group("the model of a table").add_argument
    add(
        "--formula",
        action="append",
        help='as in R: "y ~ x + (1 | g)"; repeat for a parameter, as in "sigma ~ x", or in fit '
        "for a rival model",
    )
    add(
        "--family",
        help=f"one of {', '.join(FAMILIES)}; the first is the default. Or a distribution of PyMC "
        "with its links, as in 'Gumbel(mu=identity, beta=log)'",
    )
    add("--link", help="logit, probit, log or identity")
    add("--trials", metavar="COLUMN", help="binomial totals")
    add("--exposure", metavar="COLUMN", help="time or size over which counts arose")
    add("--precision-weights", metavar="COLUMN", help="inverse variances")
    add("--frequency-weights", metavar="COLUMN", help="how often each row occurred")
    add("--survey-weights", metavar="COLUMN", help="inverse chances of being sampled")
    add("--sigma", metavar="COLUMN", help="known standard errors, as in a meta-analysis")
    add("--censored", metavar="COLUMN", help="none, left, right or interval; or TRUE for right")
    add("--upper", metavar="COLUMN", help="upper ends of the intervals")
    add(
        "--truncated",
        type=_ends,
        metavar="LOWER,UPPER",
        help="numbers or columns, of which one may be left out, as in 0, or --truncated=-5,5",
    )
    add("--missing", choices=["raise", "drop"], help="refuse rows with gaps (default) or drop them")
    add(
        "--prior",
        action="append",
        help='flat, jeffreys, or "beta=Normal(mu=0, sigma=2.5)"; repeat for each variable',
    )
    add(
        "--levels",
        action="append",
        metavar="[COLUMN=]A,B,...",
        help="order of the response's levels, lowest first; or of a column's, reference first",
    )


def _table(command: ArgumentParser) -> None:
    add = command.add_argument_group("how the table is written").add_argument
    add("--separator", type=_character, help="between columns; `tab` and `space` are understood")
    add("--decimal", choices=[".", ","], metavar="MARK", help="before a fraction: . or ,")
    add("--thousands", type=_character, metavar="MARK", help="between groups of digits")
    add("--encoding", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--skip-rows", type=_count, metavar="N", help="lines above the header")
    add("--skip-footer", type=_count, metavar="N", help="lines below the table")
    add("--sheet", metavar="NAME", help="of a spreadsheet")
    add("--na", action="append", metavar="TEXT", help="mark of a gap, in place of NA, NaN, null...")


def _method(command: ArgumentParser) -> None:
    command.add_argument(
        "--method", help="auto (default), exact, gibbs, metropolis, laplace, vi, nuts..."
    )


def _rivals(command: ArgumentParser) -> None:
    command.add_argument(
        "--by", metavar="COLUMN", help="rank rival formulas by leaving out these groups, not rows"
    )


def _methods(command: ArgumentParser) -> None:
    command.add_argument(
        "--methods",
        "--method",
        type=lambda text: text.replace(",", " ").split(),
        action="append",
        metavar="A,B,...",
        help="default: all that apply",
    )
    command.add_argument("--reference", metavar="METHOD", help="what the others are held against")


def _sampling(command: ArgumentParser) -> None:
    command.add_argument("--draws", type=_count, metavar="N", help="kept for each chain")
    command.add_argument("--chains", type=_count, metavar="N", help="default: 4")
    _seed(command)
    command.set_defaults(out=OUTPUT)


def _fitting(command: ArgumentParser) -> None:
    command.add_argument("--cov", help="standard errors: model, HC0 to HC3, cluster, constant")
    command.add_argument("--cluster", metavar="COLUMN", help="groups of dependent rows")
    command.add_argument(
        "--quantile", type=_levels, metavar="Q,...", help="for quantile regression"
    )
    add = command.add_argument_group("with group effects").add_argument
    add("--reml", action=BooleanOptionalAction, help="restricted likelihood (default if Gaussian)")
    add("--nodes", type=_count, metavar="N", help="of the quadrature; 1 is Laplace's approximation")


def _resampling(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--column", action="append", help="in place of a model; A,B for a correlation or slope")
    add("--statistic", help="of the column, such as mean (default) or median")
    add("--resamples", type=_count, metavar="N", help="default: 9999, or 1999 with group effects")
    add("--scheme", help="pairs, residual, parametric, wild or cluster")
    add("--cluster", metavar="COLUMN", help="groups of rows to resample together")
    add("--quantile", type=_levels, metavar="Q,...", help="of a column, or for quantile regression")
    add("--interval", help="bca, widened-bca, percentile, basic, normal or studentized")
    _seed(command)


def _prediction(command: ArgumentParser) -> None:
    command.add_argument("fit", metavar="FIT", help="a netCDF file from fit or compare")
    command.add_argument("source", metavar="TABLE", help="the new rows")
    _group_effects(command)
    _seed(command)


def _group_effects(command: ArgumentParser) -> None:
    command.add_argument(
        "--group-effects", choices=["fitted", "zero", "new"], help="default: fitted"
    )


def _effects(command: ArgumentParser) -> None:
    command.epilog = "FILE may also be a netCDF file from fit, compare or bootstrap."
    add = command.add_argument
    add("variables", nargs="*", metavar="PREDICTOR", help="default: every one")
    add("--values", metavar="A,B", help="compare these values of one predictor")
    add("--ratio", action="store_const", const=True, help="ratios in place of differences")
    add("--means", action="store_true", help="the expected response along the predictors named")
    add("--at", action="append", metavar="COLUMN[=A,B,...]", help="set a column in every row")
    add("--by", action="append", metavar="COLUMN", help="average within each of its values")
    add("--data", metavar="TABLE", help="rows to average over, in place of the fitted ones")
    add("--weights", metavar="COLUMN", help="of the rows, such as a population's counts")
    _group_effects(command)
    add("--method", help="for a table: as in fit, or mle or bootstrap")
    _seed(command)


def _seed(command: ArgumentParser) -> None:
    command.add_argument("--seed", type=_count, metavar="N", help="makes the draws repeatable")


def _prob(command: ArgumentParser) -> None:
    command.add_argument(
        "--prob", type=float, default=0.95, help="intervals' level (default: 0.95)"
    )


def _output(command: ArgumentParser) -> None:
    add = command.add_argument_group("output").add_argument
    add("--out", metavar="DIR", help=f"folder for files (default: {command.get_default('out')})")
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--traceback", action="store_true", help="show where in the code an error arose")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number from 0 up, not {text!r}")
    return int(text)


def _levels(text: str) -> float | list[float]:
    try:
        levels = [float(level) for level in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"must be like 0.5 or 0.1,0.5,0.9, not {text!r}") from None
    return levels if len(levels) > 1 else levels[0]


def _ends(text: str) -> tuple[float | str | None, ...]:
    def read(end: str) -> float | str | None:
        try:
            return float(end)
        except ValueError:
            return None if end.lower() in ("", "none") else end

    if text.count(",") != 1:
        raise ArgumentTypeError(f"must be like 0,100 or entry, or ,100 but is {text!r}")
    return tuple(read(end.strip()) for end in text.split(","))


def _character(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or character.isalnum() or character in '"\\^[]\r\n':
        raise ArgumentTypeError(f"must be one punctuation mark, `tab` or `space`, not {text!r}")
    return character
