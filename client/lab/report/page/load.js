/* Turns the data that page_data.c wrote into runs, queues and groups. An unknown time is NaN. */

export const OUTCOMES = ["not run", "ok", "late", "skipped", "cancelled", "failed"];
export const [NOT_RUN, OK, LATE, SKIPPED, CANCELLED, FAILED] = OUTCOMES.keys();

const DIGITS = new Uint8Array(128);

[..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"].forEach((digit, value) => {
  DIGITS[digit.charCodeAt(0)] = value;
});

/* Decodes a column. column.h describes the encoding. */
function decodeColumn(text, count) {
  const values = new Float64Array(count);
  let at = 0;

  function next() {
    let digit = DIGITS[text.charCodeAt(at++)];
    const negative = digit & 1;
    let size = (digit & 31) >> 1;

    for (let worth = 16; digit & 32; worth *= 32) {
      digit = DIGITS[text.charCodeAt(at++)];
      size += (digit & 31) * worth;
    }
    return negative ? -size : size;
  }

  for (let i = 0, value = 0; i < count;) {
    const step = next();

    if (step) values[i++] = value += step;
    else values.fill(value, i, (i += next()));
  }
  return values;
}

/* Each column is decoded when it is first used. */
function openColumns(columns, count) {
  const table = { count };

  for (const [key, text] of Object.entries(columns)) {
    const get = () => Object.defineProperty(table, key, { value: decodeColumn(text, count) })[key];

    Object.defineProperty(table, key, { get, configurable: true });
  }
  return table;
}

/* Adds the releases to times that count from them, in place. */
function fromRelease(times, release) {
  for (let i = 0; i < times.length; i++) times[i] = times[i] < 0 ? NaN : release[i] + times[i];
}

function loadQueue(queue, run) {
  const jobs = openColumns(queue.columns, queue.count);
  const [first] = jobs.deadline;

  /* A job may set its own deadline. If all jobs set the same, it is shown as the queue's. */
  if (first > 0 && jobs.deadline.every((deadline) => deadline === first)) queue.deadline = first;
  for (const key of ["start", "end", "deadline"]) fromRelease(jobs[key], jobs.release);
  return Object.assign(queue, { run, jobs });
}

/* Parses a list of CUs such as "0-7,16". */
function loadCuSet(text) {
  const ranges = text.split(",").map((range) => {
    const [first, last = first] = range.split("-").map(Number);

    return { first, count: last - first + 1 };
  });

  return { text, ranges, count: ranges.reduce((sum, range) => sum + range.count, 0) };
}

/* Returns a negative number if queue a is more urgent than b, judging by their contracts. */
export const byUrgency = (a, b) => Boolean(b.budget) - Boolean(a.budget) || b.priority - a.priority;

/* A group is the queues of one name, across the runs. The most urgent comes first. */
function groupQueues(runs) {
  const groups = new Map();
  const queues = runs.flatMap((run) => run.queues);

  queues.sort((a, b) => byUrgency(a, b) || (a.deadline || 1e18) - (b.deadline || 1e18));
  for (const queue of queues) {
    const { name } = queue;
    const order = groups.size;

    if (!groups.has(name)) groups.set(name, { name, colour: order, order, queues: [] });
    queue.group = groups.get(name);
    queue.colour = queue.group.colour;
  }
  for (const run of runs) {
    run.queues.sort((a, b) => a.group.order - b.group.order);
    for (const queue of run.queues) queue.group.queues.push(queue);
  }
  return [...groups.values()];
}

function loadRun(run) {
  const blocks = openColumns(run.blocks.columns, run.blocks.count);
  const gaps = openColumns(run.gaps.columns, run.gaps.count);
  const declared = run.queues.map((queue) => loadQueue(queue, run));
  const withBlocks = new Set(blocks.queue);
  const queues = declared.filter((queue, index) => queue.count || withBlocks.has(index));

  /* A property that all the queues share does not help to tell them apart. */
  for (const key of ["tenant", "client"]) {
    if (queues.length > 1 && queues.every((queue) => queue[key] === queues[0][key])) {
      for (const queue of queues) queue[key] = null;
    }
  }
  return Object.assign(run, { blocks, gaps, declared, queues });
}

/* Shifts compared runs so that their first releases coincide. */
function startAtZero({ queues, blocks }) {
  const least = (times) => times.reduce((a, b) => Math.min(a, b), Infinity);
  const first = Math.min(least(blocks.start), ...queues.map(({ jobs }) => least(jobs.release)));
  const columns = queues.flatMap(({ jobs }) => [jobs.release, jobs.start, jobs.end, jobs.deadline]);

  for (const times of first ? [blocks.start, ...columns] : []) {
    for (let i = 0; i < times.length; i++) times[i] -= first;
  }
}

export function loadReport(text) {
  const report = JSON.parse(text);

  report.runs.forEach(loadRun);
  if (report.runs.length > 1) report.runs.forEach(startAtZero);
  report.groups = groupQueues(report.runs);
  report.cuSets = report.cuSets.map((list) => list && loadCuSet(list));
  return report;
}
