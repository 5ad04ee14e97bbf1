/* The headline and a card for each run, both about the followed queue, and the table. */
import { occupancyBetween } from "./device.js";
import { byId, definitions, element, fill, nameOf, queueLabel, small } from "./dom.js";
import {
  counted,
  dotted,
  formatCount,
  formatDuration,
  formatOrigin,
  formatPercent,
  threeDigits,
} from "./format.js";

const strong = (...children) => element("b", {}, children);

function aboutMisses({ misses, deadlines }) {
  if (deadlines === 0) return "";
  if (misses.length === 0)
    return deadlines === 1
      ? ", and met its deadline"
      : `, and met all ${formatCount(deadlines)} deadlines`;
  return [
    ", and ",
    element("b", { class: "bad" }, `missed ${formatCount(misses.length)}`),
    ` of ${counted(deadlines, "deadline")}`,
  ];
}

const POLICIES = new Map([
  ["arbiter", " with the arbiter"],
  ["off", " with no arbitration"],
  ["fifo", " with fifo"],
]);

const during = (run) =>
  (run.name === run.policy && POLICIES.get(run.policy)) || [" in “", nameOf(run), "”"];

function headline(group) {
  const timed = group.queues
    .filter(({ summary }) => summary.p99 >= 0)
    .sort((a, b) => a.summary.p99 - b.summary.p99);
  const [best, worst] = [timed[0], timed[timed.length - 1]];
  const p99 = ({ summary }) => strong(formatDuration(summary.p99));

  if (!best) return ["No job of ", strong(nameOf(group)), " ran to its end"];
  return [
    strong(nameOf(group)),
    [" had a p99 of ", p99(best)],
    best === worst
      ? aboutMisses(best.summary)
      : [during(best.run), ", and ", p99(worst), during(worst.run)],
  ];
}

/* "1.25 ms" with a smaller unit. */
function figureOf(text) {
  const [, number, unit] = /^([^ %]*) ?(.*)$/.exec(text);

  return [number, unit && small(unit)];
}

function card({ run, device, summary }) {
  const parts = occupancyBetween(device, run.first, run.last);
  const missed = element(
    "span",
    summary.misses.length ? { class: "bad" } : {},
    formatCount(summary.misses.length),
  );

  return element("div", { class: "card panel" }, [
    element("h3", {}, nameOf(run), small(formatOrigin(run))),
    definitions([
      ["p50 latency", figureOf(formatDuration(summary.p50))],
      ["p99 latency", figureOf(formatDuration(summary.p99))],
      summary.deadlines
        ? ["deadlines missed", [missed, small(`of ${formatCount(summary.deadlines)}`)]]
        : ["longest", figureOf(formatDuration(summary.max))],
      ["occupancy", figureOf(formatPercent(parts.reduce((sum, { part }) => sum + part, 0)))],
    ]),
  ]);
}

/* Caveats about the data, which the reader should see before the figures. */
function notesOn(run) {
  const total = (countOf) => run.queues.reduce((sum, queue) => sum + countOf(queue), 0);
  const notRun = total(({ summary }) => summary.notRun);
  const withoutBlocks = total((queue) => queue.withoutBlocks);
  const name = run.name === run.policy ? `${run.file} (${run.name})` : run.file;
  const notes = [
    run.forecast && "has no results of its own. These are the simulator's.",
    run.cut && "was cut short, and is shown up to the cut.",
    run.dropped && `lacks ${counted(run.dropped, "job")} that the recorder dropped.`,
    withoutBlocks &&
      `has no blocks for ${counted(withoutBlocks, "later job")}, whose occupancy is inferred.`,
    notRun && `has no results for ${counted(notRun, "job")}, so only their releases are shown.`,
  ];

  return notes.filter(Boolean).map((note) => element("li", {}, nameOf({ name }), ` ${note}`));
}

function table(report, view) {
  const several = report.runs.length > 1;
  const visitor = (queue, job, text) =>
    element("button", { class: "quiet link", onclick: () => view.visit(queue, job) }, text);
  const missed = (queue, { misses, deadlines }) =>
    misses.length
      ? element("span", { class: "bad" }, visitor(queue, misses[0], formatCount(misses.length)))
      : deadlines
        ? "0"
        : "–";
  const columns = {
    Jobs: (queue) => formatCount(queue.count),
    p50: (queue, { p50 }) => formatDuration(p50),
    p90: (queue, { p90 }) => formatDuration(p90),
    p99: (queue, { p99 }) => formatDuration(p99),
    Longest: (queue, { worst, max }) =>
      worst < 0 ? "–" : visitor(queue, worst, formatDuration(max)),
    Missed: missed,
    Failed: (queue, { failed }) => formatCount(failed),
    "Jobs/s": (queue, { perSecond }) => threeDigits(perSecond),
  };
  const row = (queue, index) =>
    element("tr", {}, [
      element("th", { scope: "row" }, index === 0 && queueLabel(queue)),
      element("th", { scope: "row" }, several && nameOf(queue.run)),
      Object.values(columns).map((cell) => element("td", {}, cell(queue, queue.summary))),
    ]);
  const headings = ["Queue", several ? "Run" : "", ...Object.keys(columns)];

  return [
    element(
      "thead",
      {},
      element(
        "tr",
        {},
        headings.map((heading) => element("th", { scope: "col" }, heading)),
      ),
    ),
    report.groups.map((group) => element("tbody", {}, group.queues.map(row))),
  ];
}

export function showSummary(report, view) {
  const { runs } = report;
  const total = (key) => runs.flatMap((run) => run[key]).reduce((sum, { count }) => sum + count, 0);

  document.title = `${runs.map((run) => run.name).join(", ")} · gpuarb report`;
  fill(
    byId("origin"),
    dotted([
      runs.length > 1 && counted(runs.length, "run"),
      counted(report.groups.length, "queue"),
      counted(total("queues"), "job"),
      total("blocks") && counted(total("blocks"), "block"),
      formatDuration(report.last - report.first),
    ]),
  );
  fill(byId("notes"), runs.map(notesOn));
  fill(byId("summary"), table(report, view));
  view.on("followed", (group) => {
    fill(byId("headline"), headline(group));
    fill(byId("cards"), group.queues.map(card));
  });
}
