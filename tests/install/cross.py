#!/usr/bin/env python3
"""Checks that the aarch64 build, under emulation, prints the same as the native build."""
import os
import subprocess
import unittest

from tests.python_tests import BUILD, ROOT, main


def native(program, *arguments):
    return subprocess.check_output([BUILD / "bin" / program, *arguments])


def emulated(program, *arguments):
    libraries = f"LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib:{os.environ['ARM64_LIBRARIES']}"
    return subprocess.check_output(["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", libraries,
                                    BUILD / "aarch64/bin" / program, *arguments])


class CrossTest(unittest.TestCase):
    def assert_alike(self, *command):
        self.assertEqual(emulated(*command), native(*command))

    def test_the_daemon_reads_its_configuration(self):
        self.assert_alike("gpuarbd", "--check-config", "--config", ROOT / "configs/gpuarbd.json")

    def test_the_arbiter_decides_the_same(self):
        for trace in "demo", "reservation", "shares":
            self.assert_alike("gpuarbctl", "replay", ROOT / f"configs/{trace}.jsonl", "--simulate",
                              "--csv", "-")

    def test_a_report_is_the_same(self):
        self.assert_alike("gpuarbctl", "report", ROOT / "configs/demo.jsonl", "-o", "-")


if __name__ == "__main__":
    main()
