#!/usr/bin/env python3
"""A report of many queues can be read and navigated on a laptop and on a phone."""
import itertools
import json

from tests.python_tests import main
from tests.report.rig import MS, PageCase, job, queue

SCREENS = [{"width": 1366, "height": 768}, {"width": 390, "height": 844}]
NAMES = ["front", "near", "planner", "jpeg", "speech", "a&b=c #1%",
         *(f"perception-pipeline-of-the-left-camera-stage-{n}" for n in range(18))]
LAST = NAMES[-1]

# Keeps in each canvas where its latest repaint wrote text. A repaint begins with getContext().
RECORD_LABELS = """
    ((getContext) => HTMLCanvasElement.prototype.getContext = function (kind) {
        this.labels = [];
        return getContext.call(this, kind);
    })(HTMLCanvasElement.prototype.getContext),
    CanvasRenderingContext2D.prototype.fillText = function (words, left) {
        this.canvas.labels.push({ left, right: left + this.measureText(words).width });
    }"""


def records():
    """The second and the last queue miss their jobs 1 and 3."""
    for rank, name in enumerate(NAMES):
        yield queue(name, priority=50 - rank, deadline_ns=5 * MS)
        for number in range(4):
            late = name in ("near", LAST) and number % 2
            at = 100 * number + rank
            yield job(name, at, at + 0.5, at + (9 if late else 1), "late" if late else "ok")


class ScreensTest(PageCase):
    def on_each_screen(self):
        traces = [self.trace(records(), f"{run}.jsonl", title=run) for run in ("x", "y", "z")]
        for screen in SCREENS:
            self.screen = screen
            self.show(*traces, **screen)
            yield screen

    def boxes(self, selector):
        return self.browser.value(f"""Array.from(document.querySelectorAll({json.dumps(selector)}),
            (node) => node.getBoundingClientRect().toJSON())""")

    def is_uncovered(self, node):
        """Whether the middles of its top and bottom edges are on the screen and on top."""
        return self.browser.value(f"""((node, box = node.getBoundingClientRect()) =>
            [box.top + 2, box.bottom - 2].every((y) =>
                node.contains(document.elementFromPoint(box.x + box.width / 2, y))))({node})""")

    def assert_shows_selection(self, name, number, run):
        self.assertEqual(self.text("#selection h3"), f"{name} job {number} · late · {run}")
        lanes = [index for index, label in enumerate(self.texts("#lanes .label > span"))
                 if label == name]
        lane = f"document.querySelectorAll('#lanes .lane')[{lanes['xyz'.index(run)]}]"
        for node in lane, "document.querySelector('#selection')", "document.querySelector('.axis')":
            self.assertTrue(self.is_uncovered(node), (node, self.screen))

    def followed(self):
        return self.text("h1 bdi")

    def test_the_first_screen_names_other_queues_that_missed(self):
        for screen in self.on_each_screen():
            self.assertEqual(self.text("#others li"), "2 other queues had misses or failures in "
                             f"“x”: near missed 2 of 4, {LAST} missed 2 of 4")
            self.assertLess(self.boxes("#others")[0]["bottom"], screen["height"])
            self.assertEqual(self.browser.value("document.documentElement.scrollWidth"),
                             screen["width"])

    def test_keys_stay_with_the_queue_and_its_job_stays_in_view(self):
        for _ in self.on_each_screen():
            self.browser.value("document.querySelector('tbody:last-child .bad button').click()")
            self.assert_shows_selection(LAST, 1, "x")
            self.assertEqual([self.details()[key] for key in ("Started", "Ended")],
                             ["123.500 ms", "132.000 ms"])
            self.browser.value("document.querySelector('#queue').focus({ preventScroll: true })")
            for key, number, run in (("n", 3, "x"), ("n", 1, "y"), ("p", 3, "x"), ("p", 1, "x"),
                                     ("p", 3, "z"), ("s", 3, "z"), ("j", 1, "x")):
                self.browser.press(key)
                self.assert_shows_selection(LAST, number, run)
                self.assertEqual(self.followed(), LAST)

    def test_the_address_restores_the_view(self):
        def address_with(word):
            return self.browser.value(f"""new Promise(function poll(resolve) {{
                if (location.hash.includes("{word}")) resolve(location.href);
                else setTimeout(poll, 20, resolve); }})""")

        for screen in self.on_each_screen():
            self.browser.value("document.querySelectorAll('#others button')[1].click()")
            self.browser.press("p")
            in_view = self.in_view()
            self.browser.open(address_with("job="), **screen)
            self.assert_shows_selection(LAST, 3, "z")
            self.assertEqual((self.followed(), self.in_view()), (LAST, in_view))
        self.browser.value("((list) => list.onchange(list.selectedIndex = 5))"
                           "(document.querySelector('#queue'))")
        self.browser.open(address_with("queue=a") + "&run=x&of=near&job=4")
        self.assertEqual((self.followed(), self.details()), (NAMES[5], {}))

    def test_names_are_whole_and_colours_differ(self):
        for _ in self.on_each_screen():
            self.assertEqual(self.browser.value("""Array.from(document.querySelectorAll(
                ".label > span, th")).filter((node) => node.scrollWidth > node.clientWidth + 1)
                .map((node) => node.innerText)"""), [])
        colours = self.browser.value("""Array.from(document.querySelectorAll("table .swatch"),
            (node) => getComputedStyle(node).backgroundColor)""")
        self.assertEqual(len(set(colours)), len(NAMES))

    def test_the_summary_keeps_its_names_and_headings_in_view(self):
        for _ in self.on_each_screen():
            self.browser.value("scrollTo(0, 1e6)")
            self.browser.value("document.querySelector('.scrolls').scrollTo(1e6, 1e6)")
            for cell in ("thead th:last-child", "tbody:last-child th",
                         "tbody:last-child th:nth-child(2)", "tbody:last-child td:last-child"):
                self.assertTrue(self.is_uncovered(f"document.querySelector('{cell}')"), cell)

    def test_axes_have_labels_that_do_not_overlap(self):
        def assert_apart(spans):
            self.assertGreaterEqual(len(spans), 2)
            for before, after in itertools.pairwise(spans):
                self.assertLess(before["right"], after["left"])

        for _ in self.on_each_screen():
            for figure in 1, 2:
                assert_apart(self.boxes(f"figure:nth-child({figure}) text"))
            self.browser.value(f"({RECORD_LABELS}, "
                               "document.querySelector('.axis').scrollIntoView())")
            for _ in range(8):
                self.browser.press("w", "w", "w")
                assert_apart(self.browser.value("document.querySelector('.axis canvas').labels"))


if __name__ == "__main__":
    main()
