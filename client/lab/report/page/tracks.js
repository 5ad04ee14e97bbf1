/* Lays out each queue's jobs and each device's CUs as spans, once, for the timeline to draw. */
import { CANCELLED, FAILED, LATE, byUrgency } from "./load.js";
import { findExcess } from "./occupancy.js";
import { Rows, Spans, entryFor, keep, orderOf } from "./spans.js";
import { endOf, isMiss } from "./statistics.js";

const JOB_ROWS_MAX = 4;
const BLOCK_ROWS_MAX = 32;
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

/* Queues. */

function layOutRunning(queue) {
  const { start, end, count } = queue.jobs;
  const rows = new Rows(queue.outOfOrder ? JOB_ROWS_MAX : 1);

  queue.running = [new Spans(count)];
  queue.stays = keep(orderOf(start), (job) => end[job] >= 0);
  for (const job of queue.stays) {
    const row = rows.place(start[job], end[job]);

    if (row === queue.running.length) queue.running.push(new Spans());
    queue.running[row].add(start[job], end[job], job);
  }
}

/* Each gap goes into the row of its job, and into queue.gapsByJob as [start, end]. */
function layOutGaps({ gaps, declared, queues }) {
  for (const queue of queues) queue.gapsByJob = new Map();
  for (let i = 0; i < gaps.count; i++) {
    const { jobs, gapsByJob } = declared[gaps.queue[i]];
    const start = jobs.release[gaps.job[i]] + gaps.start[i];

    entryFor(gapsByJob, gaps.job[i], () => []).push([start, start + gaps.length[i]]);
  }
  for (const queue of queues) {
    queue.gaps = queue.running.map((row) => {
      const spans = new Spans();

      for (let i = 0; queue.gapsByJob.size && i < row.length; i++)
        for (const gap of queue.gapsByJob.get(row.owner[i]) || []) spans.add(...gap, row.owner[i]);
      return spans;
    });
  }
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
function holdsOn(queue, named, unions, report) {
  const { start, end, held, heldBy, inKernels } = queue.jobs;
  const holderOf = (number) => named.get(report.texts[number]);
  const holders = Array.from(distinct(heldBy), holderOf).filter(Boolean);
  const urgent = holders.filter((holder) => byUrgency(holder, queue) < 0);
  const above = runningOf(
    urgent.sort((a, b) => a.group.order - b.group.order).slice(0, HOLDERS_MAX),
    unions,
  );
  const equals = new Map(
    holders
      .filter((h) => h !== queue && byUrgency(h, queue) === 0)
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
function layOutShares(queue, forHolds, report) {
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

  queue.held = new Spans();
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

/* Instants, as spans of no length. */
function marksAt(jobs, timeOf) {
  const times = jobs.outcome.map(timeOf);
  const marks = new Spans();

  for (const job of orderOf(times)) marks.add(times[job], times[job], job);
  return marks;
}

function layOutWaiting(queue) {
  const { jobs, summary } = queue;
  const { release, start, deadline, outcome } = jobs;
  const marks = (any, timeOf) => (any ? marksAt(jobs, timeOf) : new Spans());

  queue.waiting = new Spans(jobs.count);
  for (let job = 0; job < jobs.count; job++) {
    queue.waiting.add(release[job], start[job] >= 0 ? start[job] : endOf(jobs, job), job);
  }
  queue.deadlines = keep(deadline, (time) => time >= 0);
  if (queue.deadlines.some((time, i, all) => time < all[i - 1])) queue.deadlines.sort();
  queue.missed = marks(summary.misses.length, (of, job) =>
    isMiss(of) ? deadline[job] || release[job] : NaN,
  );
  queue.failed = marks(summary.failed + summary.cancelled, (of, job) =>
    of === FAILED || of === CANCELLED ? endOf(jobs, job) : NaN,
  );
  queue.late = queue.running.map((row) => {
    const late = new Spans();

    for (let i = 0; summary.misses.length && i < row.length; i++) {
      const job = row.owner[i];

      if (outcome[job] === LATE)
        late.add(Math.max(deadline[job] || 0, row.start[i]), row.end[i], job);
    }
    return late;
  });
}

/* Devices. A share is one queue's use of a set of CUs, or of all CUs if the job names none. */

function layOutBlocks(run) {
  const { blocks } = run;

  for (const queue of run.queues) Object.assign(queue, { sharesByCu: new Map(), blocksEnd: -1 });
  for (let i = 0; i < blocks.count; i++) {
    const queue = run.declared[blocks.queue[i]];
    const [cu, start, end] = [blocks.cu[i], blocks.start[i], blocks.start[i] + blocks.length[i]];
    const rows = entryFor(queue.device.rowsByCu, cu, () => new Rows(BLOCK_ROWS_MAX));
    const share = entryFor(queue.sharesByCu, cu, () => ({
      queue,
      cus: { ranges: [{ first: cu, count: 1 }], count: 1 },
      spans: new Spans(),
      rows: new Map(),
    }));

    share.spans.add(start, end, i);
    entryFor(share.rows, rows.place(start, end), () => new Spans()).add(start, end, i);
    queue.blocksEnd = Math.max(queue.blocksEnd, end);
  }
}

/* A played job's kernel time is what it takes alone, and so counts no other queue's time twice. */
const hasSoloTimes = ({ run, queues }) =>
  run.played && queues.every(({ summary }) => summary.failed + summary.cancelled === 0);

function finishDevice(device) {
  device.shares = device.queues.flatMap((queue) => queue.shares);
  device.rowCount = Math.max(0, ...Array.from(device.rowsByCu.values(), ({ ends }) => ends.length));
  device.mapped = device.shares.filter((share) => share.rows || !share.queue.sharesByCu.size);
  for (const { cus } of device.shares) {
    for (const { first, count } of cus ? cus.ranges : [])
      device.cus = Math.max(device.cus, first + count);
  }
  device.excess = hasSoloTimes(device) ? [] : findExcess(device);
}

function layOutRun(run, report) {
  const named = new Map(run.queues.map((queue) => [queue.name, queue]));
  const [devices, unions] = [new Map(), new Map()];

  run.queues.forEach(layOutRunning);
  for (const queue of run.queues) {
    const index = queue.deviceIndex;
    const known = run.devices.find((device) => device.index === index);

    queue.device = entryFor(devices, index, () => ({
      index,
      cus: 0,
      ...known,
      run,
      queues: [],
      rowsByCu: new Map(),
    }));
    queue.device.queues.push(queue);
  }
  layOutGaps(run);
  layOutBlocks(run);
  for (const queue of run.queues) {
    layOutShares(queue, holdsOn(queue, named, unions, report), report);
    layOutWaiting(queue);
  }
  run.devices = [...devices.values()].sort((a, b) => a.index - b.index);
  run.devices.forEach(finishDevice);
}

function measureExtent(run) {
  [run.first, run.last] = [Infinity, 0];
  for (const queue of run.queues) {
    const shares = queue.shares.map((share) => share.spans);

    for (const spans of [queue.waiting, queue.missed, ...queue.running, ...shares]) {
      if (spans.length === 0) continue;
      run.first = Math.min(run.first, spans.start[0]);
      run.last = Math.max(run.last, spans.lastEnd);
    }
  }
}

export function layOut(report) {
  for (const run of report.runs) {
    layOutRun(run, report);
    measureExtent(run);
  }
  report.first = Math.min(...report.runs.map((run) => run.first));
  report.last = Math.max(...report.runs.map((run) => run.last));
}
