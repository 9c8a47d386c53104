// Drawing a report: its timelines first, and then its charts, one at a time so that the page answers meanwhile.

const stored = (element) => JSON.parse(element.nextElementSibling.textContent);

const timelines = await Promise.all(
  [...document.querySelectorAll(".timeline")].map(async (element) => {
    const data = stored(element);
    return new Timeline(element, data, await Promise.all(data.tracks.map(Track.of)));
  }),
);

for (const link of document.querySelectorAll("[data-machine]")) {
  const timeline = timelines.find(({ data }) => data.offsets);
  const number = timeline?.tracks.findIndex(({ name }) => name === link.dataset.machine) ?? -1;
  link.disabled = number < 0;
  link.onclick = () => {
    timeline.choose(number);
    timeline.goTo(Math.max(link.dataset.time, timeline.data.span[0]));
    timeline.element.scrollIntoView();
  };
}

/** Redraws at the paper's width and back again, since printing sends canvases and charts no resize event. */
function fit({ type }) {
  const isPaper = document.body.classList.toggle("paper", type === "beforeprint");
  for (const timeline of timelines) timeline.draw();
  for (const chart of document.querySelectorAll(".js-plotly-plot")) {
    Plotly.relayout(chart, { width: isPaper ? chart.clientWidth : null, autosize: !isPaper });
  }
}
addEventListener("beforeprint", fit);
addEventListener("afterprint", fit);

// Plotly takes longer to start than all the rest, so it waits until the page has been painted.
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
await pause(100);
document.head.append(Object.assign(document.createElement("script"), { text: document.getElementById("plotly").text }));
for (const chart of document.querySelectorAll(".chart")) {
  await pause(0);
  await Plotly.newPlot(chart, { ...stored(chart), config: { responsive: true, displayModeBar: false } });
}
document.body.dataset.drawn = "";
