/* Lays out each queue's jobs and each device's CUs as spans, once, for the timeline to draw. */
import { LATE } from "./load.js";
import { findExcess } from "./occupancy.js";
import { holdsOn, layOutShares } from "./shares.js";
import { Rows, Spans, entryFor, keep, orderOf } from "./spans.js";
import { endOf } from "./statistics.js";

const JOB_ROWS_MAX = 4;
const BLOCK_ROWS_MAX = 32;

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

function withoutGaps(row, gapsByJob) {
  const bars = new Spans(row.length);

  for (let i = 0; i < row.length; i++) {
    const job = row.owner[i];
    let from = row.start[i];

    for (const [start, end] of gapsByJob.get(job) || []) {
      if (start > from) bars.add(from, start, job);
      from = Math.max(from, end);
    }
    bars.add(from, row.end[i], job);
  }
  return bars;
}

/* Lists each job's gaps as [start, end], and cuts them out of the bars that are drawn. */
function layOutGaps({ gaps, declared, queues }) {
  for (const queue of queues) queue.gapsByJob = new Map();
  for (let i = 0; i < gaps.count; i++) {
    const { jobs, gapsByJob } = declared[gaps.queue[i]];
    const start = jobs.release[gaps.job[i]] + gaps.start[i];

    entryFor(gapsByJob, gaps.job[i], () => []).push([start, start + gaps.length[i]]);
  }
  for (const queue of queues) {
    const { running, gapsByJob } = queue;

    queue.bars = gapsByJob.size ? running.map((row) => withoutGaps(row, gapsByJob)) : running;
  }
}

/* Instants, as spans of no length. */
function marksAt(numbers, timeOf) {
  const times = numbers.map(timeOf);
  const marks = new Spans(times.length);

  for (const i of orderOf(times)) marks.add(times[i], times[i], numbers[i]);
  return marks;
}

function layOutWaiting(queue) {
  const { jobs, summary } = queue;
  const { release, start, deadline, outcome } = jobs;

  queue.waiting = new Spans(jobs.count);
  for (let job = 0; job < jobs.count; job++)
    queue.waiting.add(release[job], start[job] >= 0 ? start[job] : endOf(jobs, job), job);
  queue.deadlines = keep(deadline, (time) => time >= 0);
  if (queue.deadlines.some((time, i, all) => time < all[i - 1])) queue.deadlines.sort();
  queue.missed = marksAt(summary.misses, (job) => deadline[job] || release[job]);
  queue.failed = marksAt(summary.aborted, (job) => endOf(jobs, job));
  queue.late = queue.bars.map((row) => {
    const late = new Spans(summary.misses.length);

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
  run.played && queues.every(({ summary }) => summary.aborted.length === 0);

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
