"""An ordinary user, whose rule gives the class `batch` and allows no other."""
from tests.clusters.rig import run

UID = 65534
USER = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]
SERVING_FOLDER = "/run/gpuarb-classes/serving"


def assert_path_is_closed(test, *prefix):
    """Checks that the user cannot connect to the socket of `serving` from under the prefix."""
    status = ["gpuarbctl", "status", "--socket", f"{SERVING_FOLDER}/gpuarbd.sock"]
    run(*status)
    with test.assertRaisesRegex(AssertionError, "Permission denied"):
        run(*USER, *prefix, *status)
