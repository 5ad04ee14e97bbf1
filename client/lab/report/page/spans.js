/*
 * Sorted spans of time that do not overlap. A query about a range costs one binary search, so the
 * cost of a frame depends on its pixels and not on the number of jobs.
 */

export function entryFor(map, key, create) {
  if (!map.has(key)) map.set(key, create());
  return map.get(key);
}

/* The values that pass the test. For a long typed array, this is much faster than its filter(). */
export function keep(values, test) {
  const kept = new values.constructor(values.length);
  let count = 0;

  for (let i = 0; i < values.length; i++) if (test(values[i])) kept[count++] = values[i];
  return kept.subarray(0, count);
}

/* How many of the first `count` sorted values are at most the limit. */
export function countUpTo(values, limit, count = values.length) {
  let low = 0;

  for (let high = count; low < high;) {
    const middle = (low + high) >>> 1;

    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/* The indices of the keys that are not NaN, by key. Keys that are in order already cost no sort. */
export function orderOf(keys) {
  const order = new Int32Array(keys.length);
  let count = 0;
  let sorted = true;

  for (let i = 0; i < keys.length; i++) {
    if (Number.isNaN(keys[i])) continue;
    if (count && keys[i] < keys[order[count - 1]]) sorted = false;
    order[count++] = i;
  }
  return sorted
    ? order.subarray(0, count)
    : order.slice(0, count).sort((a, b) => keys[a] - keys[b]);
}

const [NOTHING, NOBODY] = [new Float64Array(0), new Int32Array(0)];

export class Spans {
  /* Space for the expected number of spans is allocated when the first span is added. */
  constructor(expected = 0) {
    this.expected = expected;
    this.length = this.hint = 0;
    this.start = this.end = NOTHING;
    this.owner = NOBODY;
    this.area = NOTHING; /* the weighted time in the spans up to and including each */
  }

  get lastEnd() {
    return this.length ? this.end[this.length - 1] : -Infinity;
  }

  grow() {
    const room = Math.max(this.expected, 2 * this.length, 4);

    for (const key of ["start", "end", "owner", "area"]) {
      const larger = new this[key].constructor(room);

      larger.set(this[key]);
      this[key] = larger;
    }
  }

  /* Call in order of start. Whatever earlier spans cover is cut off. */
  add(start, end, owner, weight = 1) {
    const at = this.length;
    const from = Math.max(start, this.lastEnd);

    if (end < from) return;
    if (at === this.start.length) this.grow();
    this.start[at] = from;
    this.end[at] = end;
    this.owner[at] = owner;
    this.area[at] = (at ? this.area[at - 1] : 0) + (end - from) * weight;
    this.length++;
  }

  /* The index of the first span that ends after the time, or the length. */
  after(time) {
    const { end, length } = this;

    /* Callers mostly go forward in small steps, so the answer is usually near the last one. */
    for (let i = this.hint; i < length && i < this.hint + 3; i++)
      if (end[i] > time && (i === 0 || end[i - 1] <= time)) return (this.hint = i);
    return (this.hint = countUpTo(end, time, length));
  }

  areaUntil(time) {
    const i = this.after(time);
    const before = i ? this.area[i - 1] : 0;

    if (i === this.length || time <= this.start[i]) return before;
    return (
      before + ((this.area[i] - before) * (time - this.start[i])) / (this.end[i] - this.start[i])
    );
  }

  /* The owner of the span at the time, or of the nearest within reach; otherwise -1. */
  ownerAt(time, reach) {
    const i = this.after(time);
    const ahead = i < this.length ? this.start[i] - time : Infinity;
    const behind = i ? time - this.end[i - 1] : Infinity;

    if (Math.min(ahead, behind) > reach) return -1;
    return this.owner[ahead <= behind ? i : i - 1];
  }
}

/* Spans that may overlap, each put in the first row that is free. */
export class Rows {
  constructor(limit) {
    this.limit = limit;
    this.ends = [];
  }

  /* Call in order of start. At the limit of rows, a span goes to the row that is free soonest. */
  place(start, end) {
    const { ends } = this;
    let row = 0;

    while (row < ends.length && ends[row] > start) row++;
    if (row === this.limit) row = row === 1 ? 0 : ends.indexOf(Math.min(...ends));
    ends[row] = Math.max(end, ends[row] || 0);
    return row;
  }
}
