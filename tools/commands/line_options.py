"""The option that injects faults into a simulated serial line."""

from typing import Annotated

import typer

LINE_FAULTS_HELP = (
    "A fault on the pty, as NAME=VALUE; repeat for more. baud=RATE; loss, corruption=SHARE of frames; "
    "latency, jitter, boot=SECONDS long; reset, unplug=SECONDS after the port is first opened."
)
Inject = Annotated[list[str] | None, typer.Option("--inject", metavar="NAME=VALUE", help=LINE_FAULTS_HELP)]
