/* The whole of each run, as the followed queue's latency over time. Dragging picks what to see. */
import { Surface } from "./canvas.js";
import { colourOf, laneRow, nameOf } from "./dom.js";
import { formatDuration } from "./format.js";
import { isMiss, latencyOf } from "./statistics.js";

/* For each column of pixels, the longest latency of the jobs released in it, and any miss. */
function peaksOf(jobs, frame) {
  const [peaks, missed] = [new Float64Array(frame.width), new Uint8Array(frame.width)];

  for (let job = 0; job < jobs.count; job++) {
    const x = Math.min(Math.floor(frame.x(jobs.release[job])), frame.width - 1);

    peaks[x] = Math.max(peaks[x], latencyOf(jobs, job) || 0);
    if (isMiss(jobs.outcome[job])) missed[x] = 1;
  }
  return { peaks, missed };
}

function paintWindow(frame, view) {
  const [left, right] = [frame.x(view.from), frame.x(view.to)];

  if (view.width >= frame.to - frame.from) return;
  frame.use("ink", 0.1);
  frame.box(left, right, 0, frame.height);
  frame.use("ink", 0.6);
  frame.box(left, left + 1, 0, frame.height);
  frame.box(right - 1, right, 0, frame.height);
}

function pickByDragging(surface, view) {
  const { canvas } = surface;
  let anchor = null;

  const dragged = (event) => anchor !== null && Math.abs(event.offsetX - anchor) > 3;

  canvas.onpointerdown = (event) => {
    anchor = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!dragged(event)) return;
    view.show(...[anchor, event.offsetX].sort((a, b) => a - b).map((x) => surface.frame.time(x)));
  };
  canvas.onpointerup = (event) => {
    if (anchor !== null && !dragged(event)) view.centre(surface.frame.time(anchor));
  };
  canvas.onlostpointercapture = () => (anchor = null);
}

export function overviewLane(queue, view, several) {
  const longest = Math.max(1, ...queue.group.queues.map((each) => each.summary.max || 0));
  let columns = { peaks: [] };

  const surface = new Surface(34, (frame) => {
    const floor = frame.height - 3;

    if (columns.peaks.length !== frame.width) columns = peaksOf(queue.jobs, frame);
    frame.use("rule");
    frame.box(0, frame.width, floor, 1);
    columns.peaks.forEach((peak, x) => {
      const height = Math.max((peak / longest) * (floor - 3), 2);

      if (!peak && !columns.missed[x]) return;
      frame.use(columns.missed[x] ? "miss" : colourOf(queue));
      frame.box(x, x + (queue.count < frame.width / 4 ? 2 : 1), floor - height, height);
    });
    paintWindow(frame, view);
  });
  const about = queue.summary.max >= 0 ? `latency up to ${formatDuration(queue.summary.max)}` : "";

  pickByDragging(surface, view);
  return { row: laneRow(nameOf(several ? queue.run : queue), about, surface.canvas), surface };
}
