/*
 * How much of a device was in use. Queues that overlap, as under time-slicing, may together claim a
 * CU more than once. That excess is found instant by instant, so that it cannot cancel idle time.
 */
import { Spans, entryFor } from "./spans.js";

/* Walks one share's starts and ends. `edge` is twice the span's index, plus 1 for its end. */
class Cursor {
  constructor(spans) {
    this.spans = spans;
    this.edge = 0;
    this.time = spans.start[0];
    this.weight = 0;
  }

  /* Passes the edge at `time`, and returns by how much that changes the load. */
  advance() {
    const { start, end, area, length } = this.spans;
    const [i, before] = [this.edge >> 1, this.weight];

    if (this.edge++ & 1) {
      this.weight = 0;
      this.time = i + 1 < length ? start[i + 1] : Infinity;
    } else {
      this.weight = (area[i] - (i ? area[i - 1] : 0)) / (end[i] - start[i]) || 0;
      this.time = end[i];
    }
    return this.weight - before;
  }
}

/* Restores a binary heap of cursors after its first cursor has moved on. */
function siftDown(heap) {
  const moved = heap[0];
  let at = 0;

  for (let child = 1; child < heap.length; at = child, child = 2 * at + 1) {
    if (child + 1 < heap.length && heap[child + 1].time < heap[child].time) child++;
    if (heap[child].time >= moved.time) break;
    heap[at] = heap[child];
  }
  heap[at] = moved;
}

/* The times at which the shares' weights add up to more than 1, weighted by how much more. */
function excessOf(shares) {
  const heap = shares.map(({ spans }) => new Cursor(spans)).sort((a, b) => a.time - b.time);
  const excess = new Spans(heap[0].spans.length);

  for (let load = 0, since = 0; heap[0].time < Infinity; siftDown(heap)) {
    const now = heap[0].time;

    if (load > 1.000001 && now > since) excess.add(since, now, 0, load - 1);
    load += heap[0].advance();
    since = now;
  }
  return excess;
}

export const partOf = (device, share) => (share.cus ? share.cus.count / device.cus : 1);

/* Returns a list of { spans, part }, one for each set of CUs that the same shares use. */
export function findExcess(device) {
  const count = Math.max(device.cus, 1);
  const shares = device.shares.filter(({ spans }) => spans.length);
  const everywhere = shares.filter(({ cus }) => !cus);
  const usersByCu = Array.from({ length: count }, () => []);
  const sets = new Map();

  shares.forEach(({ cus }, index) => {
    for (const range of cus ? cus.ranges : [])
      for (let i = 0; i < range.count; i++) usersByCu[range.first + i].push(index);
  });
  for (const users of usersByCu) entryFor(sets, users.join(), () => ({ users, cus: 0 })).cus++;
  return [...sets.values()]
    .filter(({ users }) => users.length + everywhere.length > 1)
    .map(({ users, cus }) => ({
      spans: excessOf([...everywhere, ...users.map((index) => shares[index])]),
      part: cus / count,
    }));
}

/* The factor by which the queues' claims are scaled down to what the device can have given. */
export const fitting = (claimed, excess) => claimed && Math.min(claimed - excess, 1) / claimed;

/* The mean fraction of the device's CUs that each queue had between two times. */
export function occupancyBetween(device, from, to) {
  const mean = (spans) => (spans.areaUntil(to) - spans.areaUntil(from)) / Math.max(to - from, 1e-9);
  const parts = device.queues.map((queue) => ({
    queue,
    part: queue.shares.reduce((sum, share) => sum + mean(share.spans) * partOf(device, share), 0),
  }));
  const claimed = parts.reduce((sum, { part }) => sum + part, 0);
  const excess = device.excess.reduce((sum, { spans, part }) => sum + mean(spans) * part, 0);

  return parts.map(({ queue, part }) => ({ queue, part: part * fitting(claimed, excess) }));
}
