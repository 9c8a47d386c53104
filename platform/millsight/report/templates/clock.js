// The plant's clock. Times are milliseconds since 1970 in UTC, so the hour that repeats in autumn takes two hours of an axis.

const MINUTE = 60_000,
  HOUR = 60 * MINUTE,
  DAY = 24 * HOUR;
const TICK_STEPS = [1, 5, 15]
  .map((n) => n * 1000)
  .concat(
    [1, 5, 15, 30].map((n) => n * MINUTE),
    [1, 3, 6, 12].map((n) => n * HOUR),
    [1, 2, 7].map((n) => n * DAY),
  );

class Clock {
  /** `offsets` are the pairs of `timezones.offsets_between`: from when each offset holds, and the offset. */
  constructor(offsets) {
    this.offsets = offsets;
  }

  offsetAt(time) {
    return (this.offsets.findLast(([from]) => from <= time) ?? this.offsets[0])[1];
  }

  /** What the clock showed, as in 2026-01-05T09:30:00. */
  wall(time) {
    return new Date(time + this.offsetAt(time)).toISOString().slice(0, 19);
  }

  /** As a field for a date and time holds it. */
  typed(time) {
    return this.wall(time).slice(0, 16);
  }

  /** Every moment at which the clock showed this: none in the hour that spring skips, and two in autumn's. */
  moments(wall) {
    const shown = typeof wall === "string" ? Date.parse(`${wall}Z`) : wall;
    const offsets = new Set(this.offsets.map(([, offset]) => offset));
    return [...offsets]
      .map((offset) => shown - offset)
      .filter((time) => time + this.offsetAt(time) === shown)
      .sort((a, b) => a - b);
  }

  /** As in "Mon 5 Jan 2026", or with other parts of a date. */
  date(time, parts = { weekday: "short", day: "numeric", month: "short", year: "numeric" }) {
    return new Date(time + this.offsetAt(time))
      .toLocaleDateString("en-GB", { ...parts, timeZone: "UTC" })
      .replace(",", "")
      .replace("Sept", "Sep");
  }

  /** As in "09:30" or "09:30:15". A time that occurs twice says which it is. */
  time(time) {
    const both = this.moments(time + this.offsetAt(time));
    const which = both.length < 2 ? "" : time === both[0] ? " (1st)" : " (2nd)";
    return this.wall(time).slice(11).replace(/:00$/, "") + which;
  }

  full(time) {
    return `${this.date(time)}, ${this.time(time)}`;
  }

  /** Up to about `most` round times between two, each with its label. */
  ticks(start, end, most) {
    const least = (end - start) / most,
      step = TICK_STEPS.find((each) => each >= least);
    const first = start + this.offsetAt(start) - HOUR,
      last = end + this.offsetAt(end) + HOUR,
      walls = [];
    if (step) {
      for (let wall = Math.ceil(first / step) * step; wall <= last; wall += step) walls.push(wall);
    } else {
      const months = [1, 2, 3, 6, 12].find((n) => n * 30 * DAY >= least) ?? 12 * Math.ceil(least / (365 * DAY));
      const year = new Date(first).getUTCFullYear();
      for (let month = 0; Date.UTC(year, month) <= last; month += months) walls.push(Date.UTC(year, month));
    }
    const label = (time) =>
      !step
        ? this.date(time, { month: "short", year: "numeric" })
        : this.wall(time).endsWith("T00:00:00")
          ? this.date(time, { day: "numeric", month: "short" })
          : this.time(time);
    return walls
      .flatMap((wall) => this.moments(wall))
      .filter((time) => start <= time && time <= end)
      .sort((a, b) => a - b)
      .map((time) => [time, label(time)]);
  }
}
