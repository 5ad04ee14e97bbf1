#!/usr/bin/env python3
"""The headline, the occupancy and the blame must be right however the jobs ended."""
import json

from tests.python_tests import main
from tests.report.rig import DEVICE, MS, PageCase, job, kernels, planned, queue

SENSOR = queue("sensor", priority=5, deadline_ns=4 * MS)
CROWD = [
    SENSOR, queue("bulk"), queue("speech"), queue("thumbs"),
    planned("bulk", 5, 0, kernels(40, 0.5)), planned("speech", 1, 0, kernels(6, 2), at=1),
    planned("thumbs", 1, 0, kernels(1, 0.25), at=2), planned("sensor", 1, 0, kernels(8, 0.4), at=3),
]


class FiguresTest(PageCase):
    def occupancies(self):
        return self.texts(".card dl > div:last-child dd")

    def exported(self, trace):
        return json.loads(self.ctl("report", trace, "--perfetto", "-"))["traceEvents"]

    def delays_of_first_miss(self, trace):
        """In milliseconds, from the export. The page must give the same."""
        arguments = next(each["args"] for each in self.exported(trace) if each["name"] == "missed")
        delays = {each["queue"]: each["ns"] / MS for each in arguments["delayed_by"]}
        self.assertEqual(arguments["held_by"], next(iter(delays)))
        self.show(trace)
        self.browser.value("document.querySelector('table .bad button').click()")
        shown = [each.rsplit(" ", 2) for each in self.details()["Delayed by"].split(" · ")]
        self.assertEqual([name for name, _, _ in shown], list(delays))
        for name, number, unit in shown:
            self.assertAlmostEqual(float(number) * {"ms": 1, "µs": 1e-3}[unit] / delays[name], 1, 2)
        return {name: round(ms, 2) for name, ms in delays.items()}

    def test_counts_no_failed_or_unplayed_job_as_a_met_deadline(self):
        self.show(self.trace([SENSOR, job("sensor", 0, 0, 1), job("sensor", 5, 5, 6, "failed"),
                              job("sensor", 9, None, None, "cancelled"),
                              planned("sensor", 2, 5, kernels(1, 1), at=20)]))
        self.assertEqual(self.text("h1"), "sensor had a p99 of 1.00 ms, and met 1 of 5 deadlines "
                                          "(1 failed, 1 cancelled, 2 with no result)")
        self.assertIn("failed 1", self.text(".card"))

    def test_names_every_run_and_ranks_none_by_its_survivors(self):
        skipped = [job("sensor", at, None, None, "skipped") for at in (10, 20)]
        runs = {
            "none": [SENSOR, *skipped],
            "absent": [SENSOR, queue("other"), job("other", 0, 0, 1)],
            "some": [SENSOR, job("sensor", 0, 0, 1), *skipped],
            "all": [SENSOR, job("sensor", 0, 0, 3), job("sensor", 10, 10, 13)],
        }
        self.show(*(self.trace(records, f"{name}.jsonl", title=name)
                    for name, records in runs.items()))
        self.assertEqual(self.text("h1"),
                         "sensor met all 2 deadlines in “all” (p99 3.00 ms), "
                         "missed 2 of 3 deadlines in “some” (2 skipped, p99 1.00 ms), "
                         "missed 2 of 2 deadlines in “none” (2 skipped), "
                         "and had no jobs in “absent”")
        self.assertEqual(self.texts(".card h3 bdi"), list(runs))

    def test_overlap_cancels_no_idle_time(self):
        def overlapping(**receipt):
            return [DEVICE, queue("a"), queue("b"),
                    *(job(name, at, at, at + 20, kernels_ns=20 * MS, **receipt)
                      for name in "ab" for at in (0, 80))]

        self.show(self.trace(overlapping(), "whole.jsonl"),
                  self.trace(overlapping(cu_mask="0-1"), "half.jsonl"))
        self.assertEqual(self.occupancies(), ["40%", "20%"])
        self.assertRegex(self.hover("Occupancy", 10), "^100% occupied .* 50% a 50% b$")

    def test_finds_the_same_work_under_every_policy(self):
        plan = [queue("a"), queue("b"), *(planned(name, 30, 60, kernels(24, 0.5)) for name in "ab")]
        self.show(*self.simulated(plan, ["off", "fifo", "arbiter"]))
        self.assertEqual(self.occupancies(), ["41%"] * 3)  # 720 ms of about 1,765

    def test_blames_each_neighbour_by_its_share(self):
        fifo, off = self.simulated(CROWD, ["fifo", "off"])
        delays = self.delays_of_first_miss(fifo)
        self.assertAlmostEqual(delays.pop("bulk"), 97, delta=0.2)
        self.assertEqual(delays, {"speech": 12, "thumbs": 0.25})
        self.assertEqual(set(self.delays_of_first_miss(off)), {"bulk", "speech", "thumbs"})

    def test_blames_a_held_queue_only_for_its_launch(self):
        def records(**receipt):
            return [SENSOR, queue("top", priority=9), queue("bulk"), queue("far", device=1),
                    job("bulk", 0, 0, 50), job("far", 0, 0, 50), job("top", 12, 12, 15),
                    job("sensor", 10, 11, 16, "late", kernels_ns=2 * MS, **receipt)]

        self.assertEqual(self.delays_of_first_miss(self.trace(records())), {"top": 3, "bulk": 1})
        hidden = records(held_ns=4 * MS, held_by='"hidden"')
        self.assertEqual(self.delays_of_first_miss(self.trace(hidden)), {"top": 3, '"hidden"': 1})

    def test_a_job_beyond_its_budget_waits_for_higher_priorities(self):
        def records(budget):
            return [queue("sensor", deadline_ns=9 * MS, period_ns=50 * MS, budget_ns=budget * MS),
                    queue("a", priority=5), queue("b", priority=5),
                    job("a", 12, 12, 22), job("b", 22, 22, 28),
                    job("sensor", 10, 10, 30, "late", kernels_ns=4 * MS, held_ns=16 * MS,
                        held_by="b")]

        self.assertEqual(self.delays_of_first_miss(self.trace(records(5))), {"b": 16})
        self.assertEqual(self.colour("sensor", 77, 35), "miss")
        self.assertEqual(self.delays_of_first_miss(self.trace(records(2))), {"a": 10, "b": 6})
        self.assertEqual(self.colour("sensor", 77, 35), "mixed")  # pale, because it was held

    def test_blames_the_wait_of_a_skipped_job(self):
        trace = self.trace([SENSOR, queue("a"), queue("b"), job("a", 0, 0, 13), job("b", 0, 13, 30),
                            job("sensor", 10, None, None, "skipped", held_ns=4 * MS, held_by="b")],
                           policy="fifo")
        self.assertEqual(self.delays_of_first_miss(trace), {"a": 3, "b": 1})
        self.assertIn((10000, 4000), [(each["ts"], each["dur"]) for each in self.exported(trace)
                                      if each["name"] == "waiting"])

    def test_draws_gaps(self):
        steps = [kernels(1, 10), kernels(2, 15, gap_ns=30 * MS)]
        trace = self.trace([queue("a"), job("a", 0, 0, 100, steps=steps, kernels_ns=40 * MS)])
        self.show(trace)
        self.assertEqual([self.colour("a", x, 45) for x in (5, 25, 45, 65, 95)],
                         ["queue-0", "", "queue-0", "", "queue-0"])
        self.assertEqual([self.hover("Occupancy", x).split()[0] for x in (25, 45)],
                         ["0.0%", "100%"])
        self.assertEqual([(each["ts"], each["dur"]) for each in self.exported(trace)
                          if each["name"] == "gap"], [(10000, 30000), (55000, 30000)])


if __name__ == "__main__":
    main()
