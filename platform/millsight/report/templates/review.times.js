// Times as a person reads and types them: on the plant's clock, or in seconds from the start of a file.

const figure = (value, digits = 3) => value.toLocaleString("en-GB", { maximumFractionDigits: digits });

function duration(ms) {
  if (ms < 2 * MINUTE) return `${figure(ms / 1000, 2)} s`;
  return ms < 2 * HOUR ? `${figure(ms / MINUTE, 1)} min` : `${figure(ms / HOUR, 1)} h`;
}

/** The least of 1, 2 or 5 times a power of ten that is no less than this. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].find((each) => each * power >= least) * power;
}

/** Up to about `most` round numbers between two. */
function roundNumbers(low, high, most) {
  const step = roundStep((high - low) / most), first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

class PlantTimes extends Clock {
  example = ["14:00", "14:20"];

  constructor({ offsets, zone }) {
    super(offsets);
    this.name = zone;
  }

  day(time) {
    return this.wall(time).slice(0, 10);
  }

  /** With any fraction of a second. */
  exact(time) {
    const fraction = String((time % 1000) / 1000).slice(1);
    return fraction ? this.time(time).replace(/^[\d:]+/, this.wall(time).slice(11) + fraction) : this.time(time);
  }

  period({ start, end }) {
    const day = this.day(start) === this.day(end) ? "" : `${this.date(end)}, `;
    return `${this.date(start)}, ${this.exact(start)} to ${day}${this.exact(end)}`;
  }

  /** From "14:00", "14:00:05.5", "02:30 2nd" or "2026-01-06 02:00". Without a date it is on `day`. */
  parse(text, day) {
    const form = /^(?:(\d{4}-\d\d-\d\d)[ T])?(\d\d?)[:.](\d\d)(:\d\d(?:\.\d{1,3})?)?\s*(?:\(?(1)st\)?|\(?(2)nd\)?)?$/;
    const [, date = day, hour = "", minute, seconds = "", first, second] = text.match(form) ?? [];
    const wall = Date.parse(`${date}T${hour.padStart(2, "0")}:${minute}${seconds}Z`);
    if (!date) throw new RangeError("Choose a day.");
    if (!hour || !new Date(date).toJSON()?.startsWith(date) || Number.isNaN(wall)) {
      throw new RangeError(`“${text}” is not a time such as 14:00 or 2026-01-05 14:00:30.`);
    }
    const moments = this.moments(wall);
    if (!moments.length) throw new RangeError(`The clocks skipped ${text} on that day.`);
    if (moments.length > 1 && !first && !second) {
      throw new RangeError(`${text} occurred twice on that day. Type “${text} 1st” or “${text} 2nd”.`);
    }
    return moments.at(second ? -1 : 0);
  }
}

class FileTimes {
  name = "seconds from the file's start";
  example = ["90", "120.5"];

  day() {
    return "";
  }

  full(time) {
    return `${figure(time / 1000)} s`;
  }

  period({ start, end }) {
    return `${figure(start / 1000)} to ${this.full(end)}`;
  }

  ticks(start, end, most) {
    return roundNumbers(start, end, most).map((time) => [time, this.full(time)]);
  }

  parse(text) {
    const [, seconds] = text.match(/^((?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+)?)\s*s?$/) ?? [];
    if (!seconds) throw new RangeError(`“${text}” is not a number of seconds, such as 90 or 120.5.`);
    return Math.round(seconds.replaceAll(",", "") * 1000);
  }
}
