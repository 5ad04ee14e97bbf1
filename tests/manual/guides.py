#!/usr/bin/env python3
"""Follows the README and each guide on a private machine. Each page is one test."""
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.manual import pages
from tests.python_tests import ROOT, main

TIMEOUT_S = 120
ISOLATED = subprocess.run(["unshare", "--mount", "--net", "true"], capture_output=True)


def follow(page, facility=None):
    backend = "cuda" if facility == "gpu" or pages.ON_DOUBLE in page.read_text() else "cpu"
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(
            ["timeout", "--signal=KILL", str(TIMEOUT_S), ROOT / "tests/manual/machine", backend,
             pages.save_script(page, folder, facility)], stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")


@unittest.skipIf(ISOLATED.returncode, "a private machine needs root")
class GuidesTest(unittest.TestCase):
    def check(self, page, facility=None):
        self.assertEqual(list(pages.mistakes(page)), [])
        done = follow(page, facility)
        print(done.stdout)
        self.assertEqual(done.returncode, 0, done.stdout[-1000:])


for guide in pages.GUIDES:
    setattr(GuidesTest, f"test_{guide.stem}", lambda self, page=guide: self.check(page))
for guide in pages.pages_that_need("gpu"):
    setattr(GuidesTest, f"test_{guide.stem}_on_the_double",
            lambda self, page=guide: self.check(page, "gpu"))


@unittest.skipIf(ISOLATED.returncode, "a private machine needs root")
class FollowerTest(unittest.TestCase):
    """A page with a mistake must not pass."""

    def follow(self, text):
        with tempfile.NamedTemporaryFile("w", suffix=".md") as page:
            page.write(f"# Title\n\n{text}\n")
            page.flush()
            return follow(Path(page.name))

    def test_failures_are_noticed(self):
        for text, message in (
                ("```sh\nfalse | cat\ntrue\n```", "line 4 ended with status 1"),
                ("```sh\nfalse && true\n```", "line 5 ended with status 1"),
                ("```sh\ngpuarbctl run -- false &\nwait\n```", "false' ended with status 1"),
                ("```sh\ngpuarbd --wrong &\n```", "--wrong' ended with status 2"),
                ("<!-- fails -->\n```sh\ntrue\n```", "line 6 must fail"),
                ("<!-- fails -->\n```sh\nmisspelt\n```", "line 6 must fail")):
            done = self.follow(text)
            self.assertNotEqual(done.returncode, 0, text)
            self.assertIn(message, done.stdout)


if __name__ == "__main__":
    main()
