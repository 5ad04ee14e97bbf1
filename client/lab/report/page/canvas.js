/* Drawing spans of time, in CSS pixels. */
import { element } from "./dom.js";
import { multiplesBetween, roundStep } from "./format.js";

const TICK_PIXELS = 100;
const TICKS_WANTED = 8; /* on a narrow canvas; rounding the step leaves at least three */
const FAINTEST = 0.4; /* the least opacity of a non-empty pixel */

/* One repaint of one canvas: its size, its colours, and the mapping from time to x. */
class Frame {
  constructor(canvas, width, height, range, colours) {
    const ratio = window.devicePixelRatio;

    Object.assign(this, { width, height, ratio, colours, from: range.from, to: range.to });
    this.pixelNs = (range.to - range.from) / width;
    canvas.width = Math.round(width * ratio);
    canvas.height = Math.round(height * ratio);
    this.context = canvas.getContext("2d");
    this.context.scale(ratio, ratio);
  }

  x(time) {
    return (time - this.from) / this.pixelNs;
  }

  time(x) {
    return this.from + x * this.pixelNs;
  }

  use(colour, alpha = 1) {
    this.context.fillStyle = this.colours(colour);
    this.context.globalAlpha = alpha;
  }

  /* Draws a box that is aligned to device pixels and is at least one pixel wide. */
  box(left, right, top, height) {
    const snap = (x) =>
      Math.round(Math.max(-2, Math.min(x, this.width + 2)) * this.ratio) / this.ratio;

    this.context.fillRect(
      snap(left),
      top,
      Math.max(snap(right) - snap(left), 1 / this.ratio),
      height,
    );
  }

  /* Writes the words only if they fit on the canvas. Returns where they end, or 0. */
  text(words, x, y) {
    this.context.font = `11px ${this.colours("font")}`;

    const right = x + this.context.measureText(words).width;

    if (right > this.width) return 0;
    this.context.fillText(words, x, y);
    return right;
  }

  get tickStep() {
    return roundStep(this.pixelNs * Math.min(TICK_PIXELS, this.width / TICKS_WANTED));
  }

  get ticks() {
    return multiplesBetween(this.tickStep, this.from, this.to);
  }

  grid() {
    this.use("grid");
    for (const time of this.ticks) this.box(this.x(time), this.x(time) + 1, 0, this.height);
  }

  /* The weighted part of one column of pixels that the spans cover. */
  cover(spans, x) {
    return (spans.areaUntil(this.time(x + 1)) - spans.areaUntil(this.time(x))) / this.pixelNs;
  }

  /* Calls visit(x, index of the first span there) for each column of pixels that has any. */
  columns(spans, visit) {
    for (let x = 0; x < this.width; x++) {
      const i = spans.after(this.time(x) - 1e-3);

      if (i === spans.length) return;
      x = Math.max(x, Math.floor(this.x(spans.start[i])));
      if (x < this.width) x = visit(x, i) || x;
    }
  }

  /* A wide span is a bar. Narrow ones shade their columns by how much they cover. */
  bars(spans, top, height, colour, { alpha = 1, gap = 1, faintest = FAINTEST } = {}) {
    const pending = { left: 0, right: 0, shade: 0 };
    const flush = () => {
      this.context.globalAlpha = alpha * pending.shade;
      if (pending.shade) this.box(pending.left, pending.right, top, height);
    };
    const paint = (left, right, shade) => {
      if (left !== pending.right || shade !== pending.shade) {
        flush();
        Object.assign(pending, { left, shade });
      }
      pending.right = right;
    };

    this.use(colour);
    this.columns(spans, (x, first) => {
      const i = first + 1 < spans.length && this.x(spans.end[first]) < x + 1 ? first + 1 : first;
      const right = Math.min(Math.round(this.x(spans.end[i])), this.width + 2);
      const touches = i + 1 < spans.length && this.x(spans.start[i + 1]) < right + 1;

      if (this.x(spans.start[i]) < x + 1 && right - x > 3) {
        paint(x, right - (touches ? gap : 0), 1);
        return right - Number(this.x(spans.end[i]) <= right);
      }
      paint(x, x + 1, Math.round((faintest + (1 - faintest) * this.cover(spans, x)) * 16) / 16);
      return x;
    });
    flush();
  }
}

/* A canvas that is painted only while it can be seen. */
export class Surface {
  constructor(height, paint) {
    this.canvas = element("canvas", {});
    this.paint = paint;
    this.resize(height);
  }

  resize(height) {
    this.height = height;
    this.canvas.style.setProperty("--height", `${height}px`);
    this.stale = true;
  }

  get visible() {
    const box = this.canvas.getBoundingClientRect();

    return box.width > 0 && box.bottom > -200 && box.top < window.innerHeight + 200;
  }

  repaint(range, colours) {
    this.frame = new Frame(this.canvas, this.canvas.clientWidth, this.height, range, colours);
    this.paint(this.frame);
    this.stale = false;
  }
}

/* Looks up the style sheet's variables, as they are now. Any other name is a colour itself. */
export function currentColours() {
  const style = getComputedStyle(document.documentElement);
  const known = {};

  return (name) => known[name] || (known[name] = style.getPropertyValue(`--${name}`) || name);
}
