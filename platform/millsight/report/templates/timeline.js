// The timeline: one machine's signal coloured by state, above a lane for each machine. Names reach it only as text.

const AXIS_INK = "#808b98",
  MARK = "#d9482e",
  AXIS_HEIGHT = 20,
  SHORTEST_VIEW = 10_000,
  MOST_HEADROOM = 1.5;

/** Stands in for the plant's clock where logs have none: times count from each file's start. */
class Stopwatch {
  moments = (minutes) => [minutes * MINUTE];
  time = (time) => `${Math.floor(time / MINUTE)}:${String(Math.floor(time / 1000) % 60).padStart(2, "0")}`;
  full = (time) => this.time(time);
  date = () => null;
  typed = (time) => time / MINUTE;
  ticks = (...span) => new Clock([[0, 0]]).ticks(...span).map(([time]) => [time, this.time(time)]);
}

/** With its unit, to no more figures than the page holds. */
function amount(value, unit, maximumSignificantDigits = 3) {
  const isLarge = unit === "W" && Math.abs(value) >= 1000;
  const figures = (isLarge ? value / 1000 : value).toLocaleString("en-GB", { maximumSignificantDigits });
  return `${figures} ${isLarge ? "kW" : unit}`.trim();
}

/** A canvas's context, cleared and measured in the page's pixels. */
function fitted(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas,
    context = canvas.getContext("2d");
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: "12px system-ui, sans-serif", fillStyle: AXIS_INK });
  return { context, width, height };
}

class Timeline {
  constructor(element, data, tracks) {
    Object.assign(this, { element, data, tracks, track: tracks[0], moment: null });
    this.clock = data.offsets ? new Clock(data.offsets) : new Stopwatch();
    [this.start, this.end] = data.span;
    this.lanes = [...element.querySelectorAll(".lane canvas")];
    if (data.offsets) this.part("moment").value = this.clock.typed(this.end - 1);
    this.listen();
    new ResizeObserver(() => this.draw()).observe(this.part("signal"));
  }

  part(name) {
    return this.element.querySelector(`[data-part=${name}]`);
  }

  listen() {
    this.part("track").onchange = (event) => this.choose(event.target.selectedIndex);
    this.part("go").onsubmit = (event) => {
      event.preventDefault();
      const times = this.clock.moments(this.part("moment").value);
      if (!times.length) this.part("answer").textContent = "The clocks skipped that time.";
      else this.goTo(times[(times.indexOf(this.moment) + 1) % times.length]); // again for autumn's second pass
    };
    for (const button of this.element.querySelectorAll("[data-scale]")) {
      const { scale, shift } = button.dataset;
      button.onclick = () => {
        const width = this.end - this.start,
          isOnMoment = shift === "0" && this.start < this.moment && this.moment < this.end;
        const middle = isOnMoment ? this.moment : this.start + width * (0.5 + Number(shift));
        this.show(middle - (width * scale) / 2, middle + (width * scale) / 2);
      };
    }
    this.watch(this.part("signal"), () => this.tracks.indexOf(this.track));
    this.lanes.forEach((canvas, lane) => this.watch(canvas, () => lane));
  }

