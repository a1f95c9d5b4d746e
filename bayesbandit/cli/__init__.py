"""The `bayesbandit` command. Each subcommand is the function of its own name in its own module."""

import importlib
import sys

import typer

COMMANDS = ("analyze", "evaluate", "gittins", "simulate", "solve")


def main(arguments: list[str] | None = None) -> None:
    """Run a subcommand. Bad input ends with its message and exit status 1, without a traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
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
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
