/* Buttons, keys, the pointer and the address all change the view. */
import { describe } from "./details.js";
import { byId, element, fill } from "./dom.js";
import { countUpTo } from "./spans.js";

const ZOOM = 0.5;
const PAN = 0.2; /* of the view's width */

/* Going from job to job. */

/* The subject's queues in a direction, 1 or -1, starting after that of the selected job. */
function queuesOnward(view, direction) {
  const queues = direction > 0 ? view.subject.queues : [...view.subject.queues].reverse();
  const first = queues.indexOf(view.selected?.queue) + 1;

  return [...queues.slice(first), ...queues.slice(0, first)];
}

function visitWorst(view) {
  const queue = queuesOnward(view, 1).find(({ summary }) => summary.worst >= 0);

  if (queue) view.visit(queue, queue.summary.worst);
}

/* After a run's last miss in that direction comes the nearest run that has any. */
function visitMiss(view, direction) {
  if (view.selected) {
    const { queue, job } = view.selected;
    const { misses } = queue.summary;
    const next = misses[direction > 0 ? countUpTo(misses, job) : countUpTo(misses, job - 1) - 1];

    if (next !== undefined) return view.visit(queue, next);
  }

  const other = queuesOnward(view, direction).find(({ summary }) => summary.misses.length);

  return other && view.visit(other, other.summary.misses.at(direction > 0 ? 0 : -1));
}

function visitNeighbour(view, direction) {
  const queue = view.selected ? view.selected.queue : view.followed.queues[0];
  const job = view.selected
    ? view.selected.job + direction
    : countUpTo(queue.jobs.release, view.from - 1);

  if (job >= 0 && job < queue.count) view.visit(queue, job);
}

export function connectButtons(report, view) {
  const keys = {
    w: () => view.zoom(ZOOM),
    s: () => view.zoom(1 / ZOOM),
    a: () => view.pan(-PAN * view.width),
    d: () => view.pan(PAN * view.width),
    0: () => view.showAll(),
    j: () => visitWorst(view),
    n: () => visitMiss(view, 1),
    p: () => visitMiss(view, -1),
    ",": () => visitNeighbour(view, -1),
    ".": () => visitNeighbour(view, 1),
    escape: () => view.change({ selected: null }),
  };
  const buttons = { "zoom-in": "w", "zoom-out": "s", "zoom-all": "0", worst: "j", miss: "n" };
  const chooser = fill(
    byId("queue"),
    report.groups.map((group) => element("option", {}, group.name)),
  );

  Object.assign(keys, { "+": keys.w, "-": keys.s, arrowleft: keys.a, arrowright: keys.d });
  for (const [id, key] of Object.entries(buttons)) byId(id).onclick = keys[key];
  document.onkeydown = (event) => {
    const action = keys[event.key.toLowerCase()];
    const movesInList = event.target === chooser && event.key.startsWith("Arrow");

    if (!action || event.ctrlKey || event.metaKey || event.altKey || movesInList) return;
    event.preventDefault();
    action();
  };
  chooser.onchange = () => view.follow(report.groups[chooser.selectedIndex]);
  view.on("followed", ({ order }) => (chooser.selectedIndex = order));
  view.on("selected", () => {
    const { queues } = view.subject;

    byId("worst").disabled = !queues.some(({ summary }) => summary.worst >= 0);
    byId("miss").disabled = !queues.some(({ summary }) => summary.misses.length);
  });
}

/* The pointer. */

function showTooltip(report, found, event) {
  const tooltip = byId("tooltip");
  const beside = (at, size, room) => Math.max(4, at + 14 + size < room ? at + 14 : at - 14 - size);

  tooltip.hidden = !found;
  if (!found) return;
  fill(tooltip, describe(report, found));
  /* So that the window's edge cannot shrink the tooltip while it is measured. */
  tooltip.style.left = "0";
  tooltip.style.top = `${beside(event.clientY, tooltip.offsetHeight, window.innerHeight)}px`;
  tooltip.style.left = `${beside(event.clientX, tooltip.offsetWidth, window.innerWidth)}px`;
}

export function connectPointer(report, view, { surface, find }) {
  const { canvas } = surface;
  const under = (event) =>
    find && surface.frame && find(surface.frame.time(event.offsetX), event.offsetY);
  const pixelNs = () => view.width / canvas.clientWidth;
  let drag = null;

  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, from: view.from, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (drag && Math.abs(event.clientX - drag.x) > 3) drag.moved = true;
    if (drag && drag.moved) view.pan(drag.from + (drag.x - event.clientX) * pixelNs() - view.from);
    showTooltip(report, !drag && under(event), event);
  };
  canvas.onpointerup = (event) => {
    const found = under(event);

    if (drag && !drag.moved) view.change({ selected: found && "job" in found ? found : null });
  };
  canvas.onlostpointercapture = () => (drag = null);
  canvas.onpointerleave = () => showTooltip(report, null);
  canvas.ondblclick = (event) => view.zoom(ZOOM ** 2, event.offsetX / canvas.clientWidth);
  canvas.onwheel = (event) => {
    const pixels = (delta) => (event.deltaMode ? delta * 32 : delta);

    if (event.ctrlKey || event.metaKey) {
      view.zoom(
        2 ** Math.max(-0.5, Math.min(pixels(event.deltaY) / 60, 0.5)),
        event.offsetX / canvas.clientWidth,
      );
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      view.pan(pixels(event.deltaX) * pixelNs());
    } else {
      return; /* the page scrolls */
    }
    event.preventDefault();
    showTooltip(report, null);
  };
}
