/* Numbers as people read them. Times are nanoseconds. */

const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];

const unitFor = (ns) => UNITS.find(([size]) => Math.abs(ns) >= size * 0.9995) || UNITS[3];

export const formatCount = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");

export const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export const dotted = (parts) => parts.filter(Boolean).join(" · ");

export function threeDigits(value) {
  if (Number.isNaN(value)) return "–";
  return value >= 99.95 ? formatCount(Math.round(value)) : value.toPrecision(3);
}

export function formatDuration(ns) {
  const [size, unit] = unitFor(ns);

  if (Number.isNaN(ns)) return "–";
  return `${size === 1 ? Math.round(ns) : threeDigits(ns / size)} ${unit}`;
}

/* A setting or a tick, without trailing zeros. */
export function formatRound(ns) {
  const [size, unit] = unitFor(ns);

  return ns ? `${Number((ns / size).toPrecision(4))} ${unit}` : "0";
}

/*
 * Formats an instant with just enough digits to tell it from an instant one step away, in the unit
 * that suits scale.
 */
export function formatInstant(ns, step, scale = ns) {
  const [size, unit] = unitFor(scale);
  const decimals = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));

  return ns ? `${(ns / size).toFixed(decimals)} ${unit}` : "0";
}

/* The smallest of 1, 2, 5, 10, 20 ... that is not below the argument. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));

  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

export function multiplesBetween(step, from, to) {
  const first = Math.ceil(from / step);

  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}

export const formatPercent = (part) => `${(100 * part).toFixed(part < 0.0995 ? 1 : 0)}%`;

export function formatBytes(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), 4);

  return power ? `${threeDigits(bytes / 1024 ** power)} ${" KMGT"[power]}iB` : `${bytes} B`;
}

const ORIGINS = new Map([
  ["record", "recorded"],
  ["replay", "replayed"],
  ["simulation", "simulated"],
  ["import", "imported"],
]);

export function formatOrigin(run) {
  const names = run.devices.map((device) => device.name || "");
  const origin = ORIGINS.get(run.origin) || run.origin;

  return dotted([
    !names.some((name) => name.startsWith(origin)) && origin,
    run.policy && run.policy !== run.name && `policy ${run.policy}`,
    ...new Set(names),
  ]);
}

export function formatTerms(queue) {
  return dotted([
    queue.deadline && `deadline ${formatRound(queue.deadline)}`,
    queue.budget && `${formatRound(queue.budget)} every ${formatRound(queue.period)}`,
    queue.priority && `priority ${queue.priority}`,
    queue.weight && `weight ${queue.weight}`,
    queue.cap && `cap ${queue.cap}%`,
    queue.tenant && `tenant ${queue.tenant}`,
    queue.client,
  ]);
}
