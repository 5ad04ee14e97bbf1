"""Traces for tests of the report's page, and ways to read the page in Chromium."""
import json
import math
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.python_tests import BUILD
from tests.report.browser import PROGRAM, Browser

MS = 1_000_000
HEADER = {"type": "header", "format": "gpuarb-trace", "version": 1}
DEVICE = {"type": "device", "index": 0, "name": "Test GPU", "cus": 4}


def queue(name, **terms):
    return {"type": "queue", "name": name, **terms}


def job(name, release, start, end, outcome="ok", steps=({"kernel_ns": MS},), **more):
    """Times are milliseconds."""
    times = {"start_ns": start, "end_ns": end}
    receipt = {key: round(ms * MS) for key, ms in times.items() if ms is not None}
    return {"type": "job", "queue": name, "release_ns": round(release * MS), "steps": steps,
            "receipt": {"outcome": outcome, **receipt, **more}}


def planned(name, count, every, *steps, at=0):
    """Jobs that have not run yet. Times are milliseconds."""
    return {"type": "job", "queue": name, "count": count, "release_ns": round(at * MS),
            "every_ns": round(every * MS), "steps": steps}


def kernels(count, each, **more):
    return {"kernel_ns": round(each * MS), "count": count, **more}


@unittest.skipUnless(PROGRAM, "Chromium is not installed")
class PageCase(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.page = self.folder / "report.html"

    def tearDown(self):
        self.assertEqual(self.browser.complaints(), [])
        requests = self.browser.seen("Network.requestWillBeSent")
        self.assertEqual([each["request"]["url"] for each in requests], [self.page.as_uri()])

    def ctl(self, *arguments):
        return subprocess.run([BUILD / "bin/gpuarbctl", *arguments], check=True, text=True,
                              capture_output=True).stdout

    def trace(self, records, name="run.jsonl", **header):
        lines = [json.dumps(record) + "\n" for record in [{**HEADER, **header}, *records]]
        (self.folder / name).write_text("".join(lines))
        return self.folder / name

    def show(self, *traces, at="", **screen):
        self.ctl("report", *traces, "-o", self.page)
        self.browser.open(self.page.as_uri() + at, **screen)

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.browser.value(f"Array.from({found}, (node) => node.innerText)")

    def text(self, selector):
        return " ".join(self.texts(selector)[0].split())

    def rows(self):
        return [row.split("\t") for row in self.texts("#summary tbody tr")]

    def lane(self, name):
        labels = [label.strip() for label in self.texts("#lanes .label > span")]
        return f"document.querySelectorAll('#lanes canvas')[{labels.index(name)}]"

    def point(self, canvas, across, down=50):
        """Both in percent."""
        box = self.browser.value(f"{canvas}.getBoundingClientRect().toJSON()")
        return box["x"] + box["width"] * across / 100, box["y"] + box["height"] * down / 100

    def hover(self, name, across, down=50):
        self.browser.mouse("Moved", *self.point(self.lane(name), across, down))
        return self.text("#tooltip:not([hidden])")

    def colour(self, name, across, down):
        """The style sheet's name for a lane's colour there, "" for none, or else "mixed"."""
        *rgb, alpha = self.browser.value(f"""((canvas) => [...canvas.getContext("2d").getImageData(
            canvas.width * {across / 100}, canvas.height * {down / 100}, 1, 1).data])
            ({self.lane(name)})""")
        for known in "queue-0", "queue-1", "miss", "ink", "grid":
            code = self.browser.value(
                f"getComputedStyle(document.body).getPropertyValue('--{known}')")
            if alpha and math.dist(rgb, bytes.fromhex(code.strip("# "))) < 4:
                return "" if known == "grid" else known
        return "mixed" if alpha else ""

    def in_view(self):
        return self.text(".axis small")

    def details(self):
        """The selected job's details, by their terms."""
        return dict(zip(self.texts("#selection dt"), self.texts("#selection dd")))

    def simulated(self, records, policies):
        """Returns the trace that a simulation writes for each policy."""
        self.ctl("replay", self.trace(records, "plan.jsonl"), "--simulate", "--policy",
                 ",".join(policies), "-o", self.folder / "played.jsonl")
        return [self.folder / f"played.{policy}.jsonl" for policy in policies]
