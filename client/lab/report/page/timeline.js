/* Puts the lanes on the page, and repaints those that can be seen when the view changes. */
import { currentColours } from "./canvas.js";
import { connectPointer } from "./controls.js";
import { describe } from "./details.js";
import { deviceLanes } from "./device.js";
import { byId, element, fill, nameOf, small } from "./dom.js";
import { formatOrigin } from "./format.js";
import { axisLane, queueLane } from "./lanes.js";
import { overviewLane } from "./overview.js";

function lanesOfRun(run, view, several) {
  const heading = element(
    "div",
    { class: "run" },
    element("b", {}, nameOf(run)),
    small(formatOrigin(run)),
  );
  const lanesOfDevice = (device) => [
    ...run.queues
      .filter((queue) => queue.device === device && queue.count)
      .map((queue) => queueLane(queue, view)),
    ...deviceLanes(device, view),
  ];

  return [...(several ? [{ row: heading }] : []), ...run.devices.flatMap(lanesOfDevice)];
}

/* Measuring comes first, since painting makes the browser lay the page out again. */
function repaint(lanes, range) {
  const colours = currentColours();
  const due = lanes.filter(({ surface }) => surface.stale && surface.visible);

  for (const { surface } of due) surface.repaint(range, colours);
}

/* The details stick to the bottom of the window, so the lanes make room above them. */
function showSelection(report, selected, lanes) {
  const lane = selected && lanes.find(({ queue }) => queue === selected.queue);
  const details = fill(byId("selection"), selected && describe(report, selected));

  details.hidden = !selected;
  byId("lanes").style.setProperty("--details", `${details.offsetHeight}px`);
  if (!lane) return;
  lane.row.scrollIntoView({ block: "nearest" });

  const room = window.innerHeight - details.offsetHeight;

  window.scrollBy(0, Math.max(0, Math.ceil(lane.row.getBoundingClientRect().bottom - room)));
}

/* Returns a function that paints at once. */
export function showTimeline(report, view) {
  const several = report.runs.length > 1;
  const rows = [axisLane(), ...report.runs.flatMap((run) => lanesOfRun(run, view, several))];
  const lanes = rows.filter((lane) => lane.surface);
  let overviews = [];
  let request = 0;

  const paint = () => {
    request = 0;
    repaint(overviews, { from: view.first, to: view.last });
    repaint(lanes, view);
  };
  const paintSoon = () => (request = request || requestAnimationFrame(paint));
  const paintAllSoon = () => {
    for (const { surface } of [...lanes, ...overviews]) surface.stale = true;
    paintSoon();
  };

  fill(
    byId("lanes"),
    rows.map((lane) => lane.row),
  );
  for (const lane of lanes) connectPointer(report, view, lane);
  view.on("followed", (group) => {
    overviews = group.queues.map((queue) => overviewLane(queue, view, several));
    fill(
      byId("overview"),
      overviews.map((lane) => lane.row),
    );
  });
  view.on("selected", (selected) => showSelection(report, selected, lanes));
  view.listeners.push(paintAllSoon);
  window.addEventListener("resize", paintAllSoon);
  window.addEventListener("scroll", paintSoon, true);
  return paint;
}
