"""The promises that classes keep under every engine."""
import time

from tests.clusters.rig import wait_for

CLASSES = {
    "serving": {"priority": 50, "memory": "256MiB", "slots": 1},
    "batch": {"priority": -10, "cap": 20, "memory": "64MiB", "slots": 2},
}
UNTIL_UNBLOCKED = 1 << 40  # as in tests/gate/double.h
OUT_OF_MEMORY = 2


class ClassChecks:
    """
    A TestCase that inherits these tests has a `daemon` with CLASSES, and a method
    launch(class_name, program) that returns a Program on the daemon's first GPU.
    """

    def start(self, class_name, program="program"):
        started = self.launch(class_name, program)
        self.addCleanup(started.close)
        return started

    def assert_holds(self, urgent, batch):
        self.assertEqual(urgent.ask(f"plain {UNTIL_UNBLOCKED + 100}"), 0)
        try:
            batch.send("plain 100; sync")
            holders = {queue["name"] for queue in self.daemon.queues("serving")}
            wait_for(lambda: any(queue["held_by"] in holders
                                 for queue in self.daemon.queues("batch")))
        finally:
            self.assertEqual(urgent.ask("unblock; sync"), 0)
        self.assertEqual(batch.result(), 0)

    def test_urgent_work_holds_batch_work_before_and_after_a_restart_of_the_daemon(self):
        urgent, batch = self.start("serving"), self.start("batch")

        def both_are_managed():
            for program in urgent, batch:
                self.assertEqual(program.ask("plain 100; sync"), 0)
            return self.daemon.queues("serving") and self.daemon.queues("batch")

        wait_for(both_are_managed)
        self.assert_holds(urgent, batch)
        self.daemon.stop()
        self.daemon.start()
        wait_for(both_are_managed)
        self.assert_holds(urgent, batch)

    def test_the_cap_binds(self):
        batch = self.start("batch")
        self.assertEqual(batch.ask("plain 100; sync"), 0)
        began = time.monotonic()
        self.assertEqual(batch.ask("plain 5000 x60; sync"), 0)
        # 0.3 s of work takes 1.5 s at 20%, less the burst that a cap allows.
        self.assertGreater(time.monotonic() - began, 0.9)

    def test_the_memory_limit_binds(self):
        batch = self.start("batch", "memory")
        self.assertEqual(batch.ask("gpu 0; linear 40"), 0)
        self.assertEqual(batch.ask("linear 40"), OUT_OF_MEMORY)
