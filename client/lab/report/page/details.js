/* Describes what is under the pointer: a job, a block, or an instant on a device. */
import { blame } from "./blame.js";
import { definitions, element, nameOf, queueLabel, small } from "./dom.js";
import {
  counted,
  dotted,
  formatBytes,
  formatCount,
  formatDuration,
  formatInstant,
  formatPercent,
} from "./format.js";
import { FAILED, OUTCOMES } from "./load.js";
import { occupancyBetween } from "./occupancy.js";
import { isMiss, latencyOf } from "./statistics.js";

const NAME_LENGTH_MAX = 160;
const QUEUES_MAX = 8;

const ifKnown = (ns) => !Number.isNaN(ns) && formatDuration(ns);

function kernelName(report, number) {
  const name = report.texts[number];

  return (
    name &&
    nameOf({ name: name.length > NAME_LENGTH_MAX ? `${name.slice(0, NAME_LENGTH_MAX)}…` : name })
  );
}

function describeDeadline(jobs, job) {
  const allowed = jobs.deadline[job] - jobs.release[job];
  const slack = allowed - latencyOf(jobs, job);
  const verdict = `, ${formatDuration(Math.abs(slack))} ${slack < 0 ? "over" : "to spare"}`;

  return ifKnown(allowed) && formatDuration(allowed) + (Number.isNaN(slack) ? "" : verdict);
}

function describeWork(jobs, job) {
  const taking = (ns) => (ns ? ` in ${formatDuration(ns)}` : "");

  return dotted([
    jobs.kernels[job] && counted(jobs.kernels[job], "kernel") + taking(jobs.inKernels[job]),
    jobs.bytes[job] && `${formatBytes(jobs.bytes[job])} moved` + taking(jobs.inTransfers[job]),
    jobs.idle[job] && `${formatDuration(jobs.idle[job])} in gaps`,
  ]);
}

function describeDelays(report, queue, job) {
  const delays = blame(report, queue, job);
  const rest = delays.length - QUEUES_MAX;
  const entry = ([name, ns], index) => [
    index && " · ",
    name === queue.name ? "its own queue" : element("b", {}, nameOf({ name })),
    ` ${formatDuration(ns)}`,
  ];

  return delays.length && [delays.slice(0, QUEUES_MAX).map(entry), rest > 0 && ` · ${rest} more`];
}

function describeJob(report, { queue, job }) {
  const { jobs } = queue;
  const cus = report.cuSets[jobs.cus[job]];
  const outcome = jobs.outcome[job];
  const wentWrong = isMiss(outcome) || outcome === FAILED;
  const verdict = element("span", wentWrong ? { class: "bad" } : {}, OUTCOMES[outcome]);
  const instant = (times) => times[job] >= 0 && formatInstant(times[job], 1000);
  const where = report.runs.length > 1 && [" · ", nameOf(queue.run)];

  return [
    element("h3", {}, queueLabel(queue), small(` job ${formatCount(job)} · `, verdict, where)),
    definitions([
      ["Released", instant(jobs.release)],
      ["Started", instant(jobs.start)],
      ["Ended", instant(jobs.end)],
      ["Waited", ifKnown(jobs.start[job] - jobs.release[job])],
      ["Ran", ifKnown(jobs.end[job] - jobs.start[job])],
      ["Latency", ifKnown(latencyOf(jobs, job))],
      ["Deadline", describeDeadline(jobs, job)],
      ["Held", jobs.held[job] && formatDuration(jobs.held[job])],
      ["Delayed by", describeDelays(report, queue, job)],
      ["Work", describeWork(jobs, job)],
      [jobs.kernels[job] > 1 ? "Longest" : "Kernel", kernelName(report, jobs.kernelName[job])],
      ["CUs", cus && cus.text],
    ]),
  ];
}

function describeBlock(report, { queue, block }) {
  const { blocks } = queue.run;

  return [
    element("h3", {}, queueLabel(queue), small(` a block on CU ${blocks.cu[block]}`)),
    definitions([
      ["Kernel", kernelName(report, blocks.kernelName[block])],
      ["Threads", blocks.threads[block] && formatCount(blocks.threads[block])],
      ["Started", formatInstant(blocks.start[block], 1000)],
      ["Ran", formatDuration(blocks.length[block])],
    ]),
  ];
}

function describeMoment({ device, from, to }) {
  const parts = occupancyBetween(device, from, to).filter(({ part }) => part > 0);
  const total = parts.reduce((sum, { part }) => sum + part, 0);
  const largest = parts.sort((a, b) => b.part - a.part).slice(0, QUEUES_MAX);

  return [
    element(
      "h3",
      {},
      `${formatPercent(total)} occupied`,
      small(` at ${formatInstant(from, to - from)}`),
    ),
    definitions(largest.map(({ queue, part }) => [formatPercent(part), queueLabel(queue)])),
  ];
}

export function describe(report, found) {
  if ("device" in found) return describeMoment(found);
  return "block" in found ? describeBlock(report, found) : describeJob(report, found);
}
