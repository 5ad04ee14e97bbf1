/* A figure for each group: its runs' latencies as histograms over one logarithmic axis. */
import { byId, colourStyle, element, fill, laneRow, nameOf, queueLabel, small } from "./dom.js";
import {
  counted,
  formatDuration,
  formatRound,
  formatTerms,
  multiplesBetween,
  roundStep,
} from "./format.js";
import { countUpTo } from "./spans.js";

const BINS = 90;
const PLOT_HEIGHT = 58;
const FIGURES_AT_ONCE = 6;
const LABEL_ROOM = 0.19; /* of the axis, which is about 270 pixels long in the narrowest figure */

const percentOf = (part) => `${(100 * part).toFixed(3)}%`;

function axisFor(queues) {
  const deadlines = queues.map((queue) => queue.deadline).filter(Boolean);
  const least = Math.min(...queues.map(({ summary }) => summary.latencies[0]), ...deadlines);
  const most = Math.max(...queues.map(({ summary }) => summary.max), ...deadlines);
  const margin = Math.max((most / Math.max(least, 1)) ** 0.04, 1.02);
  const [low, high] = [Math.max(least, 1) / margin, Math.max(most, 1) * margin];

  return {
    low,
    high,
    place: (ns) => percentOf(Math.log(Math.max(ns, low) / low) / Math.log(high / low)),
    edge: (bin) => low * (high / low) ** (bin / BINS),
  };
}

function roundTimes({ low, high }) {
  const factors = high / low > 300 ? [1] : [1, 2, 5];
  const powers = Array.from({ length: 17 }, (_, exponent) => 10 ** exponent);

  if (high / low < 8) return multiplesBetween(roundStep((high - low) / 6), low, high);
  return powers
    .flatMap((power) => factors.map((factor) => factor * power))
    .filter((ns) => ns >= low && ns <= high);
}

/* The round times whose labels do not touch. */
function ticksOf(axis) {
  const apart = (axis.high / axis.low) ** LABEL_ROOM;
  const ticks = [];

  for (const ns of roundTimes(axis)) if (!(ns < ticks.at(-1) * apart)) ticks.push(ns);
  return ticks;
}

function upright(axis, ns, kind) {
  const x = axis.place(ns);

  return element("line", {
    x1: x,
    x2: x,
    y1: kind === "grid" ? 0 : 3,
    y2: PLOT_HEIGHT,
    class: kind,
  });
}

function histogram(queue, axis) {
  const { latencies } = queue.summary;
  const below = (bin) => (bin ? countUpTo(latencies, axis.edge(bin)) : 0);
  const counts = Array.from({ length: BINS }, (_, bin) => below(bin + 1) - below(bin));
  const most = Math.max(...counts);

  const bar = (count, bin) => {
    const height = Math.max(Math.sqrt(count / most) * (PLOT_HEIGHT - 8), 2.5);
    const late = queue.deadline && latencies[below(bin)] > queue.deadline;
    const range = `${formatDuration(axis.edge(bin))} to ${formatDuration(axis.edge(bin + 1))}`;
    const shape = {
      x: percentOf(bin / BINS),
      width: percentOf(1 / BINS),
      y: PLOT_HEIGHT - height,
      height,
    };

    return element(
      "rect",
      { ...shape, class: late ? "bad" : "" },
      element("title", {}, `${range}: ${counted(count, "job")}`),
    );
  };

  return element("svg", { height: PLOT_HEIGHT, style: colourStyle(queue), role: "img" }, [
    ticksOf(axis).map((ns) => upright(axis, ns, "grid")),
    element("line", { x1: 0, x2: "100%", y1: PLOT_HEIGHT, y2: PLOT_HEIGHT }),
    counts.map((count, bin) => count && bar(count, bin)),
    queue.deadline && upright(axis, queue.deadline, "deadline"),
  ]);
}

function figure(group, several) {
  const queues = group.queues.filter(({ summary }) => summary.latencies.length);
  const axis = axisFor(queues);
  const label = (ns) => element("text", { x: axis.place(ns), y: 14 }, formatRound(ns));

  const row = (queue) => {
    const [p50, p99] = ["p50", "p99"].map((key) => `${key} ${formatDuration(queue.summary[key])}`);
    const title = several ? nameOf(queue.run) : counted(queue.summary.latencies.length, "job");

    return laneRow(title, [p50, element("br", {}), p99], histogram(queue, axis));
  };

  return element("figure", { class: "panel" }, [
    element("h3", {}, queueLabel(group), small(formatTerms(queues[0]))),
    queues.map(row),
    laneRow("", "", element("svg", { height: 20 }, ticksOf(axis).map(label))),
  ]);
}

export function showLatencies(report) {
  const rest = report.groups.filter(({ queues }) =>
    queues.some(({ summary }) => summary.latencies.length),
  );
  const holder = fill(byId("distributions"));

  holder.parentElement.hidden = rest.length === 0;
  byId("more").onclick = () => {
    const count = Math.max(FIGURES_AT_ONCE, holder.children.length);

    holder.append(...rest.splice(0, count).map((group) => figure(group, report.runs.length > 1)));
    byId("more").hidden = rest.length === 0;
  };
  byId("more").onclick();
}
