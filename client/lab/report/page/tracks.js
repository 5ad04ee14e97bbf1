/* Lays out each queue's jobs and each device's CUs as spans, once, for the timeline to draw. */
import { LATE, NOT_RUN, OK, byUrgency } from "./load.js";
import { Rows, Spans, orderOf } from "./spans.js";
import { isMiss } from "./statistics.js";

const JOB_ROWS_MAX = 4;
const BLOCK_ROWS_MAX = 32;
const HOLDERS_MAX = 8;

function entryFor(map, key, create) {
  if (!map.has(key)) map.set(key, create());
  return map.get(key);
}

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
  queue.stays = orderOf(start).filter((job) => end[job] >= 0);
  for (const job of queue.stays) {
    const row = rows.place(start[job], end[job]);

    if (row === queue.running.length) queue.running.push(new Spans());
    queue.running[row].add(start[job], end[job], job);
  }
}

/* Many queues have the same holders, so the unions are cached. */
function runningOf(queues, unions) {
  const key = queues.map((queue) => queue.group.order).join();

  return entryFor(unions, key, () => unionOf(queues.flatMap((queue) => queue.running)));
}

/*
 * A receipt says which queue held a job, but not when. The job is assumed to be held while a more
 * urgent holder ran, or while an equal holder ran a whole job between this job's start and end.
 * Returns a function that takes a job and calls back with each such span.
 */
function holdsOn(queue, named, unions, report) {
  const { start, end, held, heldBy } = queue.jobs;
  const holderOf = (number) => named.get(report.texts[number]);
  const holders = Array.from(new Set(heldBy), holderOf).filter(Boolean);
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

  return (job, visit) => {
    const equal = equals.size && equals.get(report.texts[heldBy[job]]);
    const spans = equal || above;

    if (!held[job]) return;
    for (let i = spans.after(start[job]); i < spans.length && spans.start[i] < end[job]; i++) {
      if (equal && (spans.start[i] <= start[job] || spans.end[i] >= end[job])) continue;
      visit(Math.max(spans.start[i], start[job]), Math.min(spans.end[i], end[job]));
    }
  };
}

/* The part of a job's time on the device in which its kernels had its CUs. */
function dutyOf(jobs, job, active) {
  const known = jobs.inKernels[job] || jobs.inTransfers[job];

  return Math.min(1, known ? jobs.inKernels[job] / Math.max(active, 1) : jobs.kernels[job]);
}

/*
 * Splits each job's time on the device into held and running spans. The running spans count as its
 * use of CUs, unless the trace has blocks.
 */
function layOutShares(queue, forHolds, report) {
  const { jobs } = queue;
  const byCus = new Map();
  const newSpans = () => new Spans(byCus.size ? 0 : jobs.count);
  let job, onCus, active, duty, from;

  const subtract = (start, end) => (active -= end - start);
  const runUntil = (time) => from < time && onCus.add(from, time, job, duty);
  const hold = (start, end) => {
    runUntil(start);
    queue.held.add(start, end, job);
    from = end;
  };

  queue.held = new Spans();
  queue.withoutBlocks = 0;
  for (job of queue.stays) {
    from = jobs.start[job];
    active = jobs.end[job] - from;
    forHolds(job, subtract);
    duty = from > queue.blocksEnd ? dutyOf(jobs, job, active) : 0;
    if (duty && queue.sharesByCu.size) queue.withoutBlocks++;
    onCus = entryFor(byCus, jobs.cus[job], newSpans);
    forHolds(job, hold);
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
  const { release, start, end, deadline, outcome } = jobs;
  const marks = (any, timeOf) => (any ? marksAt(jobs, timeOf) : new Spans());
  const isFailure = (of) => of !== NOT_RUN && of !== OK && !isMiss(of);

  queue.waiting = new Spans(jobs.count);
  for (let job = 0; job < jobs.count; job++) {
    const until = Number.isNaN(start[job]) ? end[job] : start[job];

    queue.waiting.add(release[job], Number.isNaN(until) ? release[job] : until, job);
  }
  queue.deadlines = deadline.filter((time) => time >= 0).sort();
  queue.missed = marks(summary.misses.length, (of, job) =>
    isMiss(of) ? deadline[job] || release[job] : NaN,
  );
  queue.failed = marks(summary.failed, (of, job) =>
    isFailure(of) ? end[job] || release[job] : NaN,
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

function finishDevice(device) {
  device.shares = device.queues.flatMap((queue) => queue.shares);
  device.rowCount = Math.max(0, ...Array.from(device.rowsByCu.values(), ({ ends }) => ends.length));
  device.mapped = device.shares.filter((share) => share.rows || !share.queue.sharesByCu.size);
  for (const { cus } of device.shares) {
    for (const { first, count } of cus ? cus.ranges : [])
      device.cus = Math.max(device.cus, first + count);
  }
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
