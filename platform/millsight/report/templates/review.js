// The page itself. Users' names reach it only through textContent, and never reach Plotly, which reads markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const plot = byId("plot");
const CONFIG = {
  responsive: true,
  scrollZoom: true,
  displaylogo: false,
  edits: { shapePosition: true },
  modeBarButtons: [["select2d", "pan2d", "resetScale2d"]],
};

const history = [];
let current = data.stretches[0], selection = null, isSaved = true, original = null;

const passageOf = (stretch) => data.passages[stretch.passage];
const listed = () => data.stretches.filter((stretch) => ["", stretch.machine].includes(byId("machine").value));
const shownBands = () => bandsBetween(passageOf(current).rows, ...current.shown);
const stateName = (band) => data.states[band.state] ?? "left out";

// The axis counts seconds from the start of the file, or else of the stretch.
const origin = () => (current.file ? 0 : current.start);
const toAxis = (ms) => (ms - origin()) / 1000;
const fromAxis = (x, low, high) => Math.min(Math.max(Math.round(x * 1000) + origin(), low), high);

function placeOf(stretch) {
  if (stretch.file) return `${stretch.file} at ${Math.round(stretch.start / 1000)} s`;
  return `${stretch.machine} at ${new Date(stretch.start).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

function isChecked(stretch) {
  const rows = within(passageOf(stretch).rows, stretch.start, stretch.end);
  return rows.length > 0 && rows.every((row) => !row.drafted);
}

function describe(band) {
  if (band.state === null) return "left out";
  const confidence = band.confidence === null ? "" : `, ${Math.round(band.confidence * 100)}% sure`;
  return `${stateName(band)} (${band.drafted ? `model-labelled${confidence}` : "checked"})`;
}

function bars(bands, more) {
  return {
    type: "bar",
    yaxis: "y",
    x: bands.map((band) => toAxis((band.start + band.end) / 2)),
    width: bands.map((band) => (band.end - band.start) / 1000),
    y: bands.map(() => 1),
    hoverinfo: "skip",
    unselected: { marker: { opacity: 1 } },
    ...more,
  };
}

/** Spikes run off the plot, or they would flatten the small steps that tell the states apart. */
function levelRange(signal) {
  const levels = signal.filter(Number.isFinite).sort();
  const [low, high] = [0.02, 0.98].map((share) => levels[Math.floor(share * levels.length)]);
  const room = (high - low) / 4 || Math.abs(high) / 10 || 1;
  return [low - room, high + room];
}

function drawPlot() {
  const bands = shownBands(), [left, right] = current.shown;
  const signal = new Float32Array(decoded(current.signal).buffer), period = (right - left) / signal.length;
  const fill = (band) => (band.state === null ? "#ffffff" : data.colours[band.state] + (band.drafted ? "48" : "b0"));
  const margins = [{ start: left, end: current.start }, { start: current.end, end: right }];
  const traces = [
    bars(bands, {
      marker: { color: bands.map(fill) },
      text: bands.map(stateName),
      textposition: "inside",
      textfont: { size: 12, color: "#1c2430" },
      hovertext: bands.map(describe),
      hoverinfo: "text",
    }),
    bars(margins, { marker: { color: "#7f879355" } }),
    bars(selection ? [selection] : [], { marker: { color: "#0000", line: { color: "#1f5fbf", width: 4 } } }),
    {
      yaxis: "y2",
      x0: toAxis(left + period / 2),
      dx: period / 1000,
      y: signal,
      mode: "lines",
      line: { color: "#111", width: 1.2, shape: "hvh" },
      hoverinfo: "skip",
    },
  ];
  const boundaries = bands.slice(1).map((band) => ({
    type: "line",
    x0: toAxis(band.start),
    x1: toAxis(band.start),
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: "#586374", width: 1 },
  }));
  const layout = {
    uirevision: data.stretches.indexOf(current) + 1,
    editrevision: performance.now(),
    selectionrevision: performance.now(),
    margin: { t: 28, r: 10, b: 40, l: 60 },
    xaxis: { title: { text: "seconds" }, range: [toAxis(left), toAxis(right)], showgrid: false, zeroline: false },
    yaxis: { range: [0, 1], visible: false, fixedrange: true },
    yaxis2: {
      title: { text: data.unit },
      range: levelRange(signal),
      overlaying: "y",
      tickmode: "auto",
      fixedrange: true,
      showgrid: false,
      zeroline: false,
    },
    uniformtext: { mode: "hide", minsize: 11 },
    shapes: boundaries,
    selections: [],
    barmode: "overlay",
    dragmode: "select",
    selectdirection: "h",
    showlegend: false,
  };
  return Plotly.react(plot, traces, layout, CONFIG);
}

function drawList() {
  const items = listed().map((stretch) => {
    const [item, button, note] = ["li", "button", "small"].map((tag) => document.createElement(tag));
    note.textContent = isChecked(stretch) ? "✓ checked" : `${Math.round(stretch.doubt)} s in doubt`;
    button.append(placeOf(stretch), note);
    button.ariaCurrent = stretch === current;
    button.onclick = () => show(stretch);
    item.append(button);
    return item;
  });
  byId("stretches").replaceChildren(...items);
  byId("stretches").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

function draw() {
  const checked = listed().filter(isChecked).length;
  byId("status").textContent = `${checked} of ${listed().length} stretches checked${isSaved ? "" : "; not saved"}`;
  byId("title").textContent = placeOf(current);
  byId("selection").textContent = selection
    ? `Selected: ${toAxis(selection.start).toFixed(1)} to ${toAxis(selection.end).toFixed(1)} s. Choose its state:`
    : "Click a band or drag across a range to change its state.";
  for (const button of byId("states").children) button.disabled = !selection;
  byId("undo").disabled = !history.length;
  drawList();
  return drawPlot();
}

function show(stretch) {
  [current, selection] = [stretch, null];
  draw();
}

function select(band) {
  selection = band.start < band.end ? band : null;
  draw();
}

function showNext() {
  show(listed()[listed().indexOf(current) + 1] ?? current);
}

function paint(bands) {
  const passage = passageOf(current);
  history.push([current, passage.rows]);
  passage.rows = bands.reduce(painted, passage.rows);
  isSaved = false;
}

function moveBoundary(index, x) {
  const [before, after] = shownBands().slice(index, index + 2), time = fromAxis(x, before.start, after.end);
  if (time !== before.end) paint([{ ...before, end: time }, { ...after, start: time }]);
  show(current);
}

/** The labels file that this page was made from: carried in it or, if very long, chosen by the user. */
async function originalFile() {
  if (data.gzipped) return unzipped(data.gzipped);
  byId("status").textContent = `Choose ${data.name}, which is too long for this page to hold.`;
  const chosen = await new Promise((resolve) => {
    Object.assign(byId("original"), { value: "", onchange: (event) => resolve(event.target.files[0]) }).click();
  });
  if ((await sha256(chosen)) === data.sha256) return new Blob([await chosen.arrayBuffer()]);
  byId("status").textContent = `Not saved: that is not the ${data.name} that this page was made from.`;
  return null;
}

async function save({ checkedOnly }) {
  if (!(original ??= await originalFile())) return;
  const whole = spliced(data, original), stem = data.name.replace(/\.[^.]*$/, "");
  const href = URL.createObjectURL(checkedOnly ? await withoutDrafts(whole) : whole);
  Object.assign(document.createElement("a"), { href, download: `${stem}${checkedOnly ? "-checked" : ""}.csv` }).click();
  isSaved ||= !checkedOnly;
  draw();
}

for (const machine of [...new Set(data.stretches.map((stretch) => stretch.machine))].sort()) {
  byId("machine").append(new Option(machine, machine));
}
for (const button of byId("states").children) {
  const state = "state" in button.dataset ? Number(button.dataset.state) : null;
  button.style.borderLeftColor = data.colours[state];
  button.onclick = () => {
    paint([{ ...selection, state }]);
    show(current);
  };
}
byId("machine").onchange = (event) => {
  event.target.blur();
  show(listed().find((stretch) => !isChecked(stretch)) ?? listed()[0]);
};
byId("confirm").onclick = () => {
  paint(within(passageOf(current).rows, current.start, current.end));
  showNext();
};
byId("skip").onclick = showNext;
byId("undo").onclick = () => {
  const [stretch, rows] = history.pop();
  [passageOf(stretch).rows, isSaved] = [rows, false];
  show(stretch);
};
byId("save").onclick = () => save({ checkedOnly: false });
byId("save-checked").onclick = () => save({ checkedOnly: true });
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === byId("machine")) return;
  [...document.querySelectorAll("[data-key]")].find((button) => button.dataset.key === event.key)?.click();
});
addEventListener("beforeunload", (event) => isSaved || event.preventDefault());

await draw();
// Plotly is still at work when it reports an event, so each redraw waits its turn.
plot.on("plotly_click", ({ points }) => setTimeout(select, 0, shownBands()[points[0].pointIndex]));
plot.on("plotly_selected", (event) => {
  if (!event?.range?.x) return;
  const [start, end] = event.range.x.map((x) => fromAxis(x, ...current.shown)).sort((a, b) => a - b);
  setTimeout(select, 0, { start, end });
});
plot.on("plotly_relayout", (changes) => {
  const [, index] = Object.keys(changes).join().match(/shapes\[(\d+)\]\.x[01]/) ?? [];
  if (index === undefined) return;
  const was = toAxis(shownBands()[index].end), { x0, x1 } = plot.layout.shapes[index];
  setTimeout(moveBoundary, 0, Number(index), Math.abs(x0 - was) > Math.abs(x1 - was) ? x0 : x1);
});
