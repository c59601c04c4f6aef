// The charts. A table is an array of typed arrays, of which the first is the x axis.
const COLOURS = ["#1f6fc4", "#e0801f", "#2a9460", "#9557c4", "#b8486e", "#7a6a3a", "#1a9aa8", "#566173"];
const colour = (place) => COLOURS[place % COLOURS.length];
const short = (value) => (value == null ? "" : String(Number(value.toPrecision(4))));
const LOG_SCALE = 3;

function element(tag, text, className) {
  const made = document.createElement(tag);
  if (text != null) made.textContent = text;
  if (className) made.className = className;
  return made;
}

function unpack(columns) {
  return columns.map((text, place) => {
    const binary = atob(text);
    const bytes = new Uint8Array(binary.length);
    for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
    return place ? new Float32Array(bytes.buffer) : new Float64Array(bytes.buffer);
  });
}

// uPlot would give a signal that stays at zero the range 0 to 100.
const paddedRange = (_, low, high) => (low || high ? uPlot.rangeNum(low, high, 0.1, true) : [-1, 1]);
const decades = (_, splits) => splits.map((value) => (Number.isInteger(Math.log10(value)) ? value : null));

function chart(parent, title, table, { height = 150, x = {}, y = { range: paddedRange }, xLabel, xSteps, ...options }) {
  const box = parent.appendChild(element("div"));
  box.append(element("h3", title));
  const axis = { grid: { stroke: "#eef1f4", width: 1 }, ticks: { show: false }, stroke: "#566173" };
  const values = (_, splits) => splits.map((value) => (value == null ? "" : String(Number(value.toPrecision(8)))));
  const plot = new uPlot(
    {
      width: box.clientWidth,
      height,
      scales: { x: { time: false, ...x }, y },
      axes: [
        { ...axis, values, size: 24, label: xLabel, labelSize: 18, space: 70, incrs: xSteps },
        { ...axis, values, size: 60, space: 22, grid: { ...axis.grid, filter: y.distr ? decades : (_, all) => all } },
      ],
      ...options,
    },
    table,
    box,
  );
  new ResizeObserver(() => box.clientWidth && plot.setSize({ width: box.clientWidth, height })).observe(box);
  return plot;
}

function line(label, place, more) {
  return { label, stroke: colour(place), width: 1.25, value: (_, value) => short(value), ...more };
}

function learningChart(parent, logs) {
  const shown = logs.map((log, place) => [log, place]).filter(([log]) => log.trials[0].length);
  if (!shown.length) return parent.append(element("p", "No trial began.", "hint"));
  // A logarithmic axis has no zero, so a trial that ended at once is drawn as a millisecond.
  const tables = shown.map(([log]) => [Array.from(log.trials[0]), Array.from(log.trials[1], (s) => Math.max(s, 1e-3))]);
  const joined = uPlot.join(tables);
  const points = { size: 5, show: joined[0].length <= 150 };
  chart(parent, "Length of each trial [s]", joined, {
    height: 190,
    x: { range: (_, low, high) => [low - 0.5, high + 0.5] },
    y: { distr: LOG_SCALE },
    xLabel: "trial",
    xSteps: [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power)),
    series: [{ label: "trial" }, ...shown.map(([log, place]) => line(log.name, place, { points }))],
  });
}

function latencyChart(parent, logs) {
  const edges = logs[0].latency[0];
  const bins = logs.flatMap((log) => log.latency.slice(1));
  const used = [...edges.keys()].filter((bin) => bins.some((shares) => shares[bin]));
  if (!used.length) return parent.append(element("p", "No sample was answered.", "hint"));
  const [from, to] = [Math.max(used[0] - 1, 0), used.at(-1) + 3];
  const paths = uPlot.paths.stepped({ align: 1 });
  const series = logs.flatMap((log, place) => {
    const name = logs.length > 1 ? `${log.name}: ` : "";
    return [
      line(`${name}reply`, place, { paths, fill: `${colour(place)}33`, points: { show: false } }),
      line(`${name}work`, place, { paths, dash: [4, 3], points: { show: false } }),
    ];
  });
  chart(parent, "Share of ticks [%]", [edges, ...bins].map((column) => column.slice(from, to)), {
    height: 160,
    x: { distr: LOG_SCALE, log: 2 },
    xLabel: "µs",
    series: [{ label: "from µs" }, ...series],
  });
}

