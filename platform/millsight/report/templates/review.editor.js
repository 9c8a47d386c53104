// Where the user is, what is selected, and every action on those. Each action ends by calling `changed`.

const SHORTEST_VIEW = 2000;
/** Confirm rests for this many milliseconds, so that a double press cannot accept the next stretch unseen. */
const LOOK = 800;

class Editor {
  /** Only this machine's stretches are listed; or all, if it is empty. */
  machine = "";
  selection = null;
  #confirmedAt = -Infinity;

  constructor(sheet, work, stretches, changed) {
    Object.assign(this, { sheet, work, stretches, changed });
  }

  get listed() {
    return this.stretches.filter((stretch) => ["", stretch.machine].includes(this.machine));
  }

  get #length() {
    return this.view.end - this.view.start;
  }

  get #bands() {
    return this.track.bands(this.view.start, this.view.end);
  }

  /** The listed stretch last shown, while all of it is in view and large enough to judge. */
  get stretchInView() {
    const { stretch, view } = this;
    const isInView = stretch.track === this.track && view.start <= stretch.start && stretch.end <= view.end;
    return isInView && this.#length <= 10 * (stretch.shown[1] - stretch.shown[0]) ? stretch : null;
  }

  isChecked(stretch) {
    return stretch.wasChecked || stretch.track.isChecked(stretch.start, stretch.end);
  }

  list(machine) {
    this.machine = machine;
    this.show(this.listed.find((stretch) => !this.isChecked(stretch)) ?? this.listed[0] ?? this.stretch);
  }

  show(stretch) {
    [this.stretch, this.track, this.selection] = [stretch, stretch.track, null];
    this.#look(...stretch.shown);
  }

  showNeighbour(step) {
    this.show(this.listed[this.listed.indexOf(this.stretch) + step] ?? this.stretch);
  }

  showWhole(track = this.track) {
    [this.track, this.selection] = [track, null];
    this.#look(track.span.start, track.span.end);
  }

  /** Goes to a time and selects its band or, with an `end`, selects that very period. */
  goTo(start, end) {
    const { span, times } = this.track;
    if (end <= start) throw new RangeError("That period ends before it starts. For the next day, type the date too.");
    if (start >= span.end || (end ?? start + 1) <= span.start) throw new RangeError(`The log runs from ${times.period(span)}.`);
    if (end === undefined) {
      const half = Math.min(this.#length, 10 * MINUTE) / 2;
      this.#look(start - half, start + half);
      return this.select(this.#bands.find((band) => band.end > start));
    }
    this.#frame({ start: Math.max(start, span.start), end: Math.min(end, span.end) });
  }

  centre(time) {
    this.#look(time - this.#length / 2, time + this.#length / 2);
  }

  pan(share) {
    this.centre(this.view.start + (0.5 + share) * this.#length);
  }

  /** About a time, or else about the selection. */
  zoom(factor, about) {
    const { start, end } = this.selection ?? this.view, length = Math.max(this.#length * factor, SHORTEST_VIEW);
    const left = about === undefined ? (start + end - length) / 2 : about - ((about - this.view.start) * length) / this.#length;
    this.#look(left, left + length);
  }

  select(period) {
    this.selection = period?.start < period?.end ? { start: period.start, end: period.end } : null;
    this.changed();
  }

  /** The band after the selection, or before it if `step` is -1. At the edge of the view, that moves. */
  selectNeighbour(step, { extend }) {
    const from = this.selection, find = step > 0
      ? () => this.#bands.find((band) => !from || band.end > from.end)
      : () => this.#bands.findLast((band) => !from || band.start < from.start);
    if (!find()) this.pan(step / 2);
    const band = find() ?? from;
    this.select(extend && from ? { start: Math.min(from.start, band.start), end: Math.max(from.end, band.end) } : band);
  }

  label(state) {
    this.#paint([{ ...this.selection, state }]);
    this.changed();
  }

  /** The bands on both sides become checked, as far as they are in view. Answers with where the boundary now is. */
  moveBoundary(from, to) {
    const before = this.#bands.find((band) => band.end === from), after = this.#bands.find((band) => band.start === from);
    if (!before || !after) return from;
    const time = clamp(to, before.start, after.end);
    if (time !== from) {
      this.#paint([
        { start: before.state ? before.start : from, end: time, state: before.state },
        { start: time, end: after.state ? after.end : from, state: after.state },
      ]);
    }
    this.select(null);
    return time;
  }

  /** Moves the boundary at which the selected band starts. */
  nudge(step) {
    const { start, end } = this.selection;
    this.select({ start: this.moveBoundary(start, start + step * roundStep(this.#length / 500)), end });
  }

  confirm() {
    const stretch = this.stretchInView;
    if (performance.now() - this.#confirmedAt < LOOK) return;
    if (stretch) {
      this.#paint(this.track.bands(stretch.start, stretch.end));
      const at = this.listed.indexOf(stretch), queue = [...this.listed.slice(at + 1), ...this.listed.slice(0, at + 1)];
      this.show(queue.find((each) => !this.isChecked(each)) ?? stretch);
    } else this.show(this.stretch);
    this.#confirmedAt = performance.now();
  }

  adopt(steps) {
    this.work.adopt(steps);
    this.sheet.apply(this.work.steps);
    this.changed();
  }

  /** Shows what it has taken back. */
  undo() {
    const step = this.work.undo(), track = this.sheet.tracks.get(step?.track);
    this.sheet.apply(this.work.steps);
    if (!track) return this.changed();
    const period = { start: step.bands[0].start, end: step.bands.at(-1).end };
    const holds = (start, end) => start <= period.start && period.end <= end;
    if (track === this.track && holds(this.view.start, this.view.end)) return this.select(null);
    const stretch = this.stretches.find((each) => each.track === track && holds(each.start, each.end));
    if (stretch) return this.show(stretch);
    this.track = track;
    this.#frame(period);
  }

  /** Time that has no label, and is given none, is left out. */
  #paint(bands) {
    const painted = bands.map(({ start, end, state }) => ({ start, end, state: state ?? LEFT_OUT }));
    this.work.add(this.track.key, painted.filter(({ start, end }) => start < end));
    this.sheet.apply(this.work.steps);
  }

  #frame(period) {
    const room = Math.max((period.end - period.start) / 4, SHORTEST_VIEW);
    this.selection = period;
    this.#look(period.start - room, period.end + room);
  }

  /** A selection is cut to the view, so that nothing unseen is labelled. */
  #look(from, to) {
    const { span } = this.track, length = Math.round(Math.min(to - from, span.end - span.start));
    const start = Math.round(clamp(from, span.start, span.end - length)), end = start + length;
    this.view = { start, end };
    this.sheet.complete(this.track);
    this.select(this.selection && { start: Math.max(this.selection.start, start), end: Math.min(this.selection.end, end) });
  }
}
