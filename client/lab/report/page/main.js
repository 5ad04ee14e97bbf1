/* Builds the page from the data in it. */
import { connectAddress } from "./address.js";
import { showChains } from "./chains.js";
import { connectButtons } from "./controls.js";
import { byId, fill } from "./dom.js";
import { showLatencies } from "./latency.js";
import { loadReport } from "./load.js";
import { summarise } from "./statistics.js";
import { showSummary } from "./summary.js";
import { showTimeline } from "./timeline.js";
import { layOut } from "./tracks.js";
import { View } from "./view.js";

function connectTheme(view) {
  const { dataset } = document.documentElement;
  const preference = window.matchMedia("(prefers-color-scheme: dark)");
  const choose = (dark) => view.change({ theme: (dataset.theme = dark ? "dark" : "light") });

  preference.onchange = () => choose(preference.matches);
  byId("theme").onclick = () => choose(dataset.theme !== "dark");
  preference.onchange();
}

function main() {
  const report = loadReport(byId("data").textContent);

  byId("data").remove();
  for (const run of report.runs) {
    for (const queue of run.queues) queue.summary = summarise(queue.jobs);
  }
  layOut(report);

  const view = new View(report);
  const paint = showTimeline(report, view);

  showSummary(report, view);
  showChains(report);
  showLatencies(report);
  connectButtons(report, view);
  connectTheme(view);
  view.introduce(report.groups[0]);
  connectAddress(report, view);
  paint();
}

try {
  main();
} catch (error) {
  fill(byId("headline"), `This report cannot be drawn: ${error.message}`);
  throw error;
}
