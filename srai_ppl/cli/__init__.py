"""The command `srai-ppl`. Nothing heavy is imported until the arguments have been read."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from srai_ppl.alerts import command_line_advice
from srai_ppl.cli.arguments import build_parser
from srai_ppl.errors import ConvergenceWarning, ModelWarning


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0, or 1 after an error, or 130 after Ctrl-C."""
    if arguments is None:
        # The process is ours, and nearly all its objects come from imports and last to the end.
        # Searching them for garbage, on the way and again at exit, takes a quarter of the time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    options = build_parser().parse_args(arguments)
    warned: list[str] = []

    def show(message: Any, *_: Any, **__: Any) -> None:
        if (line := " ".join(str(message).split())) not in warned:
            warned.append(line)
            print(f"warning: {line}", file=sys.stderr)

    try:
        # Whatever a model file or a sampler prints must not spoil the table or the JSON.
        with warnings.catch_warnings(), redirect_stdout(sys.stderr), command_line_advice():
            from srai_ppl.cli.commands import COMMANDS

            warnings.showwarning = show
            for category in (ConvergenceWarning, ModelWarning):
                warnings.filterwarnings("always", category=category)
            answer = COMMANDS[options.command](options)
        text = answer.to_json(warned) if options.json else answer.to_text()
        print(text, flush=True)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has enough. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if options.traceback:
            raise
        print(f"error: {_explain(error)}", file=sys.stderr)
        return 1
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error} (--traceback shows where)"
