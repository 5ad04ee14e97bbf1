/* Statistics over a queue's jobs, with the same definitions as `gpuarbctl replay`. */
import { CANCELLED, FAILED, LATE, NOT_RUN, OK, OUTCOMES, SKIPPED } from "./load.js";

export const isMiss = (outcome) => outcome === LATE || outcome === SKIPPED;

/* The time from release to end, for a job that completed. */
export function latencyOf(jobs, job) {
  const outcome = jobs.outcome[job];

  return outcome === OK || outcome === LATE ? jobs.end[job] - jobs.release[job] : NaN;
}

/* A job's end. If its receipt has none, that is a skipped job's deadline, or its start. */
export function endOf(jobs, job) {
  if (jobs.end[job] >= 0) return jobs.end[job];
  return (jobs.outcome[job] === SKIPPED ? jobs.deadline : jobs.start)[job] || jobs.release[job];
}

/* By nearest rank. */
function percentile(sorted, percent) {
  return sorted.length ? sorted[Math.ceil((sorted.length * percent) / 100) - 1] : NaN;
}

export function summarise(jobs) {
  const outcomes = OUTCOMES.map(() => 0);
  const all = new Float64Array(jobs.count);
  const [misses, aborted] = [[], []];
  let [done, worst, max, lastEnd, deadlines, met] = [0, -1, -1, 0, 0, 0];

  for (let job = 0; job < jobs.count; job++) {
    const latency = latencyOf(jobs, job);
    const outcome = jobs.outcome[job];

    outcomes[outcome]++;
    if (isMiss(outcome)) misses.push(job);
    if (outcome === FAILED || outcome === CANCELLED) aborted.push(job);
    if (isMiss(outcome) || jobs.deadline[job] >= 0) deadlines++;
    if (outcome === OK && jobs.deadline[job] >= 0) met++;
    if (outcome !== NOT_RUN) lastEnd = Math.max(lastEnd, jobs.release[job]);
    if (Number.isNaN(latency)) continue;
    all[done++] = latency;
    lastEnd = Math.max(lastEnd, jobs.end[job]);
    if (latency > max) [worst, max] = [job, latency];
  }

  const unsorted = all.subarray(0, done);
  const latencies = (max < 2 ** 32 ? new Uint32Array(unsorted) : unsorted).sort(); /* for speed */

  return {
    latencies,
    p50: percentile(latencies, 50),
    p90: percentile(latencies, 90),
    p99: percentile(latencies, 99),
    max: percentile(latencies, 100),
    worst,
    misses,
    aborted,
    deadlines,
    notRun: outcomes[NOT_RUN],
    met,
    ok: outcomes[OK],
    skipped: outcomes[SKIPPED],
    cancelled: outcomes[CANCELLED],
    failed: outcomes[FAILED],
    perSecond: done ? (done * 1e9) / Math.max(lastEnd - jobs.release[0], 1) : NaN,
  };
}
