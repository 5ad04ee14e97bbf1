/*
 * The address holds the view, so that a link shows the same. It is "#FROM-TO" in nanoseconds, then
 * "&queue=" with the followed queue. A selected job adds "&run=", "&of=" (its queue) and "&job=".
 */

function addressOf({ from, to, followed, selected }) {
  const job = selected && {
    run: selected.queue.run.name,
    of: selected.queue.name,
    job: selected.job,
  };
  const values = new URLSearchParams({ queue: followed.name, ...job });

  return `#${Math.round(from)}-${Math.round(to)}&${values}`;
}

/* Whatever the report does not have is ignored. */
function restore(report, view, address) {
  const range = /^#(\d{1,16})-(\d{1,16})(&|$)/.exec(address);
  const values = new URLSearchParams(address.slice(1));
  const named = (things, key) => things?.find(({ name }) => name === values.get(key));
  const group = named(report.groups, "queue");
  const queue = named(named(report.runs, "run")?.queues, "of");
  const job = /^\d+$/.test(values.get("job")) ? Number(values.get("job")) : NaN;

  if (group && group !== view.followed) view.follow(group);
  if (range) view.show(Number(range[1]), Number(range[2]));
  view.change({ selected: job < queue?.count ? { queue, job } : null });
}

export function connectAddress(report, view) {
  const write = () => window.history.replaceState(null, "", addressOf(view));
  let timer;

  window.onhashchange = () => restore(report, view, window.location.hash);
  window.onhashchange();
  for (const key of ["from", "followed", "selected"]) {
    view.on(key, () => {
      clearTimeout(timer);
      timer = setTimeout(write, 200); /* browsers rate-limit changes to the address */
    });
  }
}
