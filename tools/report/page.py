"""One HTML file that holds its own data, scripts and styles."""

from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

from olcpa.controller.cycle.modes import Mode


def page(summaries: Sequence[dict[str, Any]]) -> bytes:
    """What comes from a log is only in the JSON, and the script shows it as text."""
    data = {"logs": summaries, "modes": {int(mode): mode.sentence for mode in Mode}}
    tools = files("olcpa.tools")

    def read(*paths: str) -> str:
        return "\n".join(tools.joinpath(path).read_text("utf-8") for path in paths)

    return (
        Template(read("report/page.html"))
        .substitute(
            style=read("static/uPlot.min.css", "report/page.css"),
            script=read("static/uPlot.iife.min.js", "report/charts.js", "report/player.js", "report/page.js"),
            data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
        )
        .encode()
    )
