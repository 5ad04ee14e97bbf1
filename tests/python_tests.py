"""Runs a module's unittest cases, reporting as cmocka does, which is what tools/run-tests reads."""
import os
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"


class Result(unittest.TestResult):
    def startTest(self, test):
        self.before = self.problems(), len(self.skipped)
        print(f"[ RUN      ] {test}", flush=True)

    def stopTest(self, test):
        verdict = "       OK "
        if self.problems() > self.before[0]:
            verdict = "  FAILED  "
        elif len(self.skipped) > self.before[1]:
            verdict = "  SKIPPED "
        print(f"[{verdict}] {test}", flush=True)

    def problems(self):
        return len(self.errors) + len(self.failures)


def main():
    loader, result = unittest.TestLoader(), Result()
    loader.testNamePatterns = [os.environ.get("GPUARB_TEST_FILTER", "*")]
    suite = loader.loadTestsFromModule(sys.modules["__main__"])
    print(f"[==========] Running {suite.countTestCases()} test(s).")
    suite.run(result)
    for test, text in result.errors + result.failures:
        print(f"\n{test}\n{text}")
    sys.exit(not result.wasSuccessful())
