// Editing and saving a passage's rows. Times are whole milliseconds; a state of null is time left out.

/** The parts of the rows that lie between two times, with the gaps between them. */
function bandsBetween(rows, start, end) {
  const bands = [];
  let reached = start;
  for (const row of within(rows, start, end)) {
    if (row.start > reached) bands.push({ start: reached, end: row.start, state: null });
    bands.push(row);
    reached = row.end;
  }
  return reached < end ? [...bands, { start: reached, end, state: null }] : bands;
}

function within(rows, start, end) {
  return rows
    .map((row) => ({ ...row, start: Math.max(row.start, start), end: Math.min(row.end, end) }))
    .filter((row) => row.start < row.end);
}

/** The rows, with a person's word for one band in place of whatever was there. */
function painted(rows, { start, end, state }) {
  if (start >= end) return rows;
  const before = within(rows, -Infinity, start), after = within(rows, end, Infinity);
  if (state === null) return [...before, ...after];
  const isSame = (row) => row && !row.drafted && row.state === state;
  if (isSame(before.at(-1)) && before.at(-1).end === start) start = before.pop().start;
  if (isSame(after[0]) && after[0].start === end) end = after.shift().end;
  return [...before, { start, end, state, confidence: null, drafted: false }, ...after];
}

/** The same text as `sheet.lines` gives. */
function csvLine(data, passage, row) {
  const where = passage.form === "machine"
    ? { machine: passage.cell, start: new Date(row.start).toISOString(), end: new Date(row.end).toISOString() }
    : { file: passage.cell, start_s: (row.start / 1000).toFixed(3), end_s: (row.end / 1000).toFixed(3) };
  const cells = {
    ...where,
    state: data.states[row.state],
    confidence: row.confidence?.toFixed(3),
    labelled_by: row.drafted ? "model" : "user",
  };
  return data.header.map((name) => cells[name] ?? "").join(",") + "\n";
}

/** The whole labels file, with each passage as it now stands. */
function spliced(data, original) {
  const parts = [];
  let reached = 0;
  for (const passage of data.passages) {
    parts.push(original.slice(reached, passage.bytes[0]), passage.rows.map((row) => csvLine(data, passage, row)).join(""));
    reached = Math.max(reached, passage.bytes[1]);
  }
  return new Blob([...parts, original.slice(reached)], { type: "text/csv" });
}

async function withoutDrafts(labels) {
  const lines = (await labels.text()).split(/(?<=,(?:labelled_by|model|user)\n)/);
  return new Blob([lines.filter((line) => !line.endsWith(",model\n")).join("")], { type: "text/csv" });
}

function decoded(base64) {
  return Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
}

function unzipped(base64) {
  return new Response(new Blob([decoded(base64)]).stream().pipeThrough(new DecompressionStream("gzip"))).blob();
}

async function sha256(blob) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await blob.arrayBuffer()));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
