// The page itself. Users' names reach it only as text.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent), pack = await decompressed(byId("pack").textContent);
const sheet = new Sheet(data, pack.subarray(...data.csv)), work = new Work(data);
const saver = new Saver(data, sheet, work, byId("chooser"));
const colours = new Map(data.states), tracks = [...sheet.tracks.values()];
const plot = new Plot(byId("plot"), colours, { isDetailed: true });
const overview = new Plot(byId("overview"), colours, { isDetailed: false });
const stretches = data.stretches.map((stretch) => ({ ...stretch, track: sheet.tracks.get(stretch.key) }));
const editor = new Editor(sheet, work, stretches, draw);

const nameOf = (track) => track.file ?? track.machine;
const stranded = () => work.stranded.filter((step) => sheet.tracks.has(step.track));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(text, { isBad = false } = {}) {
  Object.assign(byId("message"), { textContent: text ?? "", className: isBad ? "bad" : "" });
}

function describe(period) {
  const bands = editor.track.bands(period.start, period.end), { state, drafted, confidence } = bands[0];
  const source = drafted ? `model-labelled${confidence && `, ${Math.round(confidence * 100)}% sure`}` : "checked";
  const what = bands.length > 1 ? `${figure(bands.length)} bands` : stateName(state) + (state ? ` (${source})` : "");
  return `${editor.track.times.period(period)} (${duration(period.end - period.start)}): ${what}`;
}

function drawProgress() {
  const { listed } = editor, done = listed.filter((stretch) => editor.isChecked(stretch)).length;
  const periods = tracks.filter((track) => ["", track.machine].includes(editor.machine)).flatMap((track) => track.checked);
  const time = periods.reduce((sum, { start, end }) => sum + end - start, 0);
  const saving = work.isSaved ? (work.latest ? "Saved" : "No changes")
    : work.isKept ? "Not saved, but kept in this browser" : "Not saved, and this browser cannot keep it";
  Object.assign(byId("progress"), { max: listed.length, value: done });
  byId("status").textContent = `${done} of ${listed.length} stretches checked${time ? `, ${duration(time)} in all` : ""}`;
  Object.assign(byId("saving"), { textContent: saving, className: work.isSaved ? "" : "unsaved" });
}

/** The list is one stop for Tab, and its buttons last, so that they keep the focus. */
function drawList() {
  const listed = new Set(editor.listed), list = byId("stretches");
  for (const stretch of stretches) {
    const { button } = stretch, isCurrent = stretch === editor.stretch, isChecked = editor.isChecked(stretch);
    const note = isChecked ? "✓ checked" : `${duration(Math.ceil(stretch.doubt) * 1000)} in doubt`;
    if (button.lastChild.textContent !== note) button.lastChild.textContent = note;
    button.lastChild.classList.toggle("done", isChecked);
    button.parentNode.hidden = !listed.has(stretch);
    if (button.ariaCurrent !== String(isCurrent)) Object.assign(button, { ariaCurrent: isCurrent, tabIndex: isCurrent ? 0 : -1 });
  }
  const { offsetTop, offsetHeight } = editor.stretch.button;
  list.scrollTop = clamp(list.scrollTop, offsetTop + offsetHeight - list.clientHeight, offsetTop);
}

function drawPlace() {
  const { track, view } = editor, { times, span } = track;
  byId("title").textContent = nameOf(track);
  byId("period").textContent = `${times.period(view)} (${times.name})`;
  byId("track").value = track.key;
  byId("day").parentNode.hidden = Boolean(track.file);
  const isTyping = document.activeElement.matches("#go :is(input, button)");
  if (!isTyping) byId("day").value = times.day(Math.round((view.start + view.end) / 2));
  [byId("from").placeholder, byId("to").placeholder] = times.example;
  plot.draw(track, view, { focus: editor.stretchInView, frame: editor.selection });
  overview.draw(track, span, { frame: view });
}

function draw() {
  const { selection } = editor;
  byId("selection").textContent = selection
    ? `Selected: ${describe(selection)}`
    : "Click a band or drag across a range, and choose its state.";
  for (const button of document.querySelectorAll("[data-state], [data-nudge]")) button.ariaDisabled = !selection;
  byId("undo").ariaDisabled = !work.steps.length;
  byId("confirm").firstChild.textContent = editor.stretchInView ? "Confirm this stretch " : "Back to the stretch ";
  byId("excerpt").hidden = sheet.isWhole;
  byId("fault").textContent = "";
  const { length } = stranded();
  byId("stranded").hidden = !length;
  byId("stranded").firstElementChild.textContent = `${length} change${length === 1 ? "" : "s"}`;
  drawProgress();
  drawList();
  drawPlace();
}

