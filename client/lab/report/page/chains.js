/* The table of the chains' end-to-end latencies. Its section stays hidden if there is no chain. */
import { byId, element, fill, nameOf } from "./dom.js";
import { formatCount, formatDuration } from "./format.js";

function chainRow(run, { queues, passes, misses, broken, latency }, several) {
  const names = queues.map((name, index) => [index > 0 && " → ", nameOf({ name })]);
  const times = [latency.p50_ns, latency.p99_ns, latency.max_ns];
  const alarming = (count) => element("span", count ? { class: "bad" } : {}, formatCount(count));
  const cells = [
    formatCount(passes),
    ...times.map((ns) => formatDuration(ns ?? NaN)),
    alarming(misses),
    alarming(broken),
  ];

  return element("tr", {}, [
    element("th", { scope: "row" }, names),
    element("th", { scope: "row" }, several && nameOf(run)),
    cells.map((cell) => element("td", {}, cell)),
  ]);
}

export function showChains({ runs }) {
  const several = runs.length > 1;
  const headings = ["Chain", several ? "Run" : "", "Passes", "p50", "p99", "Longest"]
    .concat("Missed", "Broken")
    .map((heading) => element("th", { scope: "col" }, heading));
  const rows = runs.flatMap((run) =>
    (run.chains ?? []).map((chain) => chainRow(run, chain, several)),
  );

  byId("chains-section").hidden = rows.length === 0;
  if (rows.length === 0) return;
  fill(byId("chains"), [
    element("thead", {}, element("tr", {}, headings)),
    element("tbody", {}, rows),
  ]).classList.toggle("compares", several);
}
