/* Divides the time that a job lost among the queues that had the device, as blame.c does. */
import { endOf } from "./statistics.js";

const SHORTEST_BLOCKING_NS = 100e3;
const RESERVED = 100;

const urgency = ({ budget, priority, jobs }, overBudget = false) =>
  2 * (budget && !overBudget ? RESERVED : priority) + (jobs.deadline[0] >= 0);

const workOf = (jobs, job) => jobs.inKernels[job] + jobs.inTransfers[job];

/* A job's kernel time is taken to be spread evenly between its start and its end. */
function useBetween({ jobs, running }, from, to) {
  let used = 0;

  for (const spans of running) {
    for (let i = spans.after(from); i < spans.length && spans.start[i] < to; i++) {
      const job = spans.owner[i];
      const span = jobs.end[job] - jobs.start[job];
      const busy = workOf(jobs, job) ? jobs.inKernels[job] : span - jobs.idle[job];
      const overlap = Math.min(spans.end[i], to) - Math.max(spans.start[i], from);

      if (overlap > 0) used += overlap * Math.min(busy / span, 1);
    }
  }
  return used;
}

const areDisjoint = (a, b) =>
  a?.ranges.every(({ first, count }) =>
    b?.ranges.every((range) => range.first >= first + count || first >= range.first + range.count),
  );

/* The queues that had jobs on the job's CUs after its release, each with the first such job. */
function rivalsOf(report, queue, job) {
  const cusOf = (owner, number) => report.cuSets[owner.jobs.cus[number]];
  const rivals = queue.device.queues.map((rival) => {
    const [spans] = rival.running;
    const i = spans.after(queue.jobs.release[job]);

    return i < spans.length && { rival, first: spans.owner[i] };
  });

  return rivals.filter(
    (each) => each && !areDisjoint(cusOf(queue, job), cusOf(each.rival, each.first)),
  );
}

/* Returns [name, nanoseconds] pairs, longest first. */
export function blame(report, queue, job) {
  const { jobs } = queue;
  const [release, held, work] = [jobs.release[job], jobs.held[job], workOf(jobs, job)];
  const end = endOf(jobs, job);
  const start = jobs.start[job] >= 0 ? jobs.start[job] : end;
  const slowed = work && Math.max(end - start - work - jobs.idle[job], 0);
  const lost = Math.max(start - release + slowed, held);

  const givesWay = ({ rival }) =>
    queue.run.ranked && !queue.overlap && urgency(rival) < urgency(queue, jobs.overBudget[job]);
  const rivals = rivalsOf(report, queue, job);
  const uses = rivals
    .filter((each) => !givesWay(each))
    .map(({ rival }) => [rival.name, useBetween(rival, release, rival === queue ? start : end)]);
  const used = uses.reduce((sum, [, ns]) => sum + ns, 0);
  const delays = new Map(uses.map(([name, ns]) => [name, used > lost ? (ns * lost) / used : ns]));

  const left = Math.max(lost - used, 0);
  const byOthers = lost - left - (delays.get(queue.name) || 0);
  const unexplained = Math.min(Math.max(held - byOthers, 0), left);
  const holder = report.texts[jobs.heldBy[job]];
  const [lower] = rivals
    .filter((each) => givesWay(each) && each.rival.jobs.start[each.first] <= release)
    .sort((a, b) => urgency(b.rival) - urgency(a.rival));

  if (holder !== queue.name && delays.get(holder)) {
    for (const [name, ns] of delays)
      if (name !== queue.name) delays.set(name, ns * (1 + unexplained / byOthers));
  } else if (holder) {
    delays.set(holder, (delays.get(holder) || 0) + unexplained);
  } else if (lower && left >= SHORTEST_BLOCKING_NS) {
    delays.set(lower.rival.name, Math.min(lower.rival.jobs.end[lower.first] - release, left));
  }
  return [...delays].filter(([, ns]) => ns >= 1).sort((a, b) => b[1] - a[1]);
}
