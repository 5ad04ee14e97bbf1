#!/usr/bin/env python3
"""The report's page, as a reader sees it in Chromium."""
import json

from tests.python_tests import ROOT, main
from tests.report.browser import CONTROL_KEY
from tests.report.rig import DEVICE, MS, PageCase, job, queue

DEMO = ROOT / "configs/demo.jsonl"

# 100 ms, so that a time is also a percentage of a lane's width.
ROBOT = [
    DEVICE, queue("train"), queue("camera", priority=50, deadline_ns=10 * MS),
    job("train", 0, 0, 50, held_ns=5 * MS, held_by="camera"),
    job("camera", 10, 10, 15),
    job("camera", 55, 60, 70, "late"),
    job("camera", 72, None, 82, "skipped"),
    job("camera", 85, 85, 88, "failed"),
    job("train", 90, 92, 100),
]


class PageTest(PageCase):
    def test_counts_each_outcome(self):
        self.show(self.trace(ROBOT))
        self.assertEqual(self.text("h1"),
                         "camera had a p99 of 15.0 ms, and missed 2 of 4 deadlines "
                         "(1 skipped, 1 failed)")
        self.assertEqual(self.rows(), [
            ["camera", "", "4", "5.00 ms", "15.0 ms", "15.0 ms", "15.0 ms", "2", "1", "1", "26.7"],
            ["train", "", "2", "10.0 ms", "50.0 ms", "50.0 ms", "50.0 ms", "–", "0", "0", "20.0"],
        ])
        self.assertEqual(self.texts(".card dd")[-1], "71%")

    def test_draws_jobs_where_they_were(self):
        self.show(self.trace(ROBOT))
        for name, across, down, colour in [
            ("camera", 12, 35, "queue-0"), ("camera", 17, 35, ""),
            ("camera", 57, 35, ""), ("camera", 57, 52, "queue-0"),  # waiting
            ("camera", 62, 35, "queue-0"), ("camera", 67, 35, "miss"),
            ("camera", 20, 35, "mixed"),  # a deadline
            ("camera", 82, 8, "miss"), ("camera", 88, 8, "ink"),
            ("train", 5, 35, "queue-1"), ("train", 12, 35, "mixed"),  # held
            ("Occupancy", 5, 50, "queue-1"), ("Occupancy", 12, 20, "queue-0"),
            ("Occupancy", 53, 50, ""),
        ]:
            with self.subTest(name, across=across, down=down):
                self.assertEqual(self.colour(name, across, down), colour)

    def test_takes_an_equal_to_hold_a_job_only_within_it(self):
        self.show(self.trace([queue("a"), queue("b"), job("a", 0, 0, 100, held_ns=1, held_by="b"),
                              job("b", 0, 30, 50, held_ns=1, held_by="a")]))
        self.assertEqual([self.colour("a", 25, 35), self.colour("a", 45, 35)], ["queue-0", "mixed"])
        self.assertEqual(self.colour("b", 45, 35), "queue-1")

    def test_describes_what_is_under_the_pointer(self):
        self.show(self.trace(ROBOT))
        self.assertEqual(self.hover("camera", 62),
                         "camera job 1 · late Released 55.000 ms Started 60.000 ms "
                         "Ended 70.000 ms Waited 5.00 ms Ran 10.0 ms Latency 15.0 ms "
                         "Deadline 10.0 ms, 5.00 ms over Work 1 kernel")
        self.assertIn("Held 5.00 ms Delayed by camera 5.00 ms", self.hover("train", 30))
        self.assertRegex(self.hover("Occupancy", 12), "^100% occupied .* 100% camera$")
        self.browser.click(*self.point(self.lane("camera"), 75))
        self.assertIn("job 2 · skipped", self.text("#selection"))

    def test_zooms_and_pans(self):
        self.show(self.trace(ROBOT))
        self.assertEqual(self.in_view(), "100 ms in view")
        x, y = self.point(self.lane("camera"), 0.01)
        for _ in range(2):
            self.browser.mouse("Wheel", x + 1, y, deltaX=0, deltaY=-100, modifiers=CONTROL_KEY)
        self.assertEqual(self.in_view(), "50.0 ms in view")
        self.assertIn("job 0", self.hover("camera", 25))
        self.browser.drag(*self.point(self.lane("camera"), 90), x + 1)
        self.assertIn("job 1", self.hover("camera", 40))
        self.browser.press("w", "w", "s")
        self.assertEqual(self.in_view(), "25.0 ms in view")
        self.browser.click(*self.point("document.getElementById('zoom-all')", 50))
        self.assertEqual(self.in_view(), "100 ms in view")
        overview = "document.querySelector('#overview canvas')"
        self.browser.drag(*self.point(overview, 10), self.point(overview, 30)[0])
        self.assertRegex(self.in_view(), "^(19.9|20.[01]) ms")

    def test_opens_at_the_range_in_its_address(self):
        self.show(self.trace(ROBOT), at="#60000000-70000000", dark=True, scale=2)
        self.assertEqual(self.in_view(), "10.0 ms in view")
        self.assertEqual([self.colour("camera", x, 35) for x in (45, 55)], ["queue-0", "miss"])

    def test_walks_through_misses_and_jobs(self):
        self.show(self.trace(ROBOT))
        for key, number in ("n", 1), ("n", 2), ("n", 1), (".", 2), (".", 3), ("p", 2), ("j", 1):
            self.browser.press(key)
            self.assertIn(f"camera job {number} ", self.text("#selection"))

    def test_compares_runs_as_replay_counts_them(self):
        runs = json.loads(self.ctl("replay", DEMO, "--simulate", "--policy", "off,arbiter",
                                   "--json", "-o", self.folder / "demo.jsonl"))["runs"]
        expected = {run["policy"]: run["queues"][0] for run in runs}
        self.show(*sorted(self.folder.glob("*.jsonl"), reverse=True))
        for (_, policy, _, p50, _, p99, longest, *_) in self.rows()[:2]:
            self.assertEqual([p50, p99, longest], [
                f"{expected[policy]['latency'][key] / MS:#.3g} ms"
                for key in ("p50_ns", "p99_ns", "max_ns")])
        self.assertRegex(self.text("h1"),
                         "^camera met all .* with the arbiter .* missed .* with no")
        self.assertEqual(self.texts(".card h3 bdi"), ["off", "arbiter"])
        counted = self.browser.value("""Array.from(document.querySelectorAll(
            "figure:first-child rect title"), (bar) => parseInt(bar.textContent.split(": ")[1]))""")
        self.assertEqual(sum(counted), 2 * expected["off"]["jobs"])

    def test_simulates_a_trace_with_no_results(self):
        self.ctl("replay", DEMO, "--simulate", "-o", self.folder / "played.jsonl")
        self.show(DEMO, self.folder / "played.jsonl")
        forecast, played = self.rows()[:2]
        self.assertEqual(forecast[2:], played[2:])
        self.assertEqual(self.text("#notes"),
                         "demo.jsonl has no results of its own. These are the simulator's.")

    def test_draws_blocks_on_their_cus(self):
        def blocks(name, *spans):
            return {"type": "blocks", "queue": name, "kernel": "spin", "threads": 256,
                    "blocks": [[start * MS, end * MS, cu] for start, end, cu in spans]}

        self.show(self.trace([DEVICE, queue("a"), queue("b"), job("a", 0, 0, 100),
                              blocks("a", (0, 40, 0), (50, 100, 3)), blocks("b", (20, 70, 3))]))
        for across, down, colour in [(15, 10, "queue-0"), (15, 20, ""), (45, 10, ""), (65, 40, ""),
                                     (65, 78, "queue-1"), (65, 88, "queue-0"), (85, 78, "")]:
            with self.subTest(across=across, down=down):
                self.assertEqual(self.colour("Blocks", across, down), colour)
        self.assertEqual(self.hover("Blocks", 65, 78),
                         "b a block on CU 3 Kernel spin Threads 256 Started 20.000 ms Ran 50.0 ms")
        self.assertRegex(self.hover("Occupancy", 30), "^50% occupied")

    def test_infers_occupancy_past_the_last_block(self):
        self.show(self.trace([DEVICE, queue("a"), job("a", 0, 0, 50), job("a", 0, 60, 100),
                              {"type": "blocks", "queue": "a", "blocks": [[0, 40 * MS, 0]]}]))
        self.assertEqual([self.hover("Occupancy", x).split()[0] for x in (20, 45, 80)],
                         ["25%", "0.0%", "100%"])
        self.assertEqual(self.colour("Blocks", 85, 10), "")
        self.assertIn("has no blocks for 1 later job,", self.text("#notes"))

    def test_starts_compared_runs_together(self):
        self.show(*(self.trace([queue("a"), job("a", at, at, at + 100)], f"{at}.jsonl")
                    for at in (5, 3000)))
        self.assertEqual(self.in_view(), "100 ms in view")

    def test_draws_the_cus_that_jobs_were_granted(self):
        self.show(self.trace([DEVICE, queue("a"), job("a", 0, 0, 100, cu_mask="1,3")]))
        self.assertEqual([self.colour("CUs", 55, y) for y in (18, 38, 60, 82)],
                         ["", "queue-0", "", "queue-0"])
        self.assertRegex(self.hover("Occupancy", 30), "^50% occupied")

    def test_keeps_names_as_text(self):
        name = '</script><img src=x onerror="alert(1)"><!--&amp;\\ é'
        steps = [{"kernel_ns": MS, "name": name}]
        first = self.trace([
            {**DEVICE, "name": name}, {"type": "tenant", "name": name},
            queue(name, tenant=name, client=name), queue("__proto__"), job("__proto__", 0, 0, 1),
            job(name, 0, 0, 100, steps=steps, held_ns=5 * MS, held_by=f"{name}!")],
            "<b>.jsonl", title=name)
        self.show(first, self.trace(ROBOT[:1] + [queue("c"), job("c", 0, 0, 1)], title="<i>"))
        self.assertEqual(self.rows()[0][:2], [name, name])
        self.assertEqual(self.hover(name, 50).count(name), 4)
        self.assertEqual(self.texts("img"), [])

    def test_says_what_a_trace_lacks(self):
        unplayed = {"type": "job", "queue": "train", "count": 3, "steps": [{"kernel_ns": MS}]}
        self.show(self.trace([*ROBOT, unplayed, {"type": "dropped", "count": 7}], origin="record"))
        self.assertEqual(self.texts("#notes li"), [
            "run.jsonl was cut short, and is shown up to the cut.",
            "run.jsonl lacks 7 jobs that the recorder dropped.",
            "run.jsonl has no results for 3 jobs, so only their releases are shown."])

    def test_keeps_nanoseconds_after_a_hundred_days(self):
        late = job("a", 0, 0, 0)
        late["release_ns"] = late["receipt"]["start_ns"] = 2**53 - 200
        late["receipt"]["end_ns"] = 2**53 - 77
        self.show(self.trace([queue("a"), job("a", 0, 0, 0), late]))
        self.browser.press("j")
        self.assertIn("Latency 123 ns", self.text("#selection"))

    def test_copes_with_nothing_finished(self):
        self.show(self.trace([queue("a"), job("a", 5, None, None, "cancelled")]))
        self.browser.press("j", "n", ".", "w")
        self.assertEqual(self.text("h1"), "a finished no job (1 cancelled)")
        self.assertIn("job 0 · cancelled", self.text("#selection"))

    def test_paints_far_lanes_when_they_scroll_in(self):
        names = [f"q{number}" for number in range(321)]
        self.show(self.trace([*map(queue, names), *(job(name, 0, 0, 100) for name in names)]))
        self.assertEqual(self.colour("q320", 55, 35), "")
        self.browser.value(f"{self.lane('q320')}.scrollIntoView()")
        self.assertEqual(self.colour("q320", 55, 35), "mixed")  # a generated colour


if __name__ == "__main__":
    main()
