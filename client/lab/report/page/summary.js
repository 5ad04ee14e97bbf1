/* The headline and a card for each run, both about the followed queue, and the table. */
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
import { headline, othersInTrouble, queueInEachRun } from "./headline.js";
import { occupancyBetween } from "./occupancy.js";

/* "1.25 ms" with a smaller unit. */
function figureOf(text) {
  const [, number, unit] = /^([^ %]*) ?(.*)$/.exec(text);

  return [number, unit && small(unit)];
}

function figuresOf({ run, device, summary }) {
  const parts = occupancyBetween(device, run.first, run.last);
  const alarming = (count) => element("span", count ? { class: "bad" } : {}, formatCount(count));
  const missed = [alarming(summary.misses.length), small(`of ${formatCount(summary.deadlines)}`)];

  return definitions([
    ["p50 latency", figureOf(formatDuration(summary.p50))],
    ["p99 latency", figureOf(formatDuration(summary.p99))],
    summary.deadlines
      ? ["deadlines missed", missed]
      : ["longest", figureOf(formatDuration(summary.max))],
    ["failed", summary.failed && alarming(summary.failed)],
    ["occupancy", figureOf(formatPercent(parts.reduce((sum, { part }) => sum + part, 0)))],
  ]);
}

function card(queue) {
  return element("div", { class: "card panel" }, [
    element("h3", {}, nameOf(queue.run), small(formatOrigin(queue.run))),
    queue.summary ? figuresOf(queue) : element("p", {}, "This run has no jobs of that queue."),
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
  const visitor = (queue, job, text) => {
    const onclick = () => {
      view.follow(queue.group);
      view.visit(queue, job);
    };

    return element("button", { class: "quiet link", onclick }, text);
  };
  const ifAny = (heading, key) =>
    report.runs.some((run) => run.queues.some(({ summary }) => summary[key])) && {
      [heading]: (queue, summary) => formatCount(summary[key]),
    };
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
    ...ifAny("Skipped", "skipped"),
    ...ifAny("Cancelled", "cancelled"),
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
  fill(byId("summary"), table(report, view)).classList.toggle("compares", runs.length > 1);
  view.on("followed", (group) => {
    fill(byId("headline"), headline(report, group));
    fill(byId("others"), othersInTrouble(report, view));
    fill(byId("cards"), queueInEachRun(report, group).map(card));
  });
}
