// The animation of the cart. It plays a table that has every sample.
const byId = (id) => document.getElementById(id);

class Player {
  constructor(modes) {
    this.modes = modes;
    this.isPlaying = false;
    byId("play").onclick = () => this.setPlaying(!this.isPlaying);
    byId("seek").oninput = (event) => this.seek(this.table[0][event.target.value]);
  }

  load(log, table, onMove) {
    Object.assign(this, { log, table, onMove });
    byId("seek").max = table[0].length - 1;
    this.setPlaying(false);
    this.seek(table[0][0]);
  }

  holds(time) {
    return time >= this.table[0][0] && time <= this.table[0].at(-1);
  }

  setPlaying(isPlaying) {
    this.isPlaying = isPlaying;
    byId("play").textContent = isPlaying ? "Pause" : "Play";
    cancelAnimationFrame(this.frame);
    if (!isPlaying) return;
    const end = this.table[0].at(-1);
    if (this.time >= end) this.time = this.table[0][0];
    let before = performance.now();
    const advance = () => {
      const now = performance.now();
      this.seek(Math.min(this.time + ((now - before) / 1000) * byId("speed").value, end));
      before = now;
      if (this.time < end) this.frame = requestAnimationFrame(advance);
      else this.setPlaying(false);
    };
    advance();
  }

  seek(time) {
    const times = this.table[0];
    let [row, beyond] = [0, times.length];
    while (beyond - row > 1) {
      const middle = (row + beyond) >> 1;
      if (times[middle] <= time) row = middle;
      else beyond = middle;
    }
    this.time = time;
    byId("seek").value = row;
    const value = (matches) => this.table[this.log.signals.findIndex(matches)][row];
    const named = (name) => value(({ label, chart: title }) => label === name && title !== "Command");
    const [angle, position] = [named("angle"), named("position")];
    byId("caption").textContent =
      `${times[row].toFixed(2)} s, trial ${named("trial")}: ${angle.toFixed(1)}°, ${position.toFixed(3)} m\n` +
      (this.modes[named("mode")] ?? "");
    this.draw(position, (angle * Math.PI) / 180, named("set-point"), value(({ chart: title }) => title === "Command"));
    this.onMove(times[row]);
  }

  draw(position, angle, setpoint, command) {
    const canvas = byId("cart");
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const ctx = canvas.getContext("2d");
    ctx.scale(devicePixelRatio, devicePixelRatio);
    const at = (metres) => width / 2 + (metres / this.log.track_m) * (width / 2 - 36);
    const [x, y, pole] = [at(position), height / 2, height / 2 - 14];
    const stroke = (style, lineWidth, ...ends) => {
      Object.assign(ctx, { strokeStyle: style, lineWidth, lineCap: "round" });
      ctx.beginPath();
      ctx.moveTo(...ends.slice(0, 2));
      ctx.lineTo(...ends.slice(2));
      ctx.stroke();
    };
    const ends = [at(-this.log.track_m), at(this.log.track_m)];
    stroke("#b9c1cc", 2, ends[0], y + 10, ends[1], y + 10);
    for (const end of ends) stroke("#566173", 2, end, y, end, y + 18);
    stroke(colour(2), 2, at(setpoint), y + 12, at(setpoint), y + 20);
    ctx.fillStyle = colour(0);
    ctx.fillRect(x - 20, y - 8, 40, 16);
    stroke(colour(3), 3, x, y + 28, x + 36 * command, y + 28);
    stroke(colour(1), 5, x, y, x + pole * Math.sin(angle), y - pole * Math.cos(angle));
  }
}
