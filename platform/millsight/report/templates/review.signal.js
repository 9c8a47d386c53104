// A track's signal: its outline throughout, and the readings themselves around each listed stretch.

/** Steps in order of time. Step `n` has its start and end, and its lowest and highest level, at `2n` and `2n + 1`. */
class Steps {
  constructor(edges, levels) {
    Object.assign(this, { edges, levels, start: edges[0], end: edges.at(-1) });
  }

  static ofOutline(pack, { steps, levels }) {
    let time = 0;
    return new Steps(new Float64Array(pack.slice(...steps).buffer).map((step) => (time += step)), Steps.#levels(pack, levels));
  }

  static ofStretch(pack, { shown: [start, end], levels }) {
    const readings = Steps.#levels(pack, levels), period = (end - start) / readings.length;
    const each = (value) => Float64Array.from({ length: 2 * readings.length }, (_, at) => value(at));
    return new Steps(each((at) => start + ((at + 1) >> 1) * period), each((at) => readings[at >> 1]));
  }

  static #levels(pack, { bytes, scale }) {
    return new Float32Array(new Float16Array(pack.slice(...bytes).buffer)).map((level) => level * scale);
  }

  /** Adds the steps of a period to `cells`, joining those that would be shorter than `least`. */
  collect(cells, from, to, least) {
    const { edges, levels } = this;
    for (let at = 2 * firstThat(edges.length / 2, (n) => edges[2 * n + 1] > from); from < to && edges[at] < to; at += 2) {
      const start = Math.max(edges[at], from), end = Math.min(edges[at + 1], to);
      const low = levels[at], high = levels[at + 1], last = cells.at(-1);
      if (Number.isNaN(low)) continue;
      if (last && end - last.start <= least) {
        Object.assign(last, { end, low: Math.min(last.low, low), high: Math.max(last.high, high) });
      } else cells.push({ start, end, low, high });
    }
  }
}

class Signal {
  #pack;
  #stretches;

  constructor(pack, track, stretches) {
    [this.#pack, this.#stretches] = [pack, stretches.toSorted((a, b) => a.start - b.start)];
    this.outline = Steps.ofOutline(pack, track);
  }

  /** At most about twice `count` cells of a period, each with its lowest and highest level. */
  cells({ start, end }, count) {
    const cells = [], least = (end - start) / count;
    const isSeen = ({ shown }) => shown[0] < end && shown[1] > start && shown[1] - shown[0] > 20 * least;
    let reached = start;
    for (const stretch of this.#stretches.filter(isSeen)) {
      const readings = (stretch.readings ??= Steps.ofStretch(this.#pack, stretch));
      this.outline.collect(cells, reached, readings.start, least);
      readings.collect(cells, Math.max(reached, readings.start), end, least);
      reached = Math.max(reached, readings.end);
    }
    this.outline.collect(cells, reached, end, least);
    return cells;
  }
}

/** Spikes run off the plot, or they would flatten the small steps that tell the states apart. */
function levelRange(cells) {
  const at = (side, share) => Float64Array.from(cells, (cell) => cell[side]).sort()[Math.floor(share * cells.length)] ?? 0;
  const low = at("low", 0.02), high = at("high", 0.98), room = (high - low) / 5 || Math.abs(high) / 10 || 1;
  return [low - room, high + room];
}
