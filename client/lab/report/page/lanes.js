/* The axis, and a lane for each queue. A lane is { row, surface }, and may have find(time, y). */
import { Surface } from "./canvas.js";
import { colourOf, fill, laneRow, queueLabel } from "./dom.js";
import { formatDuration, formatInstant, formatTerms } from "./format.js";
import { countUpTo } from "./spans.js";
import { endOf } from "./statistics.js";

const LANE_HEIGHT = 40;
const BAR_TOP = 11;
const BAR_HEIGHT = 20;
const REACH = 4; /* how many pixels from a job the pointer may be */

export function axisLane() {
  const surface = new Surface(24, (frame) => {
    let taken = 0;

    fill(row.querySelector("small"), `${formatDuration(frame.to - frame.from)} in view`);
    for (const time of frame.ticks) {
      const x = frame.x(time);

      if (taken && x < taken + 4) continue;
      frame.use("rule");
      frame.box(x, x + 1, 8, frame.height);
      frame.use("muted");
      taken = frame.text(formatInstant(time, frame.tickStep, frame.to), x + 5, 18);
    }
  });
  const row = laneRow("", "", surface.canvas);

  row.classList.add("axis");
  return { row, surface };
}

function paintDeadlines(frame, deadlines) {
  const [first, last] = [countUpTo(deadlines, frame.from - 1), countUpTo(deadlines, frame.to)];

  if (last - first > frame.width / 16) return; /* this many marks would hide the jobs */
  frame.use("ink", 0.7);
  for (const time of deadlines.subarray(first, last)) {
    frame.box(frame.x(time), frame.x(time) + 1, BAR_TOP - 3, BAR_HEIGHT + 6);
  }
}

function paintMarks(frame, queue) {
  const { context } = frame;

  frame.use("miss");
  frame.columns(queue.missed, (x) => {
    context.fill(new Path2D(`M${x - 3.5} 2h8l-4 7z`));
    return x + 2;
  });
  frame.use("ink");
  frame.columns(queue.failed, (x) => frame.box(x - 3, x + 4, 2, 7));
}

function paintSelection(frame, jobs, job) {
  const left = Math.max(frame.x(jobs.release[job]), -9) - 3;
  const right = Math.min(frame.x(endOf(jobs, job)), frame.width + 9) + 3;

  frame.use("ink");
  frame.context.strokeStyle = frame.context.fillStyle;
  frame.context.strokeRect(
    Math.round(left) + 0.5,
    BAR_TOP - 2.5,
    Math.round(right - left),
    BAR_HEIGHT + 5,
  );
}

function paintQueue(frame, queue, selected) {
  const height = BAR_HEIGHT / queue.running.length;
  const colour = colourOf(queue);

  frame.grid();
  frame.bars(queue.waiting, BAR_TOP + BAR_HEIGHT / 2 - 1.5, 3, colour, { alpha: 0.55, gap: 0 });
  queue.running.forEach((spans, row) => {
    const [top, rest] = [BAR_TOP + row * height, height - (queue.running.length > 1)];

    /* A hairline joins the parts of a job that has gaps. */
    if (queue.gapsByJob.size) frame.bars(spans, top + rest - 1, 1, colour);
    frame.bars(queue.bars[row], top, rest, colour);
    frame.bars(queue.late[row], top, rest, "miss");
  });
  frame.bars(queue.held, BAR_TOP, BAR_HEIGHT, "panel", { alpha: 0.78, gap: 0, faintest: 0 });
  paintDeadlines(frame, queue.deadlines);
  paintMarks(frame, queue);
  if (selected && selected.queue === queue) paintSelection(frame, queue.jobs, selected.job);
}

/*
 * Looks first at the marks above the bars, then at the row under the pointer, and then at waiting
 * jobs.
 */
function findJob(queue, time, y, reach) {
  const { running } = queue;
  const row = Math.floor(((y - BAR_TOP) / BAR_HEIGHT) * running.length);
  const bars = running[Math.max(0, Math.min(row, running.length - 1))];
  const tracks = [...(y < BAR_TOP ? [queue.missed, queue.failed] : []), bars, queue.waiting];
  const job = tracks.map((spans) => spans.ownerAt(time, reach)).find((owner) => owner >= 0);

  return job === undefined ? null : { queue, job };
}

export function queueLane(queue, view) {
  const surface = new Surface(LANE_HEIGHT, (frame) => paintQueue(frame, queue, view.selected));

  return {
    queue,
    surface,
    row: laneRow(queueLabel(queue), formatTerms(queue), surface.canvas),
    find: (time, y) => findJob(queue, time, y, REACH * surface.frame.pixelNs),
  };
}
