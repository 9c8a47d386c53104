// A machine's states and signal over time, as `report/tracks.py` packs them.

/** Columns of 32-bit numbers from their bytes, which are stored plane by plane since that compresses better. */
async function unpacked(base64, columns) {
  const planes = await decompressed(base64);
  const rows = planes.length / (4 * columns),
    bytes = new Uint8Array(planes.length);
  for (let plane = 0; plane < 4; plane++) {
    for (let cell = 0; cell < rows * columns; cell++) bytes[4 * cell + plane] = planes[plane * rows * columns + cell];
  }
  return Array.from({ length: columns }, (_, column) => bytes.slice(4 * rows * column, 4 * rows * (column + 1)).buffer);
}

/** Spans of time in order, each with a state and a mean. Those of a signal also have its min and max. */
class Spans {
  static async of({ origin, tick, columns, packed }) {
    const [gaps, lengths, states, ...levels] = await unpacked(packed, columns);
    const spans = new Spans(),
      [gap, length] = [new Int32Array(gaps), new Int32Array(lengths)];
    [spans.start, spans.end] = [new Float64Array(gap.length), new Float64Array(gap.length)];
    for (let row = 0, reached = origin; row < gap.length; row++) {
      spans.start[row] = reached + gap[row] * tick;
      spans.end[row] = reached = spans.start[row] + length[row] * tick;
    }
    spans.state = new Int32Array(states);
    [spans.mean, spans.min, spans.max] = levels.map((each) => new Float32Array(each));
    return spans;
  }

  /** The rows that share time with a span, each with how much. */
  *within(start, end) {
    for (let row = firstThat(this.end.length, (at) => this.end[at] > start); this.start[row] < end; row++) {
      yield [row, Math.min(this.end[row], end) - Math.max(this.start[row], start)];
    }
  }
}

class Track {
  static async of(stored) {
    const [intervals, signal] = await Promise.all([stored.intervals, stored.signal].map(Spans.of));
    return Object.assign(new Track(), stored, { intervals, signal });
  }

  /** The main state between two times, and the span that this is true of. Null where nothing was logged. */
  stateIn(start, end) {
    const isExact = start >= this.exactFrom,
      spans = isExact ? this.intervals : this.signal,
      times = [];
    let first = null,
      last = null;
    for (const [row, shared] of spans.within(start, end)) {
      times[spans.state[row]] = (times[spans.state[row]] ?? 0) + shared;
      [first, last] = [first ?? row, row];
    }
    if (first === null) return null;
    const state = times.indexOf(times.reduce((a, b) => Math.max(a, b)));
    if (first === last) [start, end] = [spans.start[first], spans.end[first]];
    const isWhole = isExact && first === last;
    return { state, start, end, isWhole, watts: isWhole ? spans.mean[first] : NaN };
  }

  /** The signal between two times, and the span that it was taken over. */
  signalIn(start, end) {
    const { signal } = this,
      found = { min: Infinity, max: -Infinity, start: Infinity, end: -Infinity };
    let sum = 0,
      length = 0;
    for (const [row, shared] of signal.within(start, end)) {
      found.min = Math.min(found.min, signal.min[row]);
      found.max = Math.max(found.max, signal.max[row]);
      [found.start, found.end] = [Math.min(found.start, signal.start[row]), signal.end[row]];
      sum += signal.mean[row] * shared;
      length += shared;
    }
    return length ? { ...found, mean: sum / length } : null;
  }
}
