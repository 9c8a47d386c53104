// The labels. Times are whole milliseconds, and a band whose state is null has no label.

const LEFT_OUT = "no_data";

/** Where the rows that reach into a period begin and end. */
function overlapping(rows, start, end) {
  return [firstThat(rows.length, (at) => rows[at].end > start), firstThat(rows.length, (at) => rows[at].start >= end)];
}

function within(rows, start, end) {
  return rows
    .slice(...overlapping(rows, start, end))
    .map((row) => ({ ...row, start: Math.max(row.start, start), end: Math.min(row.end, end) }));
}

/** Puts a person's word for one band in place of whatever the rows had there. */
function paint(rows, { start, end, state }) {
  const [first, stop] = overlapping(rows, start - 1, end + 1), near = rows.slice(first, stop);
  const before = within(near, -Infinity, start), after = within(near, end, Infinity);
  const isSame = (row) => row && !row.drafted && row.state === state;
  if (isSame(before.at(-1))) start = before.pop().start;
  if (isSame(after[0])) end = after.shift().end;
  rows.splice(first, stop - first, ...before, { start, end, state, confidence: "", drafted: false }, ...after);
}

/** The rows of one machine's clock, or of one file that has none. */
class Track {
  #original;
  #painted = [];

  constructor(about, header) {
    Object.assign(this, about, { header });
  }

  /** From its own part of the CSV. */
  read(bytes) {
    const [before, after] = this.#margins().map((text) => RegExp.escape(text));
    const line = new RegExp(`${before}([^,]+),([^,]+)${after}([^,]+),([^,]*),(model|user)\n`, "gy");
    const time = this.file ? (text) => Math.round(text * 1000) : Date.parse;
    this.#original = Array.from(new TextDecoder().decode(bytes).matchAll(line), ([, start, end, state, confidence, by]) => (
      { start: time(start), end: time(end), state, confidence, drafted: by === "model" }
    ));
    this.#repaint();
  }

  /** The same text as `sheet.lines` gives. */
  csv() {
    const [before, after] = this.#margins();
    const time = (ms) => (this.file ? (ms / 1000).toFixed(3) : new Date(ms).toISOString());
    const line = ({ start, end, state, confidence, drafted }) =>
      `${before}${time(start)},${time(end)}${after}${state},${confidence},${drafted ? "model" : "user"}\n`;
    return this.rows.map(line).join("");
  }

  /** Shows these changes to the original rows, and no others. */
  apply(steps) {
    if (steps.length === this.#painted.length && steps.at(-1)?.id === this.#painted.at(-1)?.id) return;
    this.#painted = steps;
    this.#repaint();
  }

  get isChanged() {
    return this.#painted.length > 0;
  }

  /** The parts of the rows that lie in a period, with the gaps between them. */
  bands(start, end) {
    const bands = [];
    let reached = start;
    for (const row of within(this.rows, start, end)) {
      if (row.start > reached) bands.push({ start: reached, end: row.start, state: null });
      bands.push(row);
      reached = row.end;
    }
    return reached < end ? [...bands, { start: reached, end, state: null }] : bands;
  }

  isChecked(start, end) {
    const [period] = within(this.checked, start, end);
    return period?.start === start && period.end === end;
  }

  #repaint() {
    this.rows = [...this.#original];
    for (const band of this.#painted.flatMap((step) => step.bands)) paint(this.rows, band);
    this.checked = [];
    for (const { start, end } of this.rows.filter((row) => !row.drafted)) {
      if (this.checked.at(-1)?.end === start) this.checked.at(-1).end = end;
      else this.checked.push({ start, end });
    }
  }

  /** What stands before and after a row's two times. The other form's three columns, if any, are blank. */
  #margins() {
    const blank = this.header.includes("machine") && this.header.includes("file") ? ",,," : "";
    return this.file ? [`${blank}${this.cell},`, ","] : [`${this.cell},`, `,${blank}`];
  }
}

/** The labels file that the page was made from. Of a very long one it has an excerpt, until the user opens the file. */
class Sheet {
  #whole = null;
  #unread = new Set();

  constructor(data, carried) {
    this.tracks = new Map(data.tracks.map((about) => [about.key, new Track(about, data.header)]));
    for (const track of this.tracks.values()) track.read(carried.subarray(...track.carried));
    if (data.isWhole) this.#whole = carried;
  }

  get isWhole() {
    return this.#whole !== null;
  }

  open(whole) {
    [this.#whole, this.#unread] = [whole, new Set(this.tracks.values())];
  }

  /** Reads all of a track's rows, if the file has been opened since. */
  complete(track) {
    if (this.#unread.delete(track)) track.read(this.#whole.subarray(...track.bytes));
  }

  apply(steps) {
    const byTrack = Map.groupBy(steps, (step) => step.track);
    for (const [key, track] of this.tracks) track.apply(byTrack.get(key) ?? []);
  }

  /** The whole file as it now stands. */
  toBlob() {
    const changed = [...this.tracks.values()].filter((track) => track.isChanged), parts = [];
    let reached = 0;
    for (const track of changed.sort((a, b) => a.bytes[0] - b.bytes[0])) {
      this.complete(track);
      parts.push(this.#whole.subarray(reached, track.bytes[0]), track.csv());
      reached = track.bytes[1];
    }
    return new Blob([...parts, this.#whole.subarray(reached)], { type: "text/csv" });
  }
}

async function withoutDrafts(labels) {
  const lines = (await labels.text()).split(/(?<=,(?:labelled_by|model|user)\n)/);
  return new Blob([lines.filter((line) => !line.endsWith(",model\n")).join("")], { type: "text/csv" });
}
