import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from olcpa import read_log
from olcpa.controller.events import Kind
from olcpa.controller.log.reader import WHOLE
from olcpa.protocol.messages import Channel, Status
from olcpa.tools.commands.report import report
from olcpa.tools.report import summary
from olcpa.tools.report.envelope import Envelope
from olcpa.tools.report.weights import WeightHistory
from support.logs import STORED_LOG, Recording, eventful_log

MARKUP = "</script><img src=x onerror=alert(1)>"
# Uses the page as a reader would, and leaves what it saw in the title.
USE = """<script>
(async () => {
  const settle = () => new Promise((done) => setTimeout(done, 50));
  const text = (id) => document.getElementById(id).textContent;
  const seen = [];
  for (const tab of document.querySelectorAll("#tabs button")) {
    tab.click();
    await settle();
    document.querySelector("#falls button")?.click();
    await settle();
    const seek = document.getElementById("seek");
    const start = text("caption");
    seek.value = Number(seek.value) + 5;
    seek.dispatchEvent(new Event("input"));
    const charts = [...document.querySelectorAll("#charts h3, #weights h3")].map((h3) => h3.textContent);
    const inked = [...document.querySelectorAll(".uplot canvas")].every((canvas) =>
      canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean));
    const later = text("caption");
    seen.push({ start, later, charts, inked, falls: text("falls"), faults: text("faults") });
  }
  document.title = JSON.stringify({ seen, errors, images: document.images.length, facts: text("facts") });
})();
</script>"""
CATCH = "<script>const errors = []; onerror = (message) => errors.push(message);</script>"


def columns(packed):
    return [np.frombuffer(data, "<f4" if place else "<f8") for place, data in enumerate(packed)]


@given(st.lists(st.integers(1, 90), min_size=1, max_size=12))
def test_an_envelope_keeps_the_extremes_of_every_stretch(sizes):
    values = np.random.default_rng(0).normal(size=(sum(sizes), 2))
    envelope = Envelope(2, max_rows=64)
    for block in np.split(values, np.cumsum(sizes)[:-1]):
        envelope.add(block)
    stretches = np.split(values, range(envelope.width, len(values), envelope.width))
    expected = values if len(values) <= 64 else [f(s, axis=0) for s in stretches for f in (np.min, np.max)]
    assert np.array_equal(envelope.table(), expected) and len(expected) <= 64


def test_the_history_of_weights_is_bounded_and_keeps_both_ends():
    history = WeightHistory()
    for time_s in range(5000):
        history.add(time_s, {"actor.weights": np.full((10, 10), time_s + 0.5), "td_error": np.array(0.0)})
    ((name, size, table),) = history.tables()
    assert (name, size, table[0, 0], table[-1, 0]) == ("actor.weights", 100, 0, 4999)
    assert len(table) <= 1010 and table.shape[1] <= 41 and len(set(np.diff(table[:-1, 0]))) == 1


def test_trials_falls_and_latency_are_those_of_the_session(monkeypatch):
    monkeypatch.setattr("olcpa.controller.log.reader._BLOCK_BYTES", 1)
    log, page = read_log(STORED_LOG), summary.summarise(STORED_LOG, WHOLE)
    fallen = log["status"] & Status.FALLEN != 0
    assert columns(page["fall_times"])[0].tolist() == log["time_s"][fallen].tolist() != []
    lengths_s = columns(page["trials"])[1]
    assert lengths_s[log["trial"][fallen] - 1] == pytest.approx(log["trial_ticks"][fallen] * 0.02)
    assert [fall["cause"] for fall in page["falls"]] == [
        f"The pole tipped to {np.degrees(angle):+.1f} degrees." for angle in log["readings"][fallen, 2]
    ]
    median = np.percentile(log["reply_us"][log["commanded"] == 1], 50, method="inverted_cdf")
    assert page["facts"]["Reply (median / 99% / most)"].startswith(f"{median} /")
    assert columns(page["latency"])[1].sum() == pytest.approx(100)


def test_a_fall_names_what_went_before_it():
    with Recording(agent="random") as session:
        session.event(Kind.FREEZE)
        session.run(2)
        session.run(2, lost=True)
        session.event(Kind.PUSH, 0.1)
        session.run(200)
    remarks = summary.summarise(Path("a.mcap"), WHOLE)["falls"][0]["remarks"]
    assert "2 samples lost" in remarks and "Learning was frozen" in remarks and "pushed" in remarks


@pytest.mark.skipif(not shutil.which("chromium"), reason="It needs chromium on the PATH.")
def test_a_browser_draws_and_plays_several_logs_and_shows_their_text_as_text(monkeypatch):
    monkeypatch.setattr(summary, "MAX_ROWS", 400)
    monkeypatch.setattr(summary, "_FALLS_AT_EACH_END", 1)
    eventful_log("short.mcap", greeting={"name": MARKUP})
    eventful_log("long.mcap", agent="random", ticks=2500)
    with Recording("other.mcap", greeting={"readings": tuple(Channel(f"<b>{n}") for n in range(4))}) as other:
        other.run(100)
    with Recording("empty.mcap"):
        pass
    report([Path(f"{name}.mcap") for name in ("short", "long", "other", "empty")], out=Path("page.html"))
    text = Path("page.html").read_text()
    assert not re.search(r"""(src|href)=["']|url\(|@import""", text)
    Path("page.html").write_text(text.replace("<body>", f"<body>{CATCH}").replace("</body>", f"{USE}</body>"))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update"
    flags += f" disable-sync dump-dom virtual-time-budget=5000 user-data-dir={Path('profile').absolute()}"
    flags += " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), Path("page.html").absolute().as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=200, check=True).stdout
    result = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert (result["errors"], result["images"]) == ([], 0) and MARKUP in result["facts"]
    short, long, other, empty = result["seen"]
    for seen in (short, long):
        assert {"Angle [deg]", "Command", "TD error", "critic.weights"} <= set(seen["charts"]) and seen[
            "inked"
        ]
        assert "trial 1" in seen["later"] and seen["later"] != seen["start"]
        assert "The pole tipped" in seen["falls"] and "No command reached the rig" in seen["faults"]
    assert "The first and last 1 of" in long["falls"]
    assert "<b>3 [1]" in other["charts"] and "No trial fell" in empty["falls"]