function goToTyped(event) {
  event.preventDefault();
  const [from, to] = ["from", "to"].map((id) => byId(id).value.trim()), { times } = editor.track;
  try {
    const start = times.parse(from, byId("day").value);
    editor.goTo(start, to ? times.parse(to, times.day(start)) : undefined);
    byId("from").value = byId("to").value = "";
    plot.svg.focus();
    drawPlace();
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    byId("fault").textContent = error.message;
  }
}

/** One at a time, and a failure is always told. */
async function withFiles(action, failure) {
  if (byId("files").ariaBusy === "true") return;
  byId("files").ariaBusy = true;
  say(`Choose ${data.name}, if you are asked for a file.`);
  try {
    say(await action());
  } catch (error) {
    say(`${failure}: ${error.name === "AbortError" ? "it was cancelled." : error.message}`, { isBad: true });
  }
  byId("files").ariaBusy = false;
  sheet.complete(editor.track);
  draw();
}

function onKey(event) {
  const { key, target } = event;
  if (key === "Escape") return target.matches("input, select") ? plot.svg.focus() : editor.select(null);
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key.toLowerCase());
  const isHeld = event.repeat && (key === "Enter" || (button && !button.closest("#moves")));
  if (step || button || isHeld) event.preventDefault();
  if (step) editor.selectNeighbour(step, { extend: event.shiftKey });
  else if (!isHeld) button?.click();
}

function onPress(button, action) {
  button.onclick = (event) => {
    if (button.ariaDisabled !== "true") action(event);
  };
}

for (const track of tracks) {
  const own = stretches.filter((stretch) => stretch.track === track), signal = new Signal(pack, track, own);
  const edges = [signal.outline.start, signal.outline.end, ...own.flatMap((stretch) => stretch.shown)];
  const span = { start: Math.min(...edges), end: Math.max(...edges) };
  Object.assign(track, { signal, span, times: track.file ? new FileTimes() : new PlantTimes(data) });
  byId("track").append(new Option(nameOf(track), track.key));
}
for (const machine of new Set(tracks.map((track) => track.machine))) byId("machine").append(new Option(machine, machine));
for (const stretch of stretches) {
  const place = `${nameOf(stretch.track)} at ${stretch.track.times.full(stretch.start)}`;
  stretch.button = element("button", {}, place, element("small"));
  onPress(stretch.button, () => {
    editor.show(stretch);
    plot.svg.scrollIntoView({ block: "nearest" });
  });
  byId("stretches").append(element("li", {}, stretch.button));
}

const actions = {
  confirm: () => editor.confirm(),
  next: () => editor.showNeighbour(1),
  previous: () => editor.showNeighbour(-1),
  undo: () => editor.undo(),
  whole: () => editor.showWhole(),
  "zoom-in": () => editor.zoom(1 / 2),
  "zoom-out": () => editor.zoom(2),
  earlier: () => editor.pan(-1 / 2),
  later: () => editor.pan(1 / 2),
  "band-before": () => editor.selectNeighbour(-1, { extend: false }),
  "band-after": () => editor.selectNeighbour(1, { extend: false }),
  adopt: () => editor.adopt(stranded()),
  discard: () => {
    work.discard(stranded());
    draw();
  },
  save: () => withFiles(() => saver.save(), "Not saved"),
  copy: () => withFiles(() => saver.downloadCopy(), "Not downloaded"),
  "save-checked": () => withFiles(() => saver.downloadChecked(), "Not downloaded"),
  open: () => withFiles(() => saver.open(), "Not opened"),
};
for (const [id, action] of Object.entries(actions)) onPress(byId(id), action);
for (const button of document.querySelectorAll("[data-state]")) onPress(button, () => editor.label(button.dataset.state));
for (const button of document.querySelectorAll("[data-nudge]")) onPress(button, () => editor.nudge(Number(button.dataset.nudge)));
byId("from").onclick = ({ target, detail }) => detail || target.select();
byId("go").onsubmit = goToTyped;
byId("machine").onchange = ({ target }) => editor.list(target.value);
byId("track").onchange = ({ target }) => editor.showWhole(sheet.tracks.get(target.value));
// A list keeps the keys to itself, so after a choice with the mouse it hands them back.
addEventListener("change", ({ target }) => target.matches("select:not(:focus-visible)") && plot.svg.focus());
followPointer(plot, overview, editor);
plot.svg.addEventListener("pointermove", (event) => (byId("pointed").textContent = describe(bandAt(plot, event))));
plot.svg.onpointerleave = () => (byId("pointed").textContent = "");
addEventListener("keydown", onKey);
addEventListener("beforeunload", (event) => work.isSaved || event.preventDefault());
addEventListener("storage", () => {
  work.refresh();
  sheet.apply(work.steps);
  draw();
});

sheet.apply(work.steps);
editor.list("");
new ResizeObserver(drawPlace).observe(byId("stage"));
matchMedia("print").onchange = drawPlace;
