// Fills the page from its data. Whatever came from a log is only ever set as text.
const { logs, modes } = JSON.parse(byId("data").textContent);
const player = new Player(modes);
const FALL_LEAD_UP_S = 5;
let plots = [];

function button(text, onclick) {
  return Object.assign(element("button", text), { onclick });
}

function fillTable(id, head, rows, ifEmpty, hint) {
  const parent = byId(id);
  if (!rows.length) return parent.replaceChildren(element("p", ifEmpty, "hint"));
  const table = element("table");
  table.createTHead().insertRow().append(...head.map((text) => element("th", text)));
  const body = table.createTBody();
  for (const cells of rows) {
    const row = body.insertRow();
    for (const cell of cells) row.insertCell().append(cell);
  }
  parent.replaceChildren(...(hint ? [element("p", hint, "hint")] : []), table);
  return body;
}

function fillComparison(id) {
  const keys = [...new Set(logs.flatMap((log) => Object.keys(log[id])))];
  const rows = keys.map((key) => [key, ...logs.map((log) => log[id][key] ?? "")]);
  const body = fillTable(id, ["", ...logs.map((log) => log.name)], rows, "This agent has no settings.");
  if (id === "settings") rows.forEach((row, i) => body.rows[i].classList.toggle("differs", new Set(row.slice(1)).size > 1));
}

// Returns the function that shows the lead-up to a fall.
function showTimeline(log) {
  const isThinned = log.samples_a_stretch > 1;
  const isEmpty = !log.overview[0].length;
  const hasCart = log.track_m > 0 && !isEmpty;
  byId("player").hidden = !hasCart;
  byId("charts").replaceChildren(...(isEmpty ? [element("p", "The log holds no sample.", "hint")] : []));
  byId("thinning").textContent = isThinned
    ? `This log is long, so the charts show the least and greatest value of every ${log.samples_a_stretch} samples. ` +
      "Its start, its end and the falls below are in full. For another part, give olcpa report --from and --to."
    : "";
  if (isEmpty) return null;
  const seek = (time) => hasCart && player.holds(time) && player.seek(time);
  const charts = new TimeCharts(byId("charts"), log, seek, () => charts.show(log.overview));
  plots.push(...charts.plots);
  const load = (table) => hasCart && player.load(log, table, (time) => charts.point(time));
  const show = (table, from = table[0][0], to = table[0].at(-1)) => {
    charts.show(table, from, to);
    load(table);
    queueMicrotask(() => seek(from)); // The charts take their new scale first.
  };
  const parts = log.clips.map((clip, i) => button(i ? "End" : "Start", () => show(clip)));
  byId("parts").replaceChildren(...parts, " ", button("Whole log", () => charts.show(log.overview)));
  load(isThinned ? log.clips[0] : log.overview);
  return (fall) => {
    const table = fall.clip ? unpack(fall.clip) : log.overview;
    show(table, Math.max(fall.time_s - Math.min(fall.lasted_s + 0.1, FALL_LEAD_UP_S), table[0][0]), fall.time_s + 1e-6);
    byId("timeline").scrollIntoView();
  };
}

function showLog(log) {
  [...byId("tabs").children].forEach((tab, place) => tab.setAttribute("aria-pressed", logs[place] === log));
  player.setPlaying(false);
  for (const plot of plots.splice(0)) plot.destroy();
  const showFall = showTimeline(log);
  const falls = log.falls.map((fall) => [
    fall.time_s.toFixed(2), fall.trial, fall.lasted_s.toFixed(2), fall.cause, fall.remarks, button("Show", () => showFall(fall)),
  ]);
  const count = log.fall_times[0].length;
  const hint = falls.length < count && `The first and last ${falls.length / 2} of ${count} falls.`;
  fillTable("falls", ["Time [s]", "Trial", "Lasted [s]", "Cause", "In the second before", ""], falls, "No trial fell.", hint);
  const leftOut = log.events_left_out && `${log.events_left_out} events are left out. olcpa export --events has all.`;
  for (const id of ["faults", "events"]) {
    const rows = log[id].map(([time, kind, text]) => [time.toFixed(2), kind, text]);
    fillTable(id, ["Time [s]", "Kind", "What happened"], rows, "None.", leftOut);
  }
  byId("weights").replaceChildren();
  plots.push(...weightCharts(byId("weights"), log));
}

for (const log of logs) {
  for (const key of ["overview", "trials", "fall_times", "latency"]) log[key] = unpack(log[key]);
  log.clips = log.clips.map(unpack);
  for (const weights of log.weights) weights.table = unpack(weights.table);
  const owner = logs.length > 1 ? `${log.name}: ` : "";
  byId("problems").append(...log.problems.map((text) => element("p", owner + text, "problem")));
  if (logs.length > 1) byId("tabs").append(button(log.name, () => showLog(log)));
}
document.title = `olcpa: ${logs.map((log) => log.name).join(", ")}`;
fillComparison("facts");
fillComparison("settings");
learningChart(byId("learning"), logs);
latencyChart(byId("latency"), logs);
showLog(logs[0]);
document.body.dataset.ready = "yes";
