// Drawing a period of a track. Its colours are the style sheet's, so that it follows dark mode and print.

const RIBBON = 14, AXIS = 22, LETTER = 7, THINNEST = 2;

const stateName = (state) => (state === LEFT_OUT ? "left out" : state ?? "no label");

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

class Plot {
  /** `colours` are by state. A plot that `isDetailed` has levels, and the names and boundaries of its bands. */
  constructor(svg, colours, { isDetailed }) {
    Object.assign(this, { svg, colours, isDetailed, left: isDetailed ? 52 : 0 });
  }

  x(time) {
    return this.left + ((time - this.view.start) / (this.view.end - this.view.start)) * this.width;
  }

  get msPerPixel() {
    return (this.view.end - this.view.start) / this.width;
  }

  /** The time under a pointer. */
  timeAt({ clientX }) {
    const { start, end } = this.view, x = clientX - this.svg.getBoundingClientRect().x - this.left;
    return clamp(Math.round(start + x * this.msPerPixel), start, end);
  }

  /** Time outside `focus` is veiled, and `frame` is outlined. */
  draw(track, view, { focus, frame }) {
    const { width, height } = this.svg.getBoundingClientRect();
    Object.assign(this, { track, view, width: width - this.left, bottom: height - AXIS });
    const cells = track.signal.cells(view, this.width), range = levelRange(cells), floor = this.bottom - RIBBON;
    const y = (level) => clamp(floor - ((level - range[0]) / (range[1] - range[0])) * floor, 0, floor);
    const outside = focus ? [{ start: view.start, end: focus.start }, { start: focus.end, end: view.end }] : [];
    this.frame = shape("path", { class: "frame" });
    this.svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.svg.replaceChildren(
      ...this.#bands(floor),
      shape("path", { class: "signal", d: this.#signal(cells, y) }),
      shape("path", { class: "veil", d: this.#boxes(outside, 0, floor) }),
      shape("path", { class: "checked", d: this.#boxes(within(track.checked, view.start, view.end), 0, 4) }),
      ...(this.isDetailed ? this.#levels(range, y) : []),
      ...this.#times(),
      this.frame,
    );
    this.outline(frame);
  }

  outline(period) {
    this.frame.setAttribute("d", this.#boxes(period ? [period] : [], 1, this.bottom - 1));
  }

  /** However short a period is, it can be seen. */
  #boxes(periods, top, bottom) {
    const box = ({ start, end }) => {
      const left = this.x(start), width = Math.max(this.x(end) - left, THINNEST);
      return `M${Math.min(left, this.left + this.width - width)} ${top}h${width}V${bottom}h${-width}z`;
    };
    const inView = ({ start, end }) => ({ start: Math.max(start, this.view.start), end: Math.min(end, this.view.end) });
    return periods.map(inView).filter(({ start, end }) => start < end).map(box).join("");
  }

  #bands(floor) {
    const { track, view } = this, [first, stop] = overlapping(track.rows, view.start, view.end);
    this.areBandsApart = stop - first < this.width / 8;
    const bands = this.areBandsApart ? within(track.rows, view.start, view.end) : this.#commonestBands();
    const fills = [...Map.groupBy(bands, (band) => `${band.state} ${band.drafted}`).values()].flatMap((own) => {
      const { state, drafted } = own[0], fill = state === LEFT_OUT ? "url(#hatching)" : this.colours.get(state) ?? "grey";
      return [
        shape("path", { class: drafted ? "drafted band" : "band", fill, d: this.#boxes(own, 0, floor) }),
        shape("path", { class: "ribbon", fill, d: this.#boxes(own, floor, this.bottom) }),
      ];
    });
    if (!this.isDetailed || !this.areBandsApart) return fills;
    const names = bands
      .filter((band) => this.x(band.end) - this.x(band.start) > LETTER * stateName(band.state).length + 6)
      .map((band) => shape("text", { class: "name", x: this.x(band.start) + 4, y: 20 }, stateName(band.state)));
    const lines = bands.flatMap((band) => [band.start, band.end]).map((time) => `M${this.x(time)} 0V${this.bottom}`);
    return [...fills, shape("path", { class: "boundary", d: lines.join("") }), ...names];
  }

  /** Where the bands are too many to draw: for every few pixels, the state that lasts longest in them. */
  #commonestBands() {
    const { track: { rows }, view } = this, step = THINNEST * this.msPerPixel, bands = [];
    for (let start = view.start; start < view.end; start += step) {
      const end = start + step, lengths = new Map();
      let longest = null;
      for (const row of rows.slice(...overlapping(rows, start, end))) {
        lengths.set(row.state, (lengths.get(row.state) ?? 0) + Math.min(row.end, end) - Math.max(row.start, start));
        if (!longest || lengths.get(row.state) > lengths.get(longest.state)) longest = row;
      }
      if (longest) bands.push({ ...longest, start, end });
    }
    return bands;
  }

  /** Each unbroken run of cells is one figure: along their highest levels, and back along their lowest. */
  #signal(cells, y) {
    const runs = [];
    for (const [at, cell] of cells.entries()) {
      if (!at || cell.start - cells[at - 1].end > this.msPerPixel) runs.push([]);
      runs.at(-1).push(cell);
    }
    const along = (run, side) => run.flatMap((cell) => [cell.start, cell.end].map((time) => `${this.x(time)} ${y(cell[side])}`));
    return runs.map((run) => `M${[...along(run, "high"), ...along(run, "low").reverse()].join("L")}z`).join("");
  }

  #levels(range, y) {
    const notation = range[1] < 1e5 ? "standard" : "compact";
    const format = new Intl.NumberFormat("en", { notation, maximumSignificantDigits: 5 });
    const label = (text, top) => shape("text", { class: "level", x: this.left - 5, y: top }, text);
    const levels = roundNumbers(...range, 7).filter((level) => y(level) > 24);
    return [label(this.track.unit, 12), ...levels.map((level) => label(format.format(level + 0), y(level) + 4))];
  }

  #times() {
    const ticks = this.track.times.ticks(this.view.start, this.view.end, this.width / 60), shapes = [];
    let reached = -Infinity;
    for (const [time, text] of ticks) {
      const half = (LETTER * text.length) / 2, x = clamp(this.x(time), half, this.left + this.width - half);
      if (x - half < reached) continue;
      reached = x + half + LETTER;
      shapes.push(shape("path", { class: "boundary", d: `M${this.x(time)} ${this.bottom}v5` }));
      shapes.push(shape("text", { class: "time", x, y: this.bottom + 17 }, text));
    }
    return shapes;
  }
}
