/* Infers when each job was held, and so when it had its CUs. */
import { byUrgency } from "./load.js";
import { Spans, entryFor, orderOf } from "./spans.js";

const HOLDERS_MAX = 8;

/* The union of the spans. */
function unionOf(tracks) {
  if (tracks.length === 1) return tracks[0];

  const union = new Spans();
  const column = (key) => {
    const all = new Float64Array(tracks.reduce((sum, spans) => sum + spans.length, 0));
    let at = 0;

    for (const spans of tracks) {
      all.set(spans[key].subarray(0, spans.length), at);
      at += spans.length;
    }
    return all;
  };
  const [start, end] = [column("start"), column("end")];

  for (const i of orderOf(start)) union.add(start[i], end[i], 0);
  return union;
}

/* Many queues have the same holders, so the unions are cached. */
function runningOf(queues, unions) {
  const key = queues.map((queue) => queue.group.order).join();

  return entryFor(unions, key, () => unionOf(queues.flatMap((queue) => queue.running)));
}

function distinct(values) {
  const seen = new Set();

  for (let i = 0; i < values.length; i++) if (values[i] !== values[i - 1]) seen.add(values[i]);
  return seen;
}

/*
 * A receipt says which queue held a job, but not when. The job is assumed to be held while a more
 * urgent holder ran, or while an equal holder ran a whole job between this job's start and end,
 * if that leaves about enough time for this job's own kernels.
 * Returns a function that takes a job and calls back with each such span.
 */
function holdsOnRank(queue, terms, named, unions, report) {
  const { start, end, held, heldBy, inKernels } = queue.jobs;
  const holderOf = (number) => named.get(report.texts[number]);
  const holders = Array.from(distinct(heldBy), holderOf).filter(Boolean);
  const urgent = holders.filter((holder) => holder !== queue && byUrgency(holder, terms) < 0);
  const above = runningOf(
    urgent.sort((a, b) => a.group.order - b.group.order).slice(0, HOLDERS_MAX),
    unions,
  );
  const equals = new Map(
    holders
      .filter((h) => h !== queue && byUrgency(h, terms) === 0)
      .map((h) => [h.name, h.running[0]]),
  );
  const fitsWithin = (job, from, to) =>
    from > start[job] && to < end[job] && to - from < end[job] - start[job] - 0.9 * inKernels[job];

  return (job, visit) => {
    const equal = equals.size && equals.get(report.texts[heldBy[job]]);
    const spans = equal || above;

    if (!held[job]) return;
    for (let i = spans.after(start[job]); i < spans.length && spans.start[i] < end[job]; i++) {
      if (equal && !fitsWithin(job, spans.start[i], spans.end[i])) continue;
      visit(Math.max(spans.start[i], start[job]), Math.min(spans.end[i], end[job]));
    }
  };
}

/* Like holdsOnRank, but a job that exceeded its budget has only its queue's ordinary priority. */
export function holdsOn(queue, named, unions, report) {
  const usual = holdsOnRank(queue, queue, named, unions, report);

  if (!queue.budget) return usual;

  const unreserved = holdsOnRank(queue, { priority: queue.priority }, named, unions, report);

  return (job, visit) => (queue.jobs.overBudget[job] ? unreserved : usual)(job, visit);
}

/* The part of a job's time on the device in which its kernels had its CUs. */
function dutyOf(jobs, job, active) {
  const known = jobs.inKernels[job] || jobs.inTransfers[job];

  return Math.min(1, known ? jobs.inKernels[job] / Math.max(active, 1) : jobs.kernels[job]);
}

const overflowOf = (jobs, job, active) =>
  Math.max(Math.min(jobs.inKernels[job], jobs.end[job] - jobs.start[job]) - active, 0);

/* Like forHolds, but visits the job's gaps too. The spans come in order and do not overlap. */
function withGaps(forHolds, gapsByJob) {
  return (job, visit) => {
    const pauses = [...(gapsByJob.get(job) || [])];
    let reached = 0;

    forHolds(job, (start, end) => pauses.push([start, end]));
    for (const [start, end] of pauses.sort((a, b) => a[0] - b[0])) {
      if (end > reached) visit(Math.max(start, reached), end);
      reached = Math.max(reached, end);
    }
  };
}

/*
 * Splits each job's time on the device into holds, gaps and running spans. The running spans count
 * as its use of CUs, unless the trace has blocks.
 */
export function layOutShares(queue, forHolds, report) {
  const { jobs, gapsByJob } = queue;
  const forPauses = gapsByJob.size ? withGaps(forHolds, gapsByJob) : forHolds;
  const byCus = new Map();
  const newSpans = () => new Spans(byCus.size ? 0 : jobs.count);
  let job, onCus, active, duty, heldDuty, from;

  const hold = (start, end) => queue.held.add(start, end, job);
  const runUntil = (time) => from < time && onCus.add(from, time, job, duty);
  const subtract = (start, end) => (active -= end - start);
  const pause = (start, end) => {
    runUntil(start);
    if (heldDuty) onCus.add(start, end, job, heldDuty);
    from = end;
  };

  queue.held = new Spans(jobs.count);
  queue.withoutBlocks = 0;
  for (job of queue.stays) {
    from = jobs.start[job];

    const span = (active = jobs.end[job] - from);

    forPauses(job, subtract);
    duty = from > queue.blocksEnd ? dutyOf(jobs, job, active) : 0;
    if (duty && queue.sharesByCu.size) queue.withoutBlocks++;
    onCus = entryFor(byCus, jobs.cus[job], newSpans);
    if (active < span) {
      /* Kernel time that does not fit between the inferred holds must have fallen within them. */
      heldDuty = duty && !gapsByJob.has(job) && overflowOf(jobs, job, active) / (span - active);
      forHolds(job, hold);
      forPauses(job, pause);
    }
    runUntil(jobs.end[job]);
  }
  queue.shares = Array.from(byCus, ([set, spans]) => ({ queue, cus: report.cuSets[set], spans }));
  queue.shares.push(...queue.sharesByCu.values());
}
