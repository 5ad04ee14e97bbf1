/* What the reader is looking at: a range of time, a queue to follow, and perhaps one job. */
import { endOf } from "./statistics.js";

const NARROWEST_NS = 100;
const LEGIBLE_JOBS = 50;

export class View {
  constructor(report) {
    this.first = report.first;
    this.last = Math.max(report.last, report.first + NARROWEST_NS);
    this.from = this.first;
    this.to = this.last;
    this.followed = null; /* a group: the queues of one name, across the runs */
    this.selected = null; /* { queue, job } */
    this.listeners = [];
  }

  get width() {
    return this.to - this.from;
  }

  /* The group that the keys move through: that of the selected job, or else the followed one. */
  get subject() {
    return this.selected ? this.selected.queue.group : this.followed;
  }

  /* Calls back with each new value of one property. */
  on(key, listener) {
    this.listeners.push((changes) => key in changes && listener(changes[key]));
  }

  change(changes) {
    Object.assign(this, changes);
    for (const listener of this.listeners) listener(changes);
  }

  follow(group) {
    this.change({ followed: group, selected: this.subject === group ? this.selected : null });
  }

  show(from, to) {
    const width = Math.min(Math.max(to - from, NARROWEST_NS), this.last - this.first);
    const start = Math.max(this.first, Math.min((from + to - width) / 2, this.last - width));

    this.change({ from: start, to: start + width });
  }

  showAll() {
    this.show(this.first, this.last);
  }

  centre(time, width = this.width) {
    this.show(time - width / 2, time + width / 2);
  }

  pan(ns) {
    this.show(this.from + ns, this.to + ns);
  }

  /* A factor below 1 zooms in. The time at `anchor`, from 0 on the left to 1, stays where it is. */
  zoom(factor, anchor = 0.5) {
    const width = Math.max(this.width * factor, NARROWEST_NS);
    const from = this.from + (this.width - width) * anchor;

    this.show(from, from + width);
  }

  /* Where a group has too many jobs to tell apart, shows a few around the worst. */
  introduce(group) {
    const longest = ({ summary }) => summary.max || 0;
    const { jobs, summary } = group.queues.reduce((a, b) => (longest(b) > longest(a) ? b : a));
    const near = (offset) =>
      jobs.release[Math.max(0, Math.min(summary.worst + offset, jobs.count - 1))];

    this.follow(group);
    if (jobs.count <= LEGIBLE_JOBS || summary.worst < 0) return;
    this.centre(near(0) + summary.max / 2, Math.max(near(4) - near(-4), 4 * summary.max));
  }

  /* Selects a job, and zooms only if it would be too small or too large to read. */
  visit(queue, job) {
    const [release, end] = [queue.jobs.release[job], endOf(queue.jobs, job)];
    const life = end - release || this.width / 4;
    const fits = life < this.width * 0.9 && life > this.width / 50;

    this.centre((release + end) / 2, fits ? this.width : life * 4);
    this.change({ selected: { queue, job } });
  }
}