function weightCharts(parent, log) {
  if (!log.weights.length) parent.append(element("p", "The log holds no weights of this agent.", "hint"));
  return log.weights.map(({ name, count, table }) => {
    const traces = table.slice(1).map((_, place) => line("", place, { width: 1, points: { show: table[0].length < 3 } }));
    const title = traces.length < count ? `${name} (${traces.length} of ${count})` : name;
    return chart(parent, title, table, { height: 180, xLabel: "s", legend: { show: false }, series: [{}, ...traces] });
  });
}

// Charts against time, which zoom together.
class TimeCharts {
  constructor(parent, log, onClick, onZoomOut) {
    this.log = log;
    this.groups = new Map();
    log.signals.forEach(({ chart: title }, place) => {
      if (title) this.groups.set(title, [...(this.groups.get(title) ?? []), place]);
    });
    this.plots = [...this.groups].map(([title, places]) => {
      const limits = places.flatMap((place) => log.signals[place].limits);
      // What was applied would cover the command, which it mostly repeats. Its legend turns it on.
      const lines = places.map((place, i) => line(log.signals[place].label, i, { show: !log.signals[place].hidden }));
      const plot = chart(parent, title, this.columns(log.overview, places), {
        height: 135,
        cursor: { sync: { key: "time" }, y: false },
        series: [{ label: "s", value: (_, s) => s?.toFixed(2) ?? "" }, ...lines],
        hooks: { draw: [(drawn) => this.mark(drawn, limits)] },
      });
      plot.playhead = plot.over.appendChild(element("div"));
      plot.playhead.style.cssText = "position:absolute;top:0;bottom:0;border-left:1px solid #1c2430;pointer-events:none";
      plot.over.addEventListener("click", () => onClick(plot.posToVal(plot.cursor.left, "x")));
      plot.over.addEventListener("dblclick", onZoomOut);
      return plot;
    });
  }

  columns(table, places) {
    return [table[0], ...places.map((place) => table[place])];
  }

  show(table, min = table[0][0], max = table[0].at(-1)) {
    [...this.groups.values()].forEach((places, i) => {
      this.plots[i].setData(this.columns(table, places), false);
      this.plots[i].setScale("x", { min, max });
    });
  }

  point(time) {
    for (const plot of this.plots) {
      const left = plot.valToPos(time, "x");
      plot.playhead.hidden = !(left >= 0 && left <= plot.over.clientWidth);
      plot.playhead.style.left = `${left}px`;
    }
  }

  mark(plot, limits) {
    const { ctx, bbox: { left, top, width, height } } = plot;
    const at = (time) => Math.round(plot.valToPos(time, "x", true));
    ctx.save();
    ctx.beginPath();
    ctx.rect(left, top, width + 1, height);
    ctx.clip();
    ctx.fillStyle = "#d5dae1";
    for (const [from, to] of this.log.gaps) ctx.fillRect(at(from), top, Math.max(at(to) - at(from), 2), height);
    const falls = new Set(Array.from(this.log.fall_times[0], at).filter((x) => x >= left && x <= left + width));
    // Where falls crowd the chart, short ticks along its top leave the signal visible.
    ctx.fillStyle = "#d9342bb0";
    for (const x of falls) ctx.fillRect(x, top, uPlot.pxRatio, falls.size > width / 12 ? height / 12 : height);
    ctx.strokeStyle = "#566173";
    ctx.lineWidth = 1;
    ctx.setLineDash([6, 6]);
    for (const limit of limits) ctx.strokeRect(left - 2, plot.valToPos(limit, "y", true), width + 4, 0);
    ctx.restore();
  }
}
