// What a mouse or a finger does on the plots.

const REACH = 5;

/** Calls `moved` during a drag, and then `dropped`; or `clicked` if the pointer stayed put. Each gets the first event too. */
function onGesture(element, { moved, dropped = moved, clicked, cancelled }) {
  let first = null, hasMoved = false;
  element.onpointerdown = (event) => {
    if (event.button) return;
    [first, hasMoved] = [event, false];
    element.setPointerCapture(event.pointerId);
  };
  element.onpointermove = (event) => {
    if (first && (hasMoved ||= Math.abs(event.clientX - first.clientX) > REACH / 2)) moved(event, first);
  };
  element.onpointerup = (event) => {
    if (first) (hasMoved ? dropped : clicked)(event, first);
    first = null;
  };
  element.onpointercancel = () => {
    first = null;
    cancelled?.();
  };
}

/** The band that a pointer means. One that is too narrow to hit is meant from a few pixels away. */
function bandAt(plot, event) {
  const time = plot.timeAt(event), reach = (event.pointerType === "touch" ? 2 : 1) * REACH * plot.msPerPixel;
  const distance = (band) => Math.max(band.start - time, time - band.end, 0);
  const near = plot.track.bands(plot.view.start, plot.view.end).filter((band) => distance(band) <= reach);
  near.sort((a, b) => distance(a) - distance(b));
  return near.find((band) => plot.areBandsApart && band.end - band.start < 2 * reach) ?? near[0];
}

/** The time of the boundary that a drag from here would move, if any. */
function boundaryAt(plot, event) {
  if (!plot.areBandsApart || event.shiftKey) return undefined;
  const distance = (time) => Math.abs(time - plot.timeAt(event)) / plot.msPerPixel;
  const times = plot.track.bands(plot.view.start, plot.view.end).slice(1).map((band) => band.start);
  return times.filter((time) => distance(time) <= REACH).sort((a, b) => distance(a) - distance(b))[0];
}

function followPointer(plot, overview, editor) {
  const range = (event, first) => {
    const [start, end] = [boundaryAt(plot, first) ?? plot.timeAt(first), plot.timeAt(event)].sort((a, b) => a - b);
    return { start, end };
  };
  onGesture(plot.svg, {
    moved: (event, first) => plot.outline(range(event, first)),
    dropped: (event, first) => {
      const boundary = boundaryAt(plot, first);
      if (boundary === undefined) editor.select(range(event, first));
      else editor.moveBoundary(boundary, plot.timeAt(event));
    },
    clicked: (event) => editor.select(bandAt(plot, event)),
    cancelled: () => plot.outline(editor.selection),
  });
  plot.svg.addEventListener("pointermove", (event) => {
    plot.svg.classList.toggle("at-boundary", boundaryAt(plot, event) !== undefined);
  });
  plot.svg.onwheel = (event) => {
    event.preventDefault();
    editor.zoom(2 ** clamp(event.deltaY / 300, -1, 1), plot.timeAt(event));
  };
  const centre = (event) => editor.centre(overview.timeAt(event));
  onGesture(overview.svg, { moved: centre, clicked: centre });
}
