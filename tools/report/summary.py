"""One pass over a log, which keeps only what the page shows. So a long log gives no larger a page."""

import re
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from olcpa.controller.events import Kind
from olcpa.controller.log.reader import LoggedEvent, LogReader, Snapshot, Span
from olcpa.protocol.messages import Role, fault_causes
from olcpa.tools.report.envelope import Envelope
from olcpa.tools.report.falls import explain_fall
from olcpa.tools.report.signals import signals_of
from olcpa.tools.report.weights import WeightHistory

MAX_ROWS = 30_000
"""A log with more samples is drawn as an envelope, with clips in full."""
_FALLS_AT_EACH_END = 25
_EVENTS_AT_EACH_END = 250
_FALL_CLIP_ROWS, _END_CLIP_ROWS = 250, 1500
_MAX_LATENCY_US = 1 << 17
_LATENCY_EDGES_US = np.unique(np.round(2 ** np.arange(0, 17.01, 0.25)).astype(int))
_TROUBLES = Kind.FAULT, Kind.DISCONNECTED


class _Ends:
    """The first and the last few of many."""

    def __init__(self, count: int) -> None:
        self.total = 0
        self._first: list[Any] = []
        self._last: deque[Any] = deque(maxlen=count)
        self._count = count

    def add(self, item: Any) -> None:
        (self._first if self.total < self._count else self._last).append(item)
        self.total += 1

    def kept(self) -> list[Any]:
        return [*self._first, *self._last]


def summarise(path: Path, span: Span) -> dict[str, Any]:
    with LogReader(path) as reader:
        summary = _Summary(reader)
        for item in reader.within(span):
            if isinstance(item, np.ndarray):
                summary.add_ticks(item)
            elif isinstance(item, LoggedEvent):
                summary.add_event(item)
            elif isinstance(item, Snapshot):
                summary.weights.add(item.time_s, reader.agent_arrays(item))
    return summary.result()


