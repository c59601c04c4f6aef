"""The `olcpa` command."""

import sys

import typer

from olcpa.common.errors import OlcpaError

app = typer.Typer(
    help="A real-time controller that learns to balance a cart-pole while it runs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
bench = typer.Typer(help="Measure learning and speed.", no_args_is_help=True)

app.add_typer(bench, name="bench")


def main() -> None:
    try:
        app(prog_name="olcpa")
    except OlcpaError as error:
        print(f"olcpa: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        print(f"olcpa: {subject}{error.strerror or error}.", file=sys.stderr)
        sys.exit(1)
