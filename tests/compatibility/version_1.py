#!/usr/bin/python3
"""What was made for version 1 still works. The files in v1/ are added to, and never changed."""
import shutil
import unittest

from tests.compatibility.exchange import STORED, daemon_after_exchange, run
from tests.compatibility.surface import CTL, surface
from tests.python_tests import BUILD, main


class Version1(unittest.TestCase):
    maxDiff = None

    def test_nothing_public_has_gone_or_changed(self):
        stored = set((STORED / "surface.txt").read_text().splitlines())
        self.assertGreater(len(stored), 900)
        self.assertEqual(sorted(stored - surface()), [])

    def test_its_requests_get_the_same_replies(self):
        with daemon_after_exchange() as path:
            self.assertIn("camera", run(CTL, "status", "--socket", path))

    def test_its_usage_file_adds_up_the_same(self):
        with daemon_after_exchange() as path:
            shutil.copy(STORED / "usage.tsv", f"{path}.usage.tsv")
            self.assertEqual(run(CTL, "usage", "--socket", path, "--by", "class,queue", "--csv",
                                 "--since", "2019-12-01", "--until", "2020-02-01"),
                             (STORED / "usage.csv").read_text())

    def test_its_config_is_accepted(self):
        self.assertIn("ok", run(BUILD / "bin/gpuarbd", "--check-config", "--config",
                                STORED / "config.json"))

    def test_its_trace_plays_the_same_on_the_ideal_machine(self):
        def columns(text):
            return [row.split(",")[:7] for row in text.splitlines()]

        played = run(CTL, "replay", STORED / "trace.jsonl", "--simulate", "--ideal", "--csv", "-")
        self.assertEqual(columns(played), columns((STORED / "trace.csv").read_text()))


if __name__ == "__main__":
    main()