class _Summary:
    def __init__(self, reader: LogReader) -> None:
        self.weights = WeightHistory()
        self._reader = reader
        self._signals = signals_of(reader.plant)
        self._envelope = Envelope(len(self._signals), MAX_ROWS)
        self._head = self._tail = np.zeros(0, reader.dtype)
        self._trial_ticks: dict[int, int] = {}
        self._fall_times_s: list[float] = []
        self._pushes_s: list[float] = []
        self._falls = _Ends(_FALLS_AT_EACH_END)
        self._events, self._faults = _Ends(_EVENTS_AT_EACH_END), _Ends(_EVENTS_AT_EACH_END)
        self._latency = {name: np.zeros(_MAX_LATENCY_US, np.int64) for name in ("reply", "work")}
        self._slowest_us = dict.fromkeys(self._latency, 0)

    def add_ticks(self, ticks: np.ndarray) -> None:
        self._envelope.add(self._table(ticks))
        self._head = np.concatenate([self._head, ticks[: _END_CLIP_ROWS - len(self._head)]])
        ends = np.flatnonzero(np.diff(ticks["trial"], append=-1))
        self._trial_ticks.update(
            zip(ticks["trial"][ends].tolist(), ticks["trial_ticks"][ends].tolist(), strict=True)
        )
        for name, counts in self._latency.items():
            times_us = ticks[f"{name}_us"][ticks["commanded"] != 0]
            np.add.at(counts, np.minimum(times_us, _MAX_LATENCY_US - 1), 1)
            self._slowest_us[name] = int(times_us.max(initial=self._slowest_us[name]))
        follows = len(self._tail) and self._tail["index"][-1] + 1 == ticks["index"][0]
        joined = np.concatenate([self._tail, ticks]) if follows else ticks
        for row in np.flatnonzero(np.diff(joined["falls"]) > 0) + 1:
            if row >= len(joined) - len(ticks):
                self._fall_times_s.append(joined["elapsed_us"][row] / 1e6)
                self._falls.add(joined[max(row + 1 - _FALL_CLIP_ROWS, 0) : row + 1].copy())
        self._tail = joined[-_END_CLIP_ROWS:]

    def add_event(self, logged: LoggedEvent) -> None:
        event = logged.event
        if event.kind == Kind.PUSH:
            self._pushes_s.append(logged.time_s)
        text = f"{event.text} {fault_causes(int(event.value))}" if event.kind == Kind.FAULT else event.text
        if text:
            (self._faults if event.kind in _TROUBLES else self._events).add([logged.time_s, event.kind, text])

    def result(self) -> dict[str, Any]:
        reader, plant = self._reader, self._reader.plant
        is_thinned = self._envelope.width > 1
        trials = {trial: ticks for trial, ticks in self._trial_ticks.items() if trial}
        track = plant.readings[plant.index_of(Role.POSITION)]
        gaps = [[gap.from_s, "gap", gap.sentence] for gap in reader.gaps[:_EVENTS_AT_EACH_END]]
        return {
            "name": str(reader.path).encode(errors="replace").decode(),
            "facts": self._facts(),
            "settings": {key: str(value) for key, value in reader.session.agent.settings.items()},
            "problems": [text.encode(errors="replace").decode() for text in reader.problems],
            "truncated": reader.truncated,
            "track_m": (track.high if track.high < 1e3 else 1.0) if plant.is_cart_pole else 0,
            "signals": [signal._asdict() for signal in self._signals],
            "overview": _packed(self._envelope.table()),
            "samples_a_stretch": self._envelope.width,
            "clips": [_packed(self._table(part)) for part in (self._head, self._tail) if is_thinned],
            "trials": _packed(np.array(list(trials.items()), float).reshape(-1, 2) * [1, plant.period_s]),
            "fall_times": _packed(np.array(self._fall_times_s).reshape(-1, 1)),
            "falls": [self._fall(ticks, is_thinned) for ticks in self._falls.kept()],
            "gaps": [[gap.from_s, gap.to_s] for gap in reader.gaps],
            "faults": sorted(self._faults.kept() + gaps),
            "events": self._events.kept(),
            "events_left_out": sum(e.total - len(e.kept()) for e in (self._events, self._faults)),
            "latency": self._histograms(),
            "weights": [
                {"name": name, "count": count, "table": _packed(table)}
                for name, count, table in self.weights.tables()
            ],
        }

    def _table(self, ticks: np.ndarray) -> np.ndarray:
        return np.column_stack([signal.values(ticks) for signal in self._signals])

    def _fall(self, ticks: np.ndarray, with_clip: bool) -> dict[str, Any]:
        cause, remarks = explain_fall(self._reader.plant, ticks, np.array(self._pushes_s))
        return {
            "time_s": int(ticks["elapsed_us"][-1]) / 1e6,
            "trial": int(ticks["trial"][-1]),
            "lasted_s": int(ticks["trial_ticks"][-1]) * self._reader.plant.period_s,
            "cause": cause,
            "remarks": remarks,
            "clip": _packed(self._table(ticks)) if with_clip else None,
        }

    def _facts(self) -> dict[str, str]:
        session, plant = self._reader.session, self._reader.plant
        kind = "simulated" if plant.simulated else "physical"
        facts = {
            "Started": re.sub(r"\.\d+", "", session.started).replace("T", " "),
            "Plant": f"{plant.name} ({kind}, {1 / plant.period_s:.4g} Hz)",
            "Agent": f"{session.agent.agent}, seed {session.agent.seed}",
            "Release": f"olcpa {session.versions.get('olcpa')}",
        }
        if len(self._tail):
            first, last = self._head[0], self._tail[-1]
            facts |= {
                "Time": f"{first['elapsed_us'] / 1e6:.2f} to {last['elapsed_us'] / 1e6:.2f} s",
                "Ticks": f"{self._latency['reply'].sum():,}",
                "Trials": f"{sum(map(bool, self._trial_ticks)):,}",
                "Falls": f"{self._falls.total:,}",
                "Longest trial": f"{max(self._trial_ticks.values()) * plant.period_s:.2f} s",
                "First success": f"trial {trial}" if (trial := last["first_success_trial"]) else "none",
                "Missed deadlines": f"{last['missed_deadlines'] - first['missed_deadlines']:,}",
                "Lost samples": f"{last['lost_samples'] - first['lost_samples']:,}",
                "Faults and lost links": f"{self._faults.total:,}",
            }
        for name, counts in self._latency.items():
            if (totals := counts.cumsum())[-1]:
                median, tail = np.searchsorted(totals, totals[-1] * np.array([0.5, 0.99]))
                facts[f"{name.capitalize()} (median / 99% / most)"] = (
                    f"{median} / {tail} / {self._slowest_us[name]} µs"
                )
        return facts

    def _histograms(self) -> list[bytes]:
        """The share of ticks in each bin, in percent. The first bin also holds what rounds to 0 us."""
        starts = [0, *_LATENCY_EDGES_US[1:-1]]
        shares = [
            100 * np.add.reduceat(counts, starts) / max(counts.sum(), 1) for counts in self._latency.values()
        ]
        return _packed(np.column_stack([_LATENCY_EDGES_US[:-1], *shares]))


def _packed(table: np.ndarray) -> list[bytes]:
    """Columns as the page's typed arrays. The first, the time, needs double precision."""
    table = np.nan_to_num(table).clip(-1e30, 1e30)
    return [column.astype("<f4" if place else "<f8").tobytes() for place, column in enumerate(table.T)]
