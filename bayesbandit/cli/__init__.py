"""The `bayesbandit` command. Each subcommand is the function of its own name in its own module.

`--help` loads them all, so those modules leave NumPy and the rest until the function runs.
"""

import atexit
import gc
import importlib
import io
import sys

import typer

COMMANDS = ("analyze", "evaluate", "gittins", "simulate", "solve")
_OBJECTS_PER_COLLECTION = 50_000


def main(arguments: list[str] | None = None) -> None:
    """Run a subcommand. Bad input ends with its message and exit status 1, without a traceback."""
    if arguments is None:
        arguments = sys.argv[1:]
        _set_up_process()
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Decisions under uncertainty: bandits, Gittins indices and POMDPs.")(
        lambda: None
    )
    # Loading only the command that was asked for keeps start-up short.
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        app.command(name)(getattr(importlib.import_module(f"bayesbandit.cli.{name}"), name))
    try:
        app(arguments, prog_name="bayesbandit")
    except (ValueError, OSError) as error:
        message: object = error
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        print(f"error: {message}", file=sys.stderr)
        raise SystemExit(1) from None


def _set_up_process() -> None:
    # Searching the libraries' objects for garbage, as they load and at exit, frees nothing and
    # takes a quarter of a short command's time.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # an arm's name may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
