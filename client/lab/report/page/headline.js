/* The sentences at the top of the page: how the followed queue fared, and which others missed. */
import { element, nameOf } from "./dom.js";
import { counted, formatCount, formatDuration } from "./format.js";

const OTHERS_MAX = 4;

const POLICIES = new Map([
  ["arbiter", " with the arbiter"],
  ["off", " with no arbitration"],
  ["fifo", " with fifo"],
]);

const strong = (...children) => element("b", {}, children);
const bad = (...children) => element("b", { class: "bad" }, children);

const during = (run) =>
  (run.name === run.policy && POLICIES.get(run.policy)) || [" in “", nameOf(run), "”"];

const separated = (parts, separator, last = separator) =>
  parts.filter(Boolean).map((part, i, all) => [i && (i < all.length - 1 ? separator : last), part]);

const inBrackets = (parts) => parts.some(Boolean) && [" (", separated(parts, ", "), ")"];

const p99Of = ({ p99 }) => element("b", { class: "whole" }, formatDuration(p99));

function aboutDeadlines({ misses, met, deadlines }) {
  const all = counted(deadlines, "deadline");

  if (misses.length) return [bad(`missed ${formatCount(misses.length)}`), ` of ${all}`];
  if (met < deadlines) return `met ${formatCount(met)} of ${all}`;
  return deadlines === 1 ? "met its deadline" : `met all ${all}`;
}

/* The jobs that have no latency, and that a percentile therefore leaves out. */
const unfinished = ({ skipped, failed, cancelled, notRun }) => [
  skipped && `${formatCount(skipped)} skipped`,
  failed && bad(`${formatCount(failed)} failed`),
  cancelled && `${formatCount(cancelled)} cancelled`,
  notRun && `${formatCount(notRun)} with no result`,
];

const aboutLatency = (summary) =>
  summary.p99 >= 0 ? ["had a p99 of ", p99Of(summary)] : "finished no job";

const aboutOnlyRun = ({ summary }) => [
  aboutLatency(summary),
  summary.deadlines && [", and ", aboutDeadlines(summary)],
  inBrackets(unfinished(summary)),
];

/* Deadlines come first, because a run that drops its slow jobs has a good p99. */
function aboutRun({ run, summary }, index, queues) {
  const isTimed = (each) => each && !each.deadlines && each.p99 >= 0;

  if (!summary) return ["had no jobs", during(run)];
  if (summary.deadlines) {
    const p99 = summary.p99 >= 0 && ["p99 ", p99Of(summary)];

    return [aboutDeadlines(summary), during(run), inBrackets([...unfinished(summary), p99])];
  }

  const continues = isTimed(summary) && isTimed(queues[index - 1]?.summary);
  const latency = continues ? p99Of(summary) : aboutLatency(summary);

  return [latency, during(run), inBrackets(unfinished(summary))];
}

/* The run in which the most jobs ended well comes first, and then that with the lowest p99. */
function byMerit(a, b) {
  const success = ({ summary, count }) => (summary ? summary.ok / count : -1);

  return success(b) - success(a) || a.summary?.p99 - b.summary?.p99 || 0;
}

/* The group's queue in each run. A run that has none gets a stand-in with no summary. */
export const queueInEachRun = (report, group) =>
  report.runs.map((run) => group.queues.find((queue) => queue.run === run) || { run });

export function headline(report, group) {
  const queues = queueInEachRun(report, group).sort(byMerit);

  return [
    strong(nameOf(group)),
    " ",
    queues.length === 1 ? aboutOnlyRun(queues[0]) : separated(queues.map(aboutRun), ", ", ", and "),
  ];
}

/* A line for each run in which queues other than the followed one had misses or failures. */
export function othersInTrouble(report, view) {
  const trouble = ({ summary }) => summary.misses.length + summary.failed;
  const mention = ({ group, summary: { misses, deadlines, failed } }) => [
    element("button", { class: "quiet link", onclick: () => view.follow(group) }, nameOf(group)),
    " ",
    separated(
      [
        misses.length && `missed ${formatCount(misses.length)} of ${formatCount(deadlines)}`,
        failed && `had ${counted(failed, "failed job")}`,
      ],
      " and ",
    ),
  ];

  return report.runs.map((run) => {
    const others = run.queues.filter((queue) => queue.group !== view.followed && trouble(queue));
    const named = others.sort((a, b) => trouble(b) - trouble(a)).slice(0, OTHERS_MAX);
    const rest = others.length - named.length;

    return (
      others.length &&
      element("li", {}, [
        bad(counted(others.length, "other queue")),
        " had misses or failures",
        report.runs.length > 1 && during(run),
        ": ",
        separated([...named.map(mention), rest && `and ${formatCount(rest)} more`], ", "),
      ])
    );
  });
}