  /** Pointing tells what is there, a click asks about that moment, and a drag zooms. */
  watch(canvas, trackNumber) {
    const tip = this.part("tip"),
      marked = this.part("marked"),
      timeAt = (x) => this.column(Math.floor(x), canvas.clientWidth);
    let pressed = null;
    canvas.onpointerdown = (event) => {
      pressed = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = ({ offsetX: x, clientX, clientY }) => {
      const track = this.tracks[trackNumber()],
        { left, top, height } = canvas.getBoundingClientRect();
      tip.textContent = `${track.name}: ${this.describe(track, ...timeAt(x))}`;
      [tip.hidden, marked.hidden] = [false, pressed === null];
      tip.style.cssText = `top:${clientY + 18}px;left:${Math.max(Math.min(clientX, innerWidth - tip.offsetWidth - 20), 0)}px`;
      marked.style.cssText = `top:${top}px;height:${height}px;left:${left + Math.min(x, pressed)}px;width:${Math.abs(x - pressed)}px`;
    };
    canvas.onpointerup = ({ offsetX: x }) => {
      if (pressed === null) return;
      if (Math.abs(x - pressed) > 5) this.show(timeAt(Math.min(x, pressed))[0], timeAt(Math.max(x, pressed))[1]);
      else this.choose(trackNumber(), Math.round(timeAt(x).reduce((a, b) => a + b) / 2));
      canvas.onpointerleave();
    };
    canvas.onpointerleave = canvas.onpointercancel = () => {
      [pressed, tip.hidden, marked.hidden] = [null, true, true];
    };
  }

  /** The time that one column of pixels stands for. Drawing and pointing both go by it, and so agree. */
  column(x, width) {
    return [x, x + 1].map((edge) => this.start + ((this.end - this.start) * edge) / width);
  }

  choose(number, moment = this.moment) {
    [this.track, this.moment, this.part("track").selectedIndex] = [this.tracks[number], moment, number];
    this.draw();
  }

  goTo(time) {
    const half = Math.min(this.end - this.start, 4 * HOUR) / 2;
    this.moment = time;
    this.part("moment").value = this.clock.typed(time);
    this.show(time - half, time + half);
  }

  show(start, end) {
    const [first, last] = this.data.span,
      width = clamp(end - start || Infinity, SHORTEST_VIEW, last - first);
    this.start = clamp(start || first, first, last - width);
    this.end = this.start + width;
    this.draw();
  }

  /** A date is left out where it is that of the time before, the first of which is `known`. */
  between({ start, end }, known) {
    const { clock } = this;
    const shown = (time, before) =>
      before !== undefined && clock.date(time) === clock.date(before) ? clock.time(time) : clock.full(time);
    return `${shown(start, known)} to ${shown(end, start)}`;
  }

  describe(track, start, end, known) {
    const state = track.stateIn(start, end),
      signal = track.signalIn(start, end);
    if (end <= this.data.span[0] || start >= this.data.span[1]) return "that is outside this page's period.";
    if (!state) return "no state is known.";
    const name = `${state.isWhole ? "" : "mostly "}${this.data.states[state.state]}`;
    const power = Number.isFinite(state.watts) ? `, drawing ${amount(state.watts, "W")} on average` : "";
    const doing = `${name} from ${this.between(state, known)}${power}.`;
    if (!signal) return doing;
    const [min, max] = [signal.min, signal.max].map((value) => amount(value, track.unit, 2));
    const mean = amount(signal.mean, track.unit);
    const range = signal.min < signal.max && min !== max ? `, and the range ${min} to ${max}` : "";
    const isSameSpan = signal.start === state.start && signal.end === state.end;
    return `${doing} ${isSameSpan ? "The" : `From ${this.between(signal, start)} the`} mean was ${mean}${range}.`;
  }

  draw() {
    const { track, moment } = this;
    this.part("span").textContent = `${track.name}, ${this.between(this)}`;
    const coarse =
      moment < track.exactFrom && track.stateIn(moment, moment + 1)
        ? ` This page has each interval only from ${this.clock.full(track.exactFrom)}; report --since and --until show earlier ones.`
        : "";
    this.part("answer").textContent =
      moment === null
        ? ""
        : `${track.name} at ${this.clock.full(moment)}: ${this.describe(track, moment, moment + 1, moment)}${coarse}`;
    this.drawSignal();
    this.lanes.forEach((canvas, lane) => {
      canvas.parentElement.ariaCurrent = this.tracks[lane] === track;
      const { context, width, height } = fitted(canvas);
      for (let x = 0; x < width; x++) {
        const found = this.tracks[lane].stateIn(...this.column(x, width));
        if (!found) continue;
        context.fillStyle = this.data.colours[found.state];
        context.fillRect(x, 0, 1, height);
      }
    });
    this.element.dataset.drawn = "";
  }

  drawSignal() {
    const { context, width, height } = fitted(this.part("signal")),
      { track } = this,
      bottom = height - AXIS_HEIGHT;
    const spans = Array.from({ length: width }, (_, x) => this.column(x, width)),
      levels = spans.map((span) => track.signalIn(...span));
    const lines = track.levels.filter(({ start, end }) => start < this.end && end > this.start);
    // Spikes run off the chart, or they would flatten the steps between states.
    const reach = (level) => [level.mean, Math.min(level.max, level.mean * MOST_HEADROOM) || 0];
    const values = [0, ...lines.map(({ level }) => level), ...levels.filter(Boolean).flatMap(reach)];
    const low = Math.min(...values),
      high = Math.max(...values) || 1;
    const y = (value) => Math.min(bottom - ((bottom - 8) * (value - low)) / (high - low), bottom);
    const x = (time) => (width * (time - this.start)) / (this.end - this.start);
    const fill = (colour, alpha, ...box) =>
      Object.assign(context, { fillStyle: colour, globalAlpha: alpha }).fillRect(...box);

    levels.forEach((level, column) => {
      const found = track.stateIn(...spans[column]),
        colour = this.data.colours[found?.state];
      if (found) fill(colour, 1, column, bottom + 1, 1, 3);
      if (!found || !level) return;
      fill(colour, 0.35, column, y(level.max), 1, y(level.min) - y(level.max));
      fill(colour, 1, column, y(level.mean), 1, y(0) - y(level.mean));
    });
    for (const { start, end, level } of lines) {
      for (let dash = Math.max(x(start), 0); dash < Math.min(x(end), width); dash += 10)
        fill(MARK, 1, dash, y(level), 6, 1.5);
    }
    if (this.moment !== null) fill(MARK, 1, x(this.moment) - 1, 0, 2, bottom);

    fill(AXIS_INK, 1, 0, bottom, width, 1);
    context.textAlign = "center";
    for (const [time, label] of this.clock.ticks(this.start, this.end, width / 90)) {
      const half = context.measureText(label).width / 2;
      context.fillRect(x(time), bottom, 1, 7);
      context.fillText(label, clamp(x(time), half, width - half), height - 1);
    }
    [...this.part("scale").children].forEach(
      (label, step) => (label.textContent = amount(high - (step * (high - low)) / 2, track.unit)),
    );
  }
}
